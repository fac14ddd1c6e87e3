package dedup

import (
	"context"
	"math"
	"slices"
	"time"

	"mergeq/database"
	"mergeq/service/fault"
)

// MaxUnstored is how many claims a Session without a Ledger may hold.
const MaxUnstored = 1_000_000

var errTooManyClaims = fault.New(fault.TooLarge,
	"the read covers more than %d ids and idempotency keys: update the table first, or choose a shorter range", MaxUnstored)

// Storage is where a Session finds entries and adds its own. At most one of Ledger and Snapshot is set. With neither, nothing came before.
type Storage struct {
	Ledger Ledger
	// Snapshot is for a read, whose claims stay in memory. It does no harm if an update overtakes
	// the read, since each entry that the update adds names the copy that it belongs to.
	Snapshot SnapshotFunc
	// Group is set if the Ledger's transaction holds only some of the partitions.
	Group *Group
}

// A Session gives verdicts on copies, each of which it is shown once. It belongs to one goroutine.
// It must be dropped after an error, and when its transaction goes back to a savepoint from before a Flush.
// A Session that is given no claim does no I/O, and allocates nothing.
type Session struct {
	Storage
	Stream string
	// Window is how far apart, in append time, two copies may be for the later to be a duplicate.
	Window time.Duration
	// Cache may be nil.
	Cache *Cache
	// CheckOnly is for copies that have had their verdicts. It finds those again, whatever the Window, and remembers nothing.
	CheckOnly bool

	// runs are those of the Ledger, once listed is set.
	runs   []database.DedupRun
	listed bool

	pending pending
	// hasUnclaimed is set if some pending entries have been blanked by Unclaim.
	hasUnclaimed bool
	// contested is what Contested returns.
	contested bool
	// hashes is reused for each call of Claim.
	hashes []Hash
}

// Bytes returns the memory of the claims that have not been stored.
func (s *Session) Bytes() int { return BytesPerEntry * len(s.pending.entries) }

// window returns the Window, or with CheckOnly an endless one, since the Window may have shrunk after the first
// verdicts. That is right because every first copy has an entry of its own: a copy that finds only others' entries was
// a duplicate.
func (s *Session) window() time.Duration {
	if s.CheckOnly {
		return math.MaxInt64
	}
	return s.Window
}

// Claim gives each claim its verdict, in order, and remembers those that are first copies.
func (s *Session) Claim(ctx context.Context, claims []Claim) error {
	if len(claims) == 0 {
		return nil
	}
	if s.Ledger == nil && len(s.pending.entries) > MaxUnstored {
		return errTooManyClaims
	}
	matches, err := s.findStored(ctx, claims)
	if err != nil {
		return err
	}
	if !s.CheckOnly {
		s.pending.grow(len(claims))
	}
	var stored, unstored []Entry
	for i := range claims {
		c := &claims[i]
		stored = stored[:0]
		for len(matches) > 0 && int(matches[0].claim) == i {
			stored = append(stored, matches[0].Entry)
			matches = matches[1:]
		}
		unstored = s.pending.appendMatches(unstored[:0], c.Hash)
		if slices.ContainsFunc(unstored, c.contests) {
			s.contested = true
			// An update that overtook this read has stored this copy as the first. But the read has already counted the
			// other copy, so it ignores the stored entries in order not to count both.
			if s.Ledger == nil && slices.ContainsFunc(stored, c.isOwn) {
				stored = stored[:0]
			}
		}
		c.added = 0
		isNew := c.decide(stored, unstored, s.window())
		if isNew && !s.CheckOnly {
			s.pending.add(c.Entry)
			c.added = int32(len(s.pending.entries))
			s.Group.noteFirst(c)
		}
	}
	return nil
}

