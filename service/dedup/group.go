package dedup

// Transactions on different partitions of a stream can run side by side. They never claim the same id, since an
// id includes the value that chose its partition. But a client may send one idempotency key with two different
// requests, which then reach two transactions that cannot see each other's claims. So each looks again, once it
// is its turn to commit. Neither deletes a run, which the other may be reading: the Sealer merges their small ones.

import (
	"context"
	"errors"
	"math"
	"slices"

	"mergeq/database"
)

// ErrKeyRaced means that another transaction has meanwhile stored one of a group's keys, with other writes.
var ErrKeyRaced = errors.New("an idempotency key came with other writes in another partition")

// A Group is what the Session of a transaction on some partitions leaves for Recheck. The zero Group is ready to use.
// A Session that holds the whole stream has a nil *Group, which notes nothing.
type Group struct {
	// known holds the runs that the session has listed or added.
	known map[int64]bool
	// keys are the claims on idempotency keys that it found to be first.
	keys []Claim
}

// start begins again for a session that has listed the runs. An earlier session of the transaction has been undone.
func (g *Group) start(runs []database.DedupRun) {
	if g == nil {
		return
	}
	*g = Group{known: map[int64]bool{}}
	for _, run := range runs {
		g.noteRun(run)
	}
}

func (g *Group) noteRun(run database.DedupRun) {
	if g != nil {
		g.known[run.ID] = true
	}
}

func (g *Group) noteFirst(c *Claim) {
	if g != nil && c.IsKey {
		g.keys = append(g.keys, *c)
	}
}

// Recheck looks for the group's keys in the runs that others have committed since, and returns ErrKeyRaced if one
// has another digest there. No other transaction may commit between this call and the end of the reader's own.
func (g *Group) Recheck(ctx context.Context, reader Reader, cache *Cache, stream string) error {
	if len(g.keys) == 0 {
		return nil
	}
	runs, err := reader.DedupRuns(ctx)
	if err != nil {
		return err
	}
	runs = slices.DeleteFunc(runs, func(run database.DedupRun) bool { return g.known[run.ID] })
	hashes := make([]Hash, len(g.keys))
	for i := range g.keys {
		hashes[i] = g.keys[i].Hash
	}
	l := lookup{stream: stream, cache: cache, reader: reader, claims: g.keys, from: math.MinInt64, to: math.MaxInt64}
	if err := l.findInRuns(ctx, runs, hashes); err != nil {
		return err
	}
	if slices.ContainsFunc(l.found, func(m match) bool { return m.Digest != g.keys[m.claim].Digest }) {
		return ErrKeyRaced
	}
	return nil
}
