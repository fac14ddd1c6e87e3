package intake

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"mergeq/input/jsonseq"
	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/fault"
	"mergeq/service/mempool"
	"mergeq/table"
)

const (
	// maxDecoded bounds the values of one request as they are stored, with exponents written out.
	maxDecoded = 128 << 20
	// checkMemory is what the requests that are being checked may hold together, beside their bodies and records.
	checkMemory = 32 << 20
	// A body of up to smallBody bytes is checked too quickly for its memory to add up with others'.
	smallBody = 4 << 10
	// maxCheckWait is how long a request waits for its turn to be checked.
	maxCheckWait = 5 * time.Second
)

var (
	// checking is for the whole process, as the bound on memory is.
	checking = mempool.New(checkMemory)

	errDecodedTooLarge = fault.New(fault.TooLarge,
		"the writes take more than %d MiB with their numbers' exponents written out: send fewer at a time", maxDecoded>>20)
)

// RecordMemory estimates the memory of the records that Write makes of a body. The caller accounts for it.
func RecordMemory(t *table.Table, bodySize int) int {
	if t.Partitions > 1 {
		return 2 * bodySize // Each partition is given its share at the start, and one may get all the writes.
	}
	return bodySize
}

// checkCost estimates the memory that checking a body holds for a moment: a copy of its records,
// and one decoded write. In a JSON column, the six bytes of "1e999," decode to a thousand.
func checkCost(t *table.Table, bodySize int) int {
	const jsonGrowth = table.MaxDigits / 6
	hasJSON := slices.ContainsFunc(t.Open, func(c table.Column) bool { return c.Type == table.JSON })
	if hasJSON {
		return bodySize + min(jsonGrowth*bodySize, table.MaxDocumentBytes)
	}
	return bodySize
}

// awaitTurn reserves memory from checking. The wait is short, since a check waits for nothing but the processor.
func awaitTurn(memory *mempool.Reservation, bytes int) error {
	if memory.Ensure(bytes) == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), maxCheckWait)
	defer cancel()
	if memory.Await(ctx, bytes) != nil {
		return fault.New(fault.Busy, "the server is checking all the writes that it has memory for")
	}
	return nil
}

// A packer turns a body into one record for each partition, whose value is its writes as NDJSON.
type packer struct {
	records []queue.Record
	writes  int
	// decoded is the size of the writes' values.
	decoded int
	values  [][]byte
}

var packers = sync.Pool{New: func() any { return new(packer) }}

func newPacker() *packer { return packers.Get().(*packer) }

func (p *packer) release() {
	const maxPooled = 1 << 20
	size := 0
	for _, value := range p.values[:cap(p.values)] {
		size += cap(value)
	}
	if size <= maxPooled {
		packers.Put(p)
	}
}

func (p *packer) pack(t *table.Table, request Request) error {
	if len(request.Body) > smallBody {
		memory := checking.Reserve()
		defer memory.Release()
		if err := awaitTurn(&memory, checkCost(t, len(request.Body))); err != nil {
			return err
		}
	}
	if !p.splitHalves(t, request.Body) {
		p.reset(t, len(request.Body))
		if err := p.split(t, request.Body); err != nil {
			return err
		}
	}
	if p.decoded > maxDecoded {
		return errDecodedTooLarge
	}
	// A lone record is the whole request, so the update can work its digest out.
	var digest string
	if request.IdempotencyKey != "" && t.Partitions > 1 {
		digest = apply.Digest(slices.Concat(p.values...))
	}
	for partition, value := range p.values {
		if len(value) > queue.MaxValue {
			return fault.New(fault.TooLarge, "the writes take more than %d MiB as JSON: send fewer at a time", MaxBody>>20)
		}
		if len(value) > 0 {
			p.records = append(p.records, queue.Record{Partition: partition, Value: value, IdempotencyKey: request.IdempotencyKey, Digest: digest})
		}
	}
	return nil
}

func (p *packer) reset(t *table.Table, size int) {
	clear(p.records) // They point to values that may be replaced.
	p.records = p.records[:0]
	p.writes, p.decoded = 0, 0
	p.values = slices.Grow(p.values[:0], t.Partitions)[:t.Partitions]
	for i := range p.values {
		p.values[i] = slices.Grow(p.values[i][:0], size/t.Partitions+1)
	}
}

// splitHalves checks a large body of NDJSON on two cores, since a client that keeps its order has
// only one request in flight. It leaves any other body, and the wording of a fault, to split.
func (p *packer) splitHalves(t *table.Table, body []byte) bool {
	const minHalved = 1 << 20
	if len(body) < minHalved {
		return false
	}
	seam, second := jsonseq.LastSeam(body[:len(body)/2]), new(packer)
	if seam == 0 {
		return false
	}
	p.reset(t, len(body))
	second.reset(t, len(body)-seam)
	done := make(chan error)
	go func() { done <- second.split(t, body[seam:]) }()
	if errors.Join(p.split(t, body[:seam]), <-done) != nil {
		return false
	}
	for i := range p.values {
		p.values[i] = append(p.values[i], second.values[i]...)
	}
	p.writes += second.writes
	p.decoded += second.decoded
	return true
}

// split checks writes and adds each to its partition's value. It stops early once they pass maxDecoded.
func (p *packer) split(t *table.Table, body []byte) error {
	decoder := t.NewDecoder()
	defer decoder.Release()
	decoder.Incoming = true
	decoder.Start(body, time.Now())
	for w := (table.Write{}); p.decoded <= maxDecoded; p.writes++ {
		if err := decoder.Next(&w, nil); err != nil {
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		for i := range w.Cells {
			p.decoded += len(w.Cells[i].S)
		}
		value := &p.values[t.Partition(w.Key)]
		*value = append(append(*value, table.OneLine(w.Text)...), '\n')
	}
	return nil
}
