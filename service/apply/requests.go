package apply

import (
	"context"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"mergeq/database"
)

// Digest identifies the writes of a request, as queue.Record.Digest.
func Digest(writes []byte) string { return strconv.FormatUint(xxh3.Hash(writes), 16) }

var keyEscapes = strings.NewReplacer(`\"`, `"`, `\\`, `\`)

// bareKey removes the quotes from an idempotency key. The header's standard has them, and most clients leave them out.
func bareKey(key string) string {
	if len(key) <= 2 || key[0] != '"' || key[len(key)-1] != '"' {
		return key
	}
	return keyEscapes.Replace(key[1 : len(key)-1])
}

// identify prepares the look-up of a record's idempotency key, unless an earlier batch has claimed it.
func (r *record) identify() {
	if r.IdempotencyKey == "" || r.applied > 0 {
		return
	}
	r.memoID = database.DedupID(r.table.Name, requestMemo, bareKey(r.IdempotencyKey))
	if r.Digest == "" {
		r.Digest = Digest(r.Value)
	}
}

// ignoreKeysOfOthers drops the idempotency keys of the records that have no write to a row's
// canonical key, so that following one row does not hold every key of the backlog.
func ignoreKeysOfOthers(c *chunk, key string) {
	matters := map[*record]bool{c.writes[len(c.writes)-1].record: c.open}
	for i := range c.writes {
		if c.writes[i].Key == key {
			matters[c.writes[i].record] = true
		}
	}
	for _, r := range c.records {
		if !matters[r] {
			r.memoID = ""
		}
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
	store  Database
	window time.Duration
	memos  map[string]*request
	dirty  []*database.DedupEntry
	// claims are those of the last call of judge.
	claims []claim
}

// A claim is a record taking a key, with what it takes to undo that.
type claim struct {
	// record is the index among the records judged.
	record int
	known  *request
	data   string
	at     time.Time
}

type request struct {
	database.DedupEntry
	dirty bool
}

func (q *requests) bytes() int { return 400 * len(q.memos) }

// judge gives each record its verdict.
func (q *requests) judge(ctx context.Context, records []*record) error {
	if q.memos == nil {
		q.memos = map[string]*request{}
	}
	var unseen []*database.DedupEntry
	known := make([]*request, len(records))
	for i, r := range records {
		if r.memoID == "" {
			continue
		}
		if known[i] = q.memos[r.memoID]; known[i] == nil {
			known[i] = &request{DedupEntry: database.DedupEntry{ID: r.memoID}}
			q.memos[r.memoID], unseen = known[i], append(unseen, &known[i].DedupEntry)
		}
	}
	if err := q.store.Ledger.LoadDedupEntries(ctx, unseen); err != nil {
		return err
	}
	if err := q.recallQuoted(ctx, records, known); err != nil {
		return err
	}
	q.claims = q.claims[:0]
	for i, r := range records {
		if known[i] != nil {
			q.claims = append(q.claims, claim{i, known[i], known[i].Data, known[i].At})
			r.verdict = q.weigh(r, known[i])
		}
	}
	return nil
}

// recallQuoted finds the keys that earlier releases stored with their quotes. For each quoted key
// that has no memo under its bare spelling, it takes over the memo under the quoted one, if any.
func (q *requests) recallQuoted(ctx context.Context, records []*record, known []*request) error {
	var memos []*database.DedupEntry
	requestOf := map[*database.DedupEntry]*request{}
	for i, r := range records {
		if known[i] != nil && known[i].Data == "" && bareKey(r.IdempotencyKey) != r.IdempotencyKey {
			memo := &database.DedupEntry{ID: database.DedupID(r.table.Name, requestMemo, r.IdempotencyKey)}
			memos, requestOf[memo] = append(memos, memo), known[i]
		}
	}
	if err := q.store.Ledger.LoadDedupEntries(ctx, memos); err != nil {
		return err
	}
	for _, memo := range memos {
		if memo.Stored {
			requestOf[memo].Data, requestOf[memo].At = memo.Data, memo.At
		}
	}
	return nil
}

// retract undoes the last call of judge for all but its first records.
func (q *requests) retract(kept int) {
	for _, c := range slices.Backward(q.claims) {
		if c.record >= kept {
			c.known.Data, c.known.At = c.data, c.at
		}
	}
	q.dirty = slices.DeleteFunc(q.dirty, func(m *database.DedupEntry) bool { return m.Data == "" })
}

func (q *requests) weigh(r *record, known *request) database.Verdict {
	this := arrival{int64(r.Partition), r.Offset, r.Time.UnixMicro(), xxh3.HashString(r.Digest)}
	arrivals := readArrivals(make([]arrival, 0, 4), known.Data)
	for _, earlier := range arrivals {
		switch {
		case time.UnixMicro(this.micros).Sub(time.UnixMicro(earlier.micros)).Abs() > q.window:
		case earlier == this && this.offset >= 0:
			return database.FirstArrival // A replayed record is not a duplicate of itself.
		case earlier.digest != this.digest:
			return database.KeyReused
		case earlier.partition == this.partition:
			return database.Duplicate
		}
	}
	arrivals = slices.DeleteFunc(arrivals, func(a arrival) bool { return a.partition == this.partition })
	known.Data = writeArrivals(append(arrivals, this))
	if r.Time.After(known.At) {
		known.At = r.Time
	}
	if !known.dirty {
		known.dirty, q.dirty = true, append(q.dirty, &known.DedupEntry)
	}
	return database.FirstArrival
}

func (q *requests) flush(ctx context.Context) error {
	dirty := q.dirty
	q.memos, q.dirty = nil, nil
	return q.store.Ledger.StoreDedupEntries(ctx, dirty)
}
