// Package dedup remembers writes' ids and requests' idempotency keys, exactly, in the transaction that stores the rows.
//
// An [Entry] is a 128-bit hash with the position and append time of a first copy. Entries are only ever added, so an id
// that returns after the window has two. A verdict depends on the entries alone, and a copy that finds its own entry is
// the first. So a replay, a fill and a retried reject all reach the verdict of the first application.
//
// Entries are stored in runs (run.go). A run is a hash table of packed pages with a Bloom filter (filter.go), and a
// lookup reads a page only on a filter's hit. A run never changes, and its ID is random. Which runs count is read from
// the database by each [Session], so the only cache, that of the filters (cache.go), cannot be stale: not after a
// rollback, a restore, or another server's batch.
//
// A Session (session.go) gathers its claims in memory (pending.go), and adds them as one run. It also merges the
// smallest runs, once there are many. A [Sealer] (seal.go) merges the larger ones and drops what has expired, in short
// transactions of its own that lock no user's row. On a compacted topic it also sweeps old runs (sweep.go).
//
// The Cache's mutex is never held during I/O, and only the memory pool's is taken under it.
package dedup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"

	"mergeq/database"
)

// A Hash stands for an id or an idempotency key, which itself is never stored. The zero Hash is none.
type Hash struct{ hi, lo uint64 }

// HashID returns the hash of a write's canonical id.
func HashID(id string) Hash {
	text := make([]byte, 0, 128) // Most fit in this, which stays on the stack.
	text = append(text, 0)       // No key's text starts so, since that starts with a stream's name.
	text = append(text, id...)
	sum := sha256.Sum256(text)
	return hashOf(sum[:])
}

// HashKey returns the hash of an idempotency key. The 'r', for request, is part of the stored format.
func HashKey(stream, key string) Hash { return hashOf([]byte(database.DedupID(stream, 'r', key))) }

const hashSize = 16

func hashOf(data []byte) Hash {
	return Hash{hi: binary.BigEndian.Uint64(data), lo: binary.BigEndian.Uint64(data[8:])}
}

func (h Hash) appendTo(data []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(data, h.hi), h.lo)
}

// A Position names a write, or with the Index 0 a record.
type Position struct {
	// Micros is the append time. It also tells a record from the one at its offset in a topic that was replaced.
	Micros int64
	// Offset is negative for a request that bypassed the queue.
	Offset           int64
	Partition, Index int32
}

// An Entry is the first copy of an id or a key.
type Entry struct {
	Hash Hash
	Position
	// Digest identifies the writes that a key came with. It is 0 for an id.
	Digest uint64
}

// A Claim asks whether a copy is the first.
type Claim struct {
	Entry
	// IsKey is set for an idempotency key, and not for an id.
	IsKey bool
	// Fresh is set if this copy cannot have been seen before, as with a direct request. Two of those can share a position.
	Fresh bool
	// FormerHash, if set, is another hash that format 1 may have stored the key under.
	FormerHash Hash

	// Verdict is the answer.
	Verdict database.Verdict
	// added is one more than the index of the pending entry that the claim made, or 0.
	added int32
}

// decide sets the verdict, given the stored and the pending entries with the claim's hash. It reports whether the
// copy needs an entry. It may append to stored and reorder it.
func (c *Claim) decide(stored, pending []Entry, window time.Duration) (isNew bool) {
	c.Verdict = database.FirstArrival
	// A copy that finds its own entry is the first, and is being replayed, filled or retried. Only a stored entry can
	// be its own, since a session is shown each copy once.
	if !c.Fresh && slices.ContainsFunc(stored, c.isOwn) {
		return false
	}
	entries := append(stored, pending...) //nolint:gocritic // The caller lends stored as a buffer.
	// The oldest decides, so that a replay is not swayed by what came later.
	slices.SortFunc(entries, byTime)
	for _, e := range entries {
		if !withinWindow(c.Micros, e.Micros, window) {
			continue
		}
		if e.Digest != c.Digest {
			c.Verdict = database.KeyReused
			return false
		}
		// A request that was split has a record in each of several partitions, and none is a duplicate of another.
		if !c.IsKey || e.Partition == c.Partition {
			c.Verdict = database.Duplicate
			return false
		}
	}
	return true
}

// contests reports whether an entry with the claim's hash is from another partition, and only one of the two can be the
// first copy. The verdict then depends on the order in which the partitions are read.
func (c *Claim) contests(e Entry) bool {
	return e.Partition != c.Partition && (!c.IsKey || e.Digest != c.Digest)
}

func byTime(a, b Entry) int { return cmp.Compare(a.Micros, b.Micros) }

// A Reader reads one stream's ledger as one transaction sees it. *database.LedgerReader has the contract.
type Reader interface {
	DedupRuns(ctx context.Context) ([]database.DedupRun, error)
	LoadDedupPages(ctx context.Context, pages []database.DedupPage) error
	LegacyKeysUntil() (time.Time, bool)
	LoadDedupEntries(ctx context.Context, entries []*database.DedupEntry) error
}

// A Ledger is that of a transaction that holds the stream's lock. *database.Ledger has the contract.
type Ledger interface {
	Reader
	AddDedupPages(ctx context.Context, pages []database.DedupPage) error
	SaveDedupRun(ctx context.Context, run database.DedupRun) error
	DeleteDedupRuns(ctx context.Context, ids []int64) error
	DeleteDedupPages(ctx context.Context, run int64, first int) error
}

// A SnapshotFunc runs fn with a Reader that takes no lock. Each call may see a later moment.
type SnapshotFunc func(ctx context.Context, fn func(context.Context, Reader) error) error

// Snapshots returns the SnapshotFunc of a stream in a database.
func Snapshots(db *database.DB, stream string) SnapshotFunc {
	return func(ctx context.Context, fn func(context.Context, Reader) error) error {
		return db.Snapshot(ctx, stream, func(ctx context.Context, view *database.View) error { return fn(ctx, view) })
	}
}
