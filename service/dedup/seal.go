package dedup

// The Sealer builds a merged run beside its inputs, a step in each transaction. The last step makes it live and retires
// them, and a retired run is deleted a step at a time too. Every step first checks, under the stream's lock, that the
// runs it works on are as it left them. So a crash, a restore or another server's Sealer can waste work, and no more.

import (
	"context"
	"errors"
	"slices"
	"time"

	"mergeq/database"
)

// abandonedAfter is how long a run that is being built may go untouched before another Sealer deletes it.
const abandonedAfter = time.Minute

// errOvertaken means that the runs have changed under the Sealer.
var errOvertaken = errors.New("the runs have changed")

// A Sealer merges one stream's runs, and removes the entries that have expired.
type Sealer struct {
	Stream   string
	Cache    *Cache
	Snapshot SnapshotFunc
	// Transact runs fn in a transaction that holds the stream's lock, and commits unless fn fails.
	Transact func(ctx context.Context, fn func(context.Context, Ledger) error) error
	// Horizon is the append time before which entries are no longer needed.
	Horizon time.Time
	// ByWriteTime is set if even a timed entry may have a producer's time. All runs then expire as untimed ones do.
	ByWriteTime bool
}

// chooseSeal returns the runs that the Sealer should merge, or none. Small runs are usually merged by the sessions
// themselves. A group's session must not delete runs, so the Sealer steps in once there are twice as many as another
// session would allow.
func (s sizes) chooseSeal(runs []database.DedupRun) []database.DedupRun {
	if inputs := s.chooseMerge(runs, s.small, s.sealed); len(inputs) > 0 {
		return inputs
	}
	s.fanIn *= 2
	return s.chooseMerge(runs, 0, s.small)
}

// maxTasks ends a call of Run, so that one busy stream cannot keep its caller from the others.
const maxTasks = 64

