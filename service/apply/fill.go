package apply

// A fill gives one table of a shared stream the writes that the others got before it joined. Its job reads the same
// records and finds the same duplicates. Where the stream rejected a write, the job follows what became of that.

import (
	"context"
	"slices"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/table"
)

// A Fill is a stretch of one partition that a table is to be filled with.
type Fill struct {
	Table  string
	Writes database.PlaceRange
	// Outcomes are those of the rejects among the writes, in the log's order.
	Outcomes []database.Outcome
}

// RunFill is Run for a fill. The job's source has the records of the stretch, and none that the queue stored twice.
// A write that the table refuses becomes a reject for that table alone.
func RunFill(ctx context.Context, db Database, job Job, fill *Fill) (Result, error) {
	job.fill = fill
	job.ClaimNothing = true
	job.OnlyTable = fill.Table
	job.Receives = func(t *table.Table, _ Position) bool { return t.Name == fill.Table }
	source := job.Source
	job.Source = func(ctx context.Context, visit func(queue.Record) error) error {
		return source(ctx, func(r queue.Record) error {
			r.Sequence = 0 // The source has left out the copies that sequence numbers show.
			// A record with a reject was no duplicate. If its key was reused, the outcomes say which writes a retry applied.
			if fill.hasOutcomeIn(&r) {
				r.IdempotencyKey = ""
			}
			return visit(r)
		})
	}
	return Run(ctx, db, job)
}

// outcomesFrom returns the outcomes at and after a place.
func (f *Fill) outcomesFrom(at database.Place) []database.Outcome {
	i, _ := slices.BinarySearchFunc(f.Outcomes, at, func(o database.Outcome, at database.Place) int { return o.Compare(at) })
	return f.Outcomes[i:]
}

// hasOutcomeIn reports whether the stream rejected any write of a record. The time
// tells that record from one that had its offset before the log was cut.
func (f *Fill) hasOutcomeIn(r *queue.Record) bool {
	for _, o := range f.outcomesFrom(database.Place{Offset: r.Offset}) {
		if o.Offset != r.Offset {
			break
		}
		if o.QueuedAt.UnixMicro() == r.Time.UnixMicro() {
			return true
		}
	}
	return false
}

// outcomeOf returns what became of a write, or nil if the stream never rejected it.
func (f *Fill) outcomeOf(w *write, at database.Place) *database.Outcome {
	outcomes := f.outcomesFrom(at)
	for i := 0; i < len(outcomes) && outcomes[i].Place == at; i++ {
		if outcomes[i].QueuedAt.UnixMicro() == w.record.Time.UnixMicro() {
			return &outcomes[i]
		}
	}
	return nil
}

// routeFilled is Job.route for a fill. It leaves out a write that the other tables
// did not get, and puts a correction in the place of one that a retry applied.
func (d *groupDecoder) routeFilled(w *write) {
	fill := d.job.fill
	at := database.Place{Offset: w.record.Offset, Index: w.index}
	outcome := fill.outcomeOf(w, at)
	neverApplied := outcome != nil && outcome.Correction == ""
	if !fill.Writes.Contains(at) || neverApplied {
		*w = write{record: w.record, index: w.index, otherRow: true}
		return
	}
	if outcome != nil {
		d.decodeCorrection(w, outcome.Correction)
	}
	d.job.route(w)
	if outcome != nil && w.invalid != nil && w.invalid.Closed {
		w.invalid = nil // The operator has let this write into its period.
	}
}

// decodeCorrection replaces a write with the one that a retry applied in its place.
func (d *groupDecoder) decodeCorrection(w *write, text string) {
	decoder := w.record.router.NewDecoder()
	defer decoder.Release()
	decoder.Start([]byte(text), w.record.Time)
	*w = write{record: w.record, index: w.index}
	if err := decoder.Next(&w.RoutedWrite, d.chunk.memory); err != nil {
		w.Text = text
		w.invalid = asWriteError(err)
	}
	d.chunk.bytes += decoder.Size()
}

// ReceiversAt returns the Job.Receives for the writes that follow a checkpoint. It is nil if every table gets them all.
func ReceiversAt(cp *database.Checkpoint) func(*table.Table, Position) bool {
	partitions := cp.Partitions
	for p := range partitions {
		for _, t := range partitions[p].Tables {
			if partitions[p].Place().Before(t.Start) {
				return func(t *table.Table, at Position) bool {
					return partitions[at.Partition].Tables[t.Name].Takes(at.Place())
				}
			}
		}
	}
	return nil
}

// noteStoredTwice lists the record of a duplicate, if only its sequence number shows that it is one. A fill may
// start after the first copy, so it cannot find those again. The dedup entries show it the other duplicates.
func (p *pass) noteStoredTwice(w *write) {
	r := w.record
	if w.index != r.applied || r.verdict != database.Duplicate || r.Sequence == 0 || r.IdempotencyKey != "" {
		return
	}
	if p.storedTwice == nil {
		p.storedTwice = map[int][]int64{}
	}
	p.storedTwice[r.Partition] = append(p.storedTwice[r.Partition], r.Offset)
}