func (s *Session) findStored(ctx context.Context, claims []Claim) (matches []match, err error) {
	s.hashes = s.hashes[:0]
	for i := range claims {
		s.hashes = append(s.hashes, claims[i].Hash)
	}
	find := func(ctx context.Context, reader Reader) error {
		if err := s.listRuns(ctx, reader); err != nil {
			return err
		}
		l := lookup{stream: s.Stream, cache: s.Cache, reader: reader, claims: claims}
		l.limitToWindow(s.window())
		matches, err = l.find(ctx, s.runs, s.hashes)
		return err
	}
	switch {
	case s.Ledger != nil:
		err = find(ctx, s.Ledger)
	case s.Snapshot != nil:
		err = s.Snapshot(ctx, find)
	}
	return matches, err
}

// listRuns reads the runs once under the stream's lock, or else again for each snapshot.
func (s *Session) listRuns(ctx context.Context, reader Reader) (err error) {
	if s.listed {
		return nil
	}
	s.runs, err = reader.DedupRuns(ctx)
	if err == nil && s.Ledger != nil {
		s.listed = true
		s.Cache.keepOnly(s.Stream, s.runs)
		s.Group.start(s.runs)
	}
	return err
}

// Unclaim takes back claims that were made since the last Flush. The caller must
// also take back every later claim with the same hash, whose verdict may rest on them.
func (s *Session) Unclaim(claims []Claim) {
	for _, c := range claims {
		if c.added > 0 {
			s.pending.entries[c.added-1].Hash = Hash{}
			s.hasUnclaimed = true
		}
	}
}

// Contested reports whether a verdict has depended on the order in which the session was shown different partitions.
// An update may take them in another order, and then finds another copy to be the first.
func (s *Session) Contested() bool { return s.contested }

// Forget drops the claims that an update has stored since. It is for a session without a Ledger.
func (s *Session) Forget(isStored func(Position) bool) {
	kept := slices.DeleteFunc(s.pending.entries, func(e Entry) bool { return isStored(e.Position) })
	s.pending = pending{}
	s.pending.grow(len(kept))
	for _, e := range kept {
		s.pending.add(e)
	}
}

// Flush stores the claims as a run. Without a Ledger it keeps them in memory.
func (s *Session) Flush(ctx context.Context) error {
	if s.Ledger == nil {
		return nil
	}
	entries := s.pending.entries
	if s.hasUnclaimed {
		entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.Hash == Hash{} })
	}
	s.pending = pending{}
	s.hasUnclaimed = false
	if len(entries) == 0 {
		return nil
	}
	entries, err := s.absorbSmallRuns(ctx, entries)
	if err != nil {
		return err
	}
	return s.addRun(ctx, entries)
}

// absorbSmallRuns deletes small runs once there are many, and appends their entries.
// So however small the batches, a lookup has few runs to go through.
func (s *Session) absorbSmallRuns(ctx context.Context, entries []Entry) ([]Entry, error) {
	sizes := s.Cache.mergeSizes()
	small := sizes.chooseMerge(s.runs, 0, sizes.small)
	if len(small) == 0 || s.Group != nil {
		return entries, nil
	}
	// The one page of a run of one page covers every hash, so this loads the small runs whole.
	entries, err := loadRange(ctx, s.Ledger, entries, small, 0, 1, 1)
	if err != nil {
		return nil, err
	}
	ids := make([]int64, len(small))
	for i, run := range small {
		ids[i] = run.ID
	}
	s.runs = slices.DeleteFunc(s.runs, func(run database.DedupRun) bool { return slices.Contains(ids, run.ID) })
	return entries, s.Ledger.DeleteDedupRuns(ctx, ids)
}

func (s *Session) addRun(ctx context.Context, entries []Entry) error {
	b := newRunBuilder(len(entries))
	if err := b.addPages(ctx, s.Ledger, entries, b.pages); err != nil {
		return err
	}
	if err := s.Ledger.SaveDedupRun(ctx, b.run); err != nil {
		return err
	}
	s.runs = append(s.runs, b.run)
	s.Group.noteRun(b.run)

	// If the transaction is undone, nothing asks for this filter, and the next session drops it.
	s.Cache.put(s.Stream, b.run.ID, b.filter)
	if len(s.Cache.mergeSizes().chooseSeal(s.runs)) > 0 {
		s.Cache.noteSealDue(s.Stream)
	}
	return nil
}
