package apply

// The decode stage turns records into chunks of writes (chunk.go). readahead.go runs it on other goroutines, and bounds its memory.

import (
	"context"
	"errors"
	"io"
	"slices"

	"mergeq/service/dedup"
	"mergeq/table"
)

// A groupDecoder turns one group of records into chunks. It owns a chunk until it has sent it.
type groupDecoder struct {
	job     *Job
	decoder *table.RoutedDecoder
	chunk   *chunk
	out     chan<- *chunk
	// chunkWrites and chunkBytes are those of the job's Budget.
	chunkWrites, chunkBytes int
}

// decodeGroup sends a group's chunks, and then closes its channel. It stops early only if ctx ends, which
// chunkReader.next checks for itself.
func decodeGroup(ctx context.Context, job *Job, g *group) {
	defer close(g.chunks)
	first := g.records[0].router
	d := &groupDecoder{
		job: job, decoder: first.NewDecoder(), chunk: newChunk(first), out: g.chunks,
		chunkWrites: job.Budget.chunkWrites(), chunkBytes: job.Budget.chunkBytes(),
	}
	defer func() { d.decoder.Release() }() // sendChunk may have replaced the decoder.
	for i := range g.records {
		if err := d.decodeRecord(ctx, &g.records[i]); err != nil {
			return
		}
	}
	_ = send(ctx, g.chunks, d.chunk)
}

// A chunk ends between two records once it has its usual size, and inside a record only at twice that.
const (
	fullBetweenRecords = 1
	fullInsideRecord   = 2
)

// chunkFull reports whether the chunk has grown to some multiple of its usual size.
// A write takes memory for each table of its stream, so it counts once for each.
func (d *groupDecoder) chunkFull(multiple int) bool {
	tableWrites := len(d.chunk.writes) * max(len(d.chunk.router.Tables), 1)
	return tableWrites >= multiple*d.chunkWrites || d.chunk.bytes >= multiple*d.chunkBytes
}

// sendChunk passes the chunk on, and begins one for the next writes of a record.
func (d *groupDecoder) sendChunk(ctx context.Context, next *record) error {
	full := d.chunk
	full.endsInsideRecord = full.writes[len(full.writes)-1].record == next
	if next.router != full.router {
		d.decoder.Release()
		d.decoder = next.router.NewDecoder()
	}
	d.chunk = newChunk(next.router)
	d.chunk.recordBytes = len(next.Value)
	return send(ctx, d.out, full)
}

// decodeRecord adds a record, and at least one write for it.
func (d *groupDecoder) decodeRecord(ctx context.Context, r *record) error {
	if d.chunkFull(fullBetweenRecords) || r.router != d.chunk.router {
		if err := d.sendChunk(ctx, r); err != nil {
			return err
		}
	}
	r.hashIdempotencyKey()
	d.chunk.records = append(d.chunk.records, r)
	d.chunk.recordBytes = max(d.chunk.recordBytes, len(r.Value))

	d.decoder.Untimed = r.isUntimed()
	d.decoder.Validated = r.Revision != 0
	d.decoder.Start(r.Value, r.Time)
	if err := d.decoder.Skip(r.applied); err != nil {
		d.rejectWhole(r, err)
		return nil
	}
	return d.decodeWrites(ctx, r)
}

// decodeWrites adds the rest of a record's writes, in as many chunks as they need.
func (d *groupDecoder) decodeWrites(ctx context.Context, r *record) error {
	// An earlier batch has checked the syntax of a record that it ended inside.
	syntaxChecked := r.applied > 0
	for index := r.applied; ; index++ {
		hasWrites := index > r.applied
		if hasWrites && d.chunkFull(fullInsideRecord) && d.decoder.More() {
			// What leaves in a chunk cannot be taken back, so the rest of the record is checked first.
			if !syntaxChecked {
				if malformed := r.router.CheckSyntax(r.Value); malformed != nil {
					d.rejectWhole(r, malformed)
					return nil
				}
				syntaxChecked = true
			}
			if err := d.sendChunk(ctx, r); err != nil {
				return err
			}
		}

		err := d.decodeWrite(r, index)
		if err == nil {
			continue
		}
		if !hasWrites || !errors.Is(err, io.EOF) {
			d.rejectWhole(r, err)
		}
		return nil
	}
}

// decodeWrite adds a record's next write, valid or not. It fails at the record's end, and where that is malformed.
func (d *groupDecoder) decodeWrite(r *record, index int) error {
	c := d.chunk
	// The write struct is large, so it is decoded in place and not copied. The spare capacity of c.writes is always
	// zeroed.
	c.writes = slices.Grow(c.writes, 1)
	w := &c.writes[:len(c.writes)+1][len(c.writes)]
	if err := d.decoder.Next(&w.RoutedWrite, c.memory); err != nil {
		invalid, ok := errors.AsType[*table.WriteError](err)
		if !ok || invalid.Malformed {
			return err
		}
		w.invalid = invalid
	}
	w.record = r
	w.index = index
	c.writes = c.writes[:len(c.writes)+1]
	c.bytes += d.decoder.Size()
	for i := range w.Writes {
		c.bytes += 8 * len(w.Writes[i].Cells)
	}

	if d.job.fill != nil {
		d.routeFilled(w)
	} else {
		d.job.route(w)
	}
	if w.ID != "" {
		w.idHash = dedup.HashID(w.ID)
	}
	return nil
}

// asWriteError returns why a decoder gave no write.
func asWriteError(err error) *table.WriteError {
	if invalid, ok := errors.AsType[*table.WriteError](err); ok {
		return invalid
	}
	return &table.WriteError{Reason: "the record holds no write"}
}

// rejectWhole replaces the chunk's writes from a record with one invalid write that stands for all of it.
// That is for a record that is empty, or is not JSON, so that its writes cannot be told apart.
func (d *groupDecoder) rejectWhole(r *record, err error) {
	kept := len(d.chunk.writes)
	for kept > 0 && d.chunk.writes[kept-1].record == r {
		kept--
	}
	whole := write{RoutedWrite: table.RoutedWrite{Text: string(r.Value)}, record: r, index: r.applied, invalid: asWriteError(err)}
	whole.otherRow = d.job.OnlyKey != ""
	if d.job.fill != nil {
		d.routeFilled(&whole)
	}
	d.chunk.writes = append(slices.Delete(d.chunk.writes, kept, len(d.chunk.writes)), whole)
}