// Run does the work that is due. If it leaves some, Cache.TakeSealDue says so.
func (s *Sealer) Run(ctx context.Context) error {
	merged := false
	for range maxTasks {
		runs, err := s.listRuns(ctx)
		if err != nil {
			return err
		}
		garbage := slices.IndexFunc(runs, s.isGarbage)
		inputs := s.chooseInputs(runs)
		switch {
		case garbage >= 0:
			err = s.delete(ctx, runs[garbage])
		case len(inputs) == 0:
			return nil
		case merged: // One merge for each call gives the other streams their turns.
			s.Cache.noteSealDue(s.Stream)
			return nil
		default:
			merged = true
			err = s.merge(ctx, inputs, s.hasExpired)
		}
		if errors.Is(err, errOvertaken) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	s.Cache.noteSealDue(s.Stream)
	return nil
}

func (s *Sealer) listRuns(ctx context.Context) (runs []database.DedupRun, err error) {
	err = s.Snapshot(ctx, func(ctx context.Context, reader Reader) (err error) {
		runs, err = reader.DedupRuns(ctx)
		return err
	})
	return runs, err
}

func (s *Sealer) hasExpired(e Entry) bool { return !s.ByWriteTime && e.Micros < s.Horizon.UnixMicro() }

func (s *Sealer) isGarbage(run database.DedupRun) bool {
	switch run.State {
	case database.RunLive:
		if s.ByWriteTime || HasUntimed(run) {
			return run.Touched < s.Horizon.UnixMicro()
		}
		return run.Newest < s.Horizon.UnixMicro()
	case database.RunBuilding:
		return time.Since(time.UnixMicro(run.Touched)).Abs() > abandonedAfter
	default: // The run is retired.
		return true
	}
}

func isBuilding(run database.DedupRun) bool { return run.State == database.RunBuilding }

// chooseInputs returns the runs to write again as one, or none.
func (s *Sealer) chooseInputs(runs []database.DedupRun) []database.DedupRun {
	if slices.ContainsFunc(runs, isBuilding) {
		return nil // Another server is at work.
	}
	if inputs := s.Cache.sizes.chooseSeal(runs); len(inputs) > 0 {
		return inputs
	}
	if s.ByWriteTime {
		return nil // Runs expire only whole.
	}
	// On a quiet stream one run can span many windows, so it is rewritten once half of its span has expired.
	for _, run := range runs {
		// Halving first cannot overflow, and may round the middle down by a microsecond.
		middle := run.Oldest/2 + run.Newest/2
		if run.State == database.RunLive && middle+1 < s.Horizon.UnixMicro() {
			return []database.DedupRun{run}
		}
	}
	return nil
}

// delete retires a run and deletes it, from its last page to its first.
func (s *Sealer) delete(ctx context.Context, run database.DedupRun) error {
	for {
		rest := run
		rest.State = database.RunRetired
		rest.Pages -= s.Cache.sizes.stepPages
		err := s.Transact(ctx, func(ctx context.Context, ledger Ledger) error {
			runs, err := requireRuns(ctx, ledger, run)
			if err != nil {
				return err
			}
			s.Cache.keepOnly(s.Stream, slices.DeleteFunc(runs, func(other database.DedupRun) bool { return other == run }))
			if rest.Pages <= 0 {
				return ledger.DeleteDedupRuns(ctx, []int64{run.ID})
			}
			if err := ledger.DeleteDedupPages(ctx, run.ID, rest.Pages); err != nil {
				return err
			}
			return ledger.SaveDedupRun(ctx, rest)
		})
		if err != nil || rest.Pages <= 0 {
			return err
		}
		run = rest
	}
}

// requireRuns returns all runs, or errOvertaken unless some are among them, unchanged.
func requireRuns(ctx context.Context, reader Reader, required ...database.DedupRun) ([]database.DedupRun, error) {
	runs, err := reader.DedupRuns(ctx)
	if err != nil {
		return nil, err
	}
	for _, run := range required {
		if !slices.Contains(runs, run) {
			return nil, errOvertaken
		}
	}
	return runs, nil
}

// merge replaces some runs with one that holds their unexpired entries.
func (s *Sealer) merge(ctx context.Context, inputs []database.DedupRun, hasExpired func(Entry) bool) error {
	total := countEntries(inputs)
	step := s.Cache.sizes.stepPages
	memory := s.Cache.pool.Reserve()
	defer memory.Release()
	stepBytes := BytesPerEntry * min(total, step*pageEntries)
	filterBytes := 2 * total * filterBytesPerPage / pageEntries // The filter is copied on its way to the database.
	if err := memory.Await(ctx, stepBytes+filterBytes); err != nil {
		return err
	}

	b := newRunBuilder(total)
	var entries []Entry
	for b.run.Pages < b.pages {
		end := min(b.run.Pages+step, b.pages)
		err := s.Snapshot(ctx, func(ctx context.Context, reader Reader) (err error) {
			if _, err := requireRuns(ctx, reader, inputs...); err != nil {
				return err
			}
			entries, err = loadRange(ctx, reader, entries[:0], inputs, b.run.Pages, end, b.pages)
			return err
		})
		if err != nil {
			return err
		}
		entries = slices.DeleteFunc(entries, hasExpired)

		before := b.run
		err = s.Transact(ctx, func(ctx context.Context, ledger Ledger) error {
			b.run = before // The transaction may run again.
			return s.storeStep(ctx, ledger, b, inputs, entries, end)
		})
		if err != nil {
			return err
		}
	}
	memory.Release()
	s.Cache.put(s.Stream, b.run.ID, b.filter)
	return nil
}

// storeStep adds the pages up to end. With the last of them, the run takes the place of its inputs.
func (s *Sealer) storeStep(ctx context.Context, ledger Ledger, b *runBuilder, inputs []database.DedupRun, entries []Entry, end int) error {
	runs, err := requireRuns(ctx, ledger, inputs...)
	if err != nil {
		return err
	}
	isFirstStep := b.run.Pages == 0
	if isFirstStep && slices.ContainsFunc(runs, isBuilding) {
		return errOvertaken // Another server has begun a merge.
	}
	if !isFirstStep && !slices.Contains(runs, b.run) {
		return errOvertaken // Another server has taken this run for abandoned, or the database was restored.
	}
	if err := b.addPages(ctx, ledger, entries, end); err != nil {
		return err
	}
	if end < b.pages {
		b.run.State = database.RunBuilding
		return ledger.SaveDedupRun(ctx, b.run)
	}

	for _, input := range inputs {
		input.State = database.RunRetired
		if err := ledger.SaveDedupRun(ctx, input); err != nil {
			return err
		}
	}
	// The inputs' filters make room for the new one.
	s.Cache.keepOnly(s.Stream, slices.DeleteFunc(runs, func(run database.DedupRun) bool { return slices.Contains(inputs, run) }))
	b.run.State = database.RunLive
	return ledger.SaveDedupRun(ctx, b.run)
}
