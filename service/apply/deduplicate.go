package apply

// The deduplicate stage gives each record and each write a verdict. A record is a duplicate if the queue stored it
// twice, which its producer's sequence number shows, or if the client sent it twice, which its idempotency key shows.
// A write is one if its id came before. The first copy claims the number, the key or the id, whatever then becomes of
// it, and the writes of a duplicate record claim nothing. Claims are made a chunk at a time, and given up for the
// records and writes that a job ends before. Package dedup remembers the keys and the ids, and sequences.go the numbers.
//
// Memory: dedup.BytesPerEntry for each key and id. Between chunks the pass stores and forgets them, once they are
// more than Budget.keyBytes and, with the rows, fill Budget.Bytes.

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"mergeq/database"
	"mergeq/service/dedup"
)

// A deduplicator is the deduplicate stage of one pass.
type deduplicator struct {
	job       *Job
	sequences sequences
	session   *dedup.Session
	// keys and ids are the claims of the latest chunk.
	keys, ids claimList
}

// A claimList is some claims, each with the index in its chunk of the record or the write that made it.
type claimList struct {
	claims  []dedup.Claim
	indexes []int
}

func (l *claimList) reset() {
	l.claims = l.claims[:0]
	l.indexes = l.indexes[:0]
}

func (l *claimList) add(index int, claim dedup.Claim) {
	l.claims = append(l.claims, claim)
	l.indexes = append(l.indexes, index)
}

// from returns the claims that were made at an index or later.
func (l *claimList) from(index int) []dedup.Claim {
	first, _ := slices.BinarySearch(l.indexes, index)
	return l.claims[first:]
}

func newDeduplicator(storage dedup.Storage, job *Job) deduplicator {
	return deduplicator{
		job:       job,
		sequences: newSequences(job.From),
		session: &dedup.Session{
			Storage: storage, Stream: job.Router.Name, Window: time.Duration(job.Router.DedupWindow),
			Cache: job.DedupCache, CheckOnly: job.ClaimNothing,
		},
	}
}

// claim gives their verdicts to the records that start in a chunk, and then to its writes.
func (d *deduplicator) claim(ctx context.Context, c *chunk) error {
	d.sequences.claim(c.records)
	// With ids every record matters, since a write to another row can take the id of one to this row.
	if d.job.OnlyKey != "" && !c.router.HasIDs() && d.bytes() > manyKeysBytes {
		ignoreKeysOfOtherRows(c)
	}
	if err := d.claimKeys(ctx, c); err != nil {
		return err
	}
	return d.claimIDs(ctx, c)
}

func (d *deduplicator) claimKeys(ctx context.Context, c *chunk) error {
	d.keys.reset()
	for i, r := range c.records {
		if r.keyHash != (dedup.Hash{}) {
			d.keys.add(i, r.keyClaim())
		}
	}
	if err := d.session.Claim(ctx, d.keys.claims); err != nil {
		return err
	}
	for n, i := range d.keys.indexes {
		c.records[i].verdict = d.keys.claims[n].Verdict
	}
	return nil
}

func (d *deduplicator) claimIDs(ctx context.Context, c *chunk) error {
	d.ids.reset()
	if !c.router.HasIDs() {
		return nil
	}
	for i := range c.writes {
		w := &c.writes[i]
		if w.idHash != (dedup.Hash{}) && w.record.verdict != database.Duplicate {
			d.ids.add(i, d.idClaim(w))
		}
	}
	if err := d.session.Claim(ctx, d.ids.claims); err != nil {
		return err
	}
	for n, i := range d.ids.indexes {
		c.writes[i].verdict = d.ids.claims[n].Verdict
	}
	return nil
}

// idClaim returns the claim on a write's id. A retried reject claims at the place
// and time that it was queued, so it finds its own entry and is no duplicate of itself.
func (d *deduplicator) idClaim(w *write) dedup.Claim {
	at := d.job.positionOf(w)
	queuedAt := w.record.Time
	if d.job.isRetry() {
		queuedAt = d.job.Retried[w.record.Offset].QueuedAt
	}
	position := dedup.Position{Micros: queuedAt.UnixMicro(), Offset: at.Offset, Partition: int32(at.Partition), Index: int32(at.Index)}
	if !w.record.HasTrustedTime() {
		position = position.Untimed()
	}
	return dedup.Claim{Entry: dedup.Entry{Hash: w.idHash, Position: position}, Fresh: w.record.Offset == DirectOffset}
}

// unclaimFrom undoes the last call of claim for the chunk's writes from end on, and the records that start among them.
func (d *deduplicator) unclaimFrom(c *chunk, end int) {
	kept := c.recordsBefore(end)
	d.sequences.unclaimAfter(kept)
	d.session.Unclaim(d.keys.from(len(kept)))
	d.session.Unclaim(d.ids.from(end))
}

// flush stores the claimed keys and ids. The sequence numbers go into the checkpoint, by way of Result.Last.
func (d *deduplicator) flush(ctx context.Context) error { return d.session.Flush(ctx) }

func (d *deduplicator) bytes() int { return d.session.Bytes() }

// manyKeysBytes is half of what a read may hold of idempotency keys.
const manyKeysBytes = dedup.MaxUnstored / 2 * dedup.BytesPerEntry

// ignoreKeysOfOtherRows drops the idempotency keys of the records that have no write to Job.OnlyKey, so that one row
// can be read behind a backlog of any size. The price is small: if a later request to this row reuses one of those
// keys, the read shows its writes, though the update will reject them.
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
			r.keyHash = dedup.Hash{}
		}
	}
}

// Digest identifies the writes of a request, as queue.Record.Digest.
func Digest(writes []byte) string { return strconv.FormatUint(xxh3.Hash(writes), 16) }

var keyEscapes = strings.NewReplacer(`\"`, `"`, `\\`, `\`)

// unquoteKey removes the quotes from an idempotency key. The header's standard has them, and most clients leave them out.
func unquoteKey(key string) string {
	if len(key) <= 2 || key[0] != '"' || key[len(key)-1] != '"' {
		return key
	}
	return keyEscapes.Replace(key[1 : len(key)-1])
}

// hashIdempotencyKey sets the record's keyHash and Digest, unless an earlier batch has claimed its key.
// The decoders call it, so that the hashing is off the pass's goroutine.
func (r *record) hashIdempotencyKey() {
	if r.IdempotencyKey == "" || r.applied > 0 {
		return
	}
	r.keyHash = dedup.HashKey(r.router.Name, unquoteKey(r.IdempotencyKey))
	if r.Digest == "" {
		r.Digest = Digest(r.Value)
	}
}

func (r *record) keyClaim() dedup.Claim {
	position := dedup.Position{Micros: r.Time.UnixMicro(), Offset: r.Offset, Partition: int32(r.Partition)}
	// On our own topic a key's window is measured by the record's time, whoever set it, as format 1 did.
	if r.isUntimed() {
		position = position.Untimed()
	}
	claim := dedup.Claim{
		Entry: dedup.Entry{Hash: r.keyHash, Position: position, Digest: xxh3.HashString(r.Digest)},
		IsKey: true,
		Fresh: r.Offset == DirectOffset,
	}
	if unquoteKey(r.IdempotencyKey) != r.IdempotencyKey {
		claim.FormerHash = dedup.HashKey(r.router.Name, r.IdempotencyKey) // Format 1 stored a key with its quotes.
	}
	return claim
}
