package apply

// The deduplicate stage gives each record a verdict. A record is a duplicate if the queue stored it twice, which its
// producer's sequence number shows, or if the client sent it twice, which its idempotency key shows. The first record
// with a number or a key claims it. Claims are made a chunk at a time, and given up for the records that a job ends before.
//
// Memory: bytesPerKey for each idempotency key. Between chunks the pass stores and forgets the keys, once they are
// more than Budget.keyBytes and, with the rows, fill Budget.Bytes. A producer takes at most maxHoles pairs of numbers.

import (
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"mergeq/database"
)

type deduplicator struct {
	sequences sequences
	keys      idempotencyKeys
	// onlyKey is Job.OnlyKey.
	onlyKey string
}

func newDeduplicator(ledger Ledger, job *Job) deduplicator {
	return deduplicator{
		sequences: newSequences(job.From),
		keys:      idempotencyKeys{ledger: ledger, window: time.Duration(job.Router.DedupWindow)},
		onlyKey:   job.OnlyKey,
	}
}

// claim gives each record that starts in a chunk its verdict.
func (d *deduplicator) claim(ctx context.Context, c *chunk) error {
	d.sequences.claim(c.records)
	if d.onlyKey != "" {
		ignoreKeysOfOtherRows(c)
	}
	return d.keys.claim(ctx, c.records)
}

// unclaimAfter undoes the last call of claim for all but the chunk's first records.
func (d *deduplicator) unclaimAfter(kept []*record) {
	d.sequences.unclaimAfter(kept)
	d.keys.unclaimAfter(len(kept))
}

// flush stores the claimed idempotency keys. The sequence numbers go into the checkpoint, by way of Result.Last.
func (d *deduplicator) flush(ctx context.Context) error { return d.keys.flush(ctx) }

func (d *deduplicator) bytes() int { return bytesPerKey * len(d.keys.byID) }

// ignoreKeysOfOtherRows drops the idempotency keys of the records that have no write to a row's
// canonical key, so that following one row does not hold every key of the backlog.
func ignoreKeysOfOtherRows(c *chunk) {
	matters := map[*record]bool{}
	if c.endsInsideRecord {
		matters[c.writes[len(c.writes)-1].record] = true // Its later writes may be to the row.
	}
	for i := range c.writes {
		if !c.writes[i].otherRow {
			matters[c.writes[i].record] = true
		}
	}
	for _, r := range c.records {
		if !matters[r] {
			r.dedupID = ""
		}
	}
}

// sequences finds the records that a queue stored twice. See queue.Record.Sequence.
type sequences struct {
	// from is where each partition started. It belongs to the job's caller, and is never changed.
	from []database.PartitionCheckpoint
	// current holds the producers of each partition that has had a numbered record since.
	current map[int][]database.Producer
	// beforeClaim is what the last call of claim replaced in current.
	beforeClaim map[int][]database.Producer
}

func newSequences(from []database.PartitionCheckpoint) sequences {
	return sequences{from: from, current: map[int][]database.Producer{}, beforeClaim: map[int][]database.Producer{}}
}

// producers returns a partition's producers, as of the records claimed so far.
func (s *sequences) producers(partition int) []database.Producer {
	producers, ok := s.current[partition]
	if !ok && s.from != nil {
		return s.from[partition].Producers
	}
	return producers
}

// claim marks each record whose number has come before as a duplicate.
func (s *sequences) claim(records []*record) {
	clear(s.beforeClaim)
	for _, r := range records {
		if r.Sequence == 0 || r.applied > 0 {
			continue
		}
		producer := s.producerToChange(r)
		producer.At = r.Time
		if !claimSequence(producer, r.Sequence) {
			r.verdict = database.Duplicate
			r.dedupID = "" // The first copy has dealt with the idempotency key.
		}
	}
}

// producerToChange returns a record's producer, which it adds if need be. Each call of claim
// works on its own copy of a partition's producers, so that it can be undone.
func (s *sequences) producerToChange(r *record) *database.Producer {
	if _, copied := s.beforeClaim[r.Partition]; !copied {
		s.beforeClaim[r.Partition] = s.producers(r.Partition)
		s.current[r.Partition] = slices.Clone(s.beforeClaim[r.Partition])
	}
	producers := s.current[r.Partition]
	for i := range producers {
		if producers[i].ID == r.Producer {
			return &producers[i]
		}
	}
	producers = append(producers, database.Producer{ID: r.Producer})
	s.current[r.Partition] = producers
	return &producers[len(producers)-1]
}

func (s *sequences) unclaimAfter(kept []*record) {
	maps.Copy(s.current, s.beforeClaim)
	s.claim(kept)
}

