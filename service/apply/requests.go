package apply

import (
	"context"
	"encoding/binary"
	"slices"
	"strconv"
	"time"

	"github.com/zeebo/xxh3"

	"mergeq/target"
)

// A verdict is what a record's idempotency key says of it.
type verdict uint8

const (
	firstArrival verdict = iota
	duplicate
	keyReused
)

// Digest identifies the writes of a request, as queue.Record.Digest.
func Digest(writes []byte) string { return strconv.FormatUint(xxh3.Hash(writes), 16) }

func (r *record) identify(tableName string) {
	if r.IdempotencyKey == "" {
		return
	}
	r.memoID = target.MemoID(tableName, requestMemo, r.IdempotencyKey)
	if r.Digest == "" {
		r.Digest = Digest(r.Value)
	}
}

// An arrival is the first record with a key in one partition. A key's memo is a list of
// them, each stored as four big-endian 64-bit numbers.
type arrival struct {
	partition, offset, micros int64
	digest                    uint64
}

const arrivalSize = 32

func readArrivals(into []arrival, data string) []arrival {
	for rest := []byte(data); len(rest) >= arrivalSize; rest = rest[arrivalSize:] {
		word := func(i int) uint64 { return binary.BigEndian.Uint64(rest[8*i:]) }
		into = append(into, arrival{int64(word(0)), int64(word(1)), int64(word(2)), word(3)})
	}
	return into
}

func writeArrivals(arrivals []arrival) string {
	data := make([]byte, 0, arrivalSize)
	for _, a := range arrivals {
		for _, word := range []uint64{uint64(a.partition), uint64(a.offset), uint64(a.micros), a.digest} {
			data = binary.BigEndian.AppendUint64(data, word)
		}
	}
	return string(data)
}

// requests tracks idempotency keys until it is flushed.
type requests struct {
	store  Store
	window time.Duration
	memos  map[string]*request
	dirty  []*target.Memo
}

type request struct {
	target.Memo
	dirty bool
}

func (q *requests) bytes() int { return 400 * len(q.memos) }

// judge gives each record its verdict.
func (q *requests) judge(ctx context.Context, records []*record) error {
	if q.memos == nil {
		q.memos = map[string]*request{}
	}
	var unseen []*target.Memo
	known := make([]*request, len(records))
	for i, r := range records {
		if r.memoID == "" {
			continue
		}
		if known[i] = q.memos[r.memoID]; known[i] == nil {
			known[i] = &request{Memo: target.Memo{ID: r.memoID}}
			q.memos[r.memoID], unseen = known[i], append(unseen, &known[i].Memo)
		}
	}
	if err := q.store.Recall(ctx, unseen); err != nil {
		return err
	}
	for i, r := range records {
		if known[i] != nil {
			r.verdict = q.weigh(r, known[i])
		}
	}
	return nil
}

func (q *requests) weigh(r *record, known *request) verdict {
	this := arrival{int64(r.Partition), r.Offset, r.Time.UnixMicro(), xxh3.HashString(r.Digest)}
	arrivals := readArrivals(make([]arrival, 0, 4), known.Data)
	for _, earlier := range arrivals {
		switch {
		case time.UnixMicro(this.micros).Sub(time.UnixMicro(earlier.micros)).Abs() > q.window:
		case earlier == this && this.offset >= 0:
			return firstArrival // A replayed record is not a duplicate of itself.
		case earlier.digest != this.digest:
			return keyReused
		case earlier.partition == this.partition:
			return duplicate
		}
	}
	arrivals = slices.DeleteFunc(arrivals, func(a arrival) bool { return a.partition == this.partition })
	known.Data = writeArrivals(append(arrivals, this))
	if r.Time.After(known.At) {
		known.At = r.Time
	}
	if !known.dirty {
		known.dirty, q.dirty = true, append(q.dirty, &known.Memo)
	}
	return firstArrival
}

func (q *requests) flush(ctx context.Context) error {
	dirty := q.dirty
	q.memos, q.dirty = nil, nil
	return q.store.Remember(ctx, dirty)
}
