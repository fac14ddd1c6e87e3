package intake

import (
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"mergeq/internal/jsonseq"
	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/fault"
	"mergeq/table"
)

// A packer turns a body into one record for each partition, whose value is its writes as NDJSON.
type packer struct {
	records []queue.Record
	writes  int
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
	if !p.splitHalves(t, request.Body) {
		p.reset(t, len(request.Body))
		if err := p.split(t, request.Body); err != nil {
			return err
		}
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
	p.records, p.writes, p.values = p.records[:0], 0, slices.Grow(p.values[:0], t.Partitions)[:t.Partitions]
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
	return true
}

func (p *packer) split(t *table.Table, body []byte) error {
	decoder := t.NewDecoder()
	defer decoder.Release()
	decoder.Start(body, time.Now())
	for w := (table.Write{}); ; p.writes++ {
		if err := decoder.Next(&w, nil); err != nil {
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		value := &p.values[t.Partition(w.Key)]
		*value = append(append(*value, table.OneLine(w.Text)...), '\n')
	}
}