// maxHoles is how many runs of missing numbers are remembered. Each is a failed append, or one that is late.
const maxHoles = 16

// claimSequence notes a sequence number, and reports whether it is new. It replaces
// the producer's list of holes and never edits it, since copies of the producer share that list.
func claimSequence(producer *database.Producer, sequence uint64) bool {
	holes := producer.Holes
	if sequence > producer.Highest {
		if expected := producer.Highest + 1; sequence > expected {
			newest := holes[max(len(holes)-maxHoles+1, 0):]
			producer.Holes = slices.Concat(newest, []database.Hole{{From: expected, To: sequence}})
		}
		producer.Highest = sequence
		return true
	}

	i := slices.IndexFunc(holes, func(h database.Hole) bool { return h.From <= sequence && sequence < h.To })
	if i < 0 {
		return false
	}
	around := []database.Hole{{From: holes[i].From, To: sequence}, {From: sequence + 1, To: holes[i].To}}
	around = slices.DeleteFunc(around, func(h database.Hole) bool { return h.From == h.To })
	producer.Holes = slices.Concat(holes[:i], around, holes[i+1:])
	return true
}

// Digest identifies the writes of a request, as queue.Record.Digest.
func Digest(writes []byte) string { return strconv.FormatUint(xxh3.Hash(writes), 16) }

// idempotencyKeyID returns the ID of a key's dedup entry. The 'r', for request, is part of the stored format.
func idempotencyKeyID(stream, key string) string { return database.DedupID(stream, 'r', key) }

var keyEscapes = strings.NewReplacer(`\"`, `"`, `\\`, `\`)

// unquoteKey removes the quotes from an idempotency key. The header's standard has them, and most clients leave them out.
func unquoteKey(key string) string {
	if len(key) <= 2 || key[0] != '"' || key[len(key)-1] != '"' {
		return key
	}
	return keyEscapes.Replace(key[1 : len(key)-1])
}

// hashIdempotencyKey sets the record's dedupID and Digest, unless an earlier batch has claimed its key.
// The decoders call it, so that the hashing is off the pass's goroutine.
func (r *record) hashIdempotencyKey() {
	if r.IdempotencyKey == "" || r.applied > 0 {
		return
	}
	r.dedupID = idempotencyKeyID(r.router.Name, unquoteKey(r.IdempotencyKey))
	if r.Digest == "" {
		r.Digest = Digest(r.Value)
	}
}

// bytesPerKey is about the memory of one keyEntry, with its place in the map and the row that stores it.
const bytesPerKey = 400

// idempotencyKeys finds the requests that a client sent twice. It caches the keys' dedup entries until it is flushed.
type idempotencyKeys struct {
	ledger Ledger
	// window is how long after a key's first arrival, in append time, another counts as a repeat.
	window time.Duration
	byID   map[string]*keyEntry
	// changed lists the entries that flush must store.
	changed []*database.DedupEntry
	// undo holds the entries as they were before each record of the last call of claim.
	undo []keyUndo
}

// A keyEntry is the dedup entry of an idempotency key. Its Data is a list of arrivals, and empty while the key is unclaimed.
type keyEntry struct {
	database.DedupEntry
	// changed is set once the entry is in idempotencyKeys.changed.
	changed bool
}

type keyUndo struct {
	// record is the index among the records claimed.
	record int
	entry  *keyEntry
	data   string
	at     time.Time
}

// claim gives each record that has a dedupID its verdict.
func (k *idempotencyKeys) claim(ctx context.Context, records []*record) error {
	entries, err := k.load(ctx, records)
	if err != nil {
		return err
	}
	if err := k.loadQuoted(ctx, records, entries); err != nil {
		return err
	}
	k.undo = k.undo[:0]
	for i, entry := range entries {
		if entry == nil {
			continue
		}
		k.undo = append(k.undo, keyUndo{record: i, entry: entry, data: entry.Data, at: entry.At})
		records[i].verdict = k.claimEntry(records[i], entry)
	}
	return nil
}

// load returns each record's entry, or nil for a record without a dedupID. It asks the ledger for those that are not cached.
func (k *idempotencyKeys) load(ctx context.Context, records []*record) ([]*keyEntry, error) {
	if k.byID == nil {
		k.byID = map[string]*keyEntry{}
	}
	entries := make([]*keyEntry, len(records))
	var uncached []*database.DedupEntry
	for i, r := range records {
		if r.dedupID == "" {
			continue
		}
		entry := k.byID[r.dedupID]
		if entry == nil {
			entry = &keyEntry{DedupEntry: database.DedupEntry{ID: r.dedupID}}
			k.byID[r.dedupID] = entry
			uncached = append(uncached, &entry.DedupEntry)
		}
		entries[i] = entry
	}
	if err := k.ledger.LoadDedupEntries(ctx, uncached); err != nil {
		return nil, err
	}
	return entries, nil
}

// loadQuoted finds the keys that format 1 stored with their quotes. A quoted key that
// has no entry under its bare spelling takes over the one under its quoted spelling, if any.
func (k *idempotencyKeys) loadQuoted(ctx context.Context, records []*record, entries []*keyEntry) error {
	var quoted []*database.DedupEntry
	bareOf := map[*database.DedupEntry]*keyEntry{}
	for i, r := range records {
		unclaimed := entries[i] != nil && entries[i].Data == ""
		if unclaimed && unquoteKey(r.IdempotencyKey) != r.IdempotencyKey {
			old := &database.DedupEntry{ID: idempotencyKeyID(r.router.Name, r.IdempotencyKey)}
			quoted = append(quoted, old)
			bareOf[old] = entries[i]
		}
	}
	if err := k.ledger.LoadDedupEntries(ctx, quoted); err != nil {
		return err
	}
	for _, old := range quoted {
		if old.Stored {
			bareOf[old].Data = old.Data
			bareOf[old].At = old.At
		}
	}
	return nil
}

// claimEntry returns a record's verdict, and notes a first arrival in its key's entry. A request that
// was split has one record in each of several partitions, all with one digest, and none is a duplicate of another.
func (k *idempotencyKeys) claimEntry(r *record, entry *keyEntry) database.Verdict {
	this := arrival{partition: int64(r.Partition), offset: r.Offset, micros: r.Time.UnixMicro(), digest: xxh3.HashString(r.Digest)}
	arrivals := decodeArrivals(make([]arrival, 0, 4), entry.Data)
	for _, earlier := range arrivals {
		if this.time().Sub(earlier.time()).Abs() > k.window {
			continue
		}
		switch {
		case earlier == this && this.offset >= 0:
			return database.FirstArrival // A record that is read again after a seek is not a duplicate of itself.
		case earlier.digest != this.digest:
			return database.KeyReused
		case earlier.partition == this.partition:
			return database.Duplicate
		}
	}

	arrivals = slices.DeleteFunc(arrivals, func(a arrival) bool { return a.partition == this.partition })
	entry.Data = encodeArrivals(append(arrivals, this))
	if r.Time.After(entry.At) {
		entry.At = r.Time
	}
	if !entry.changed {
		entry.changed = true
		k.changed = append(k.changed, &entry.DedupEntry)
	}
	return database.FirstArrival
}

// unclaimAfter undoes the last call of claim for all but its first records. Only flush may follow.
func (k *idempotencyKeys) unclaimAfter(kept int) {
	for _, undo := range slices.Backward(k.undo) {
		if undo.record >= kept {
			undo.entry.Data = undo.data
			undo.entry.At = undo.at
		}
	}
	k.changed = slices.DeleteFunc(k.changed, func(entry *database.DedupEntry) bool { return entry.Data == "" })
}

func (k *idempotencyKeys) flush(ctx context.Context) error {
	changed := k.changed
	k.changed = nil
	k.byID = nil
	return k.ledger.StoreDedupEntries(ctx, changed)
}

// An arrival is the first record with an idempotency key in one partition.
// It is stored as these four numbers in order, each of 64 bits and big-endian.
type arrival struct {
	partition int64
	offset    int64
	// micros is the append time.
	micros int64
	// digest is a hash of the record's Digest.
	digest uint64
}

const arrivalSize = 32

func (a arrival) time() time.Time { return time.UnixMicro(a.micros) }

// decodeArrivals appends the arrivals in an entry's data to a slice.
func decodeArrivals(into []arrival, data string) []arrival {
	for rest := []byte(data); len(rest) >= arrivalSize; rest = rest[arrivalSize:] {
		into = append(into, arrival{
			partition: int64(binary.BigEndian.Uint64(rest[0:])),
			offset:    int64(binary.BigEndian.Uint64(rest[8:])),
			micros:    int64(binary.BigEndian.Uint64(rest[16:])),
			digest:    binary.BigEndian.Uint64(rest[24:]),
		})
	}
	return into
}

func encodeArrivals(arrivals []arrival) string {
	data := make([]byte, 0, arrivalSize)
	for _, a := range arrivals {
		data = binary.BigEndian.AppendUint64(data, uint64(a.partition))
		data = binary.BigEndian.AppendUint64(data, uint64(a.offset))
		data = binary.BigEndian.AppendUint64(data, uint64(a.micros))
		data = binary.BigEndian.AppendUint64(data, a.digest)
	}
	return string(data)
}
