package dedup

// A compacted log keeps some records for ever, so its start says nothing of which entries are still needed. Instead an
// old run is swept: the log is read, and the run is written again with only the entries whose records are still there.
// Those let a fill or a replay tell the first copies from the duplicates, and there are no more of them than the log has.

import (
	"context"
	"errors"
	"slices"

	"mergeq/database"
	"mergeq/queue"
)

// A ReadFunc reads some spans of the stream's log, as queue.Queue.Read does. It leaves out what is outside the log.
type ReadFunc func(ctx context.Context, spans []queue.Span, visit func(queue.Record) error) error

// Sweep removes the entries whose records have left the log, from the runs that were written before the Horizon.
// No record that is still to be applied may be within a window of the Horizon. A swept run counts as newly written.
func (s *Sealer) Sweep(ctx context.Context, read ReadFunc) error {
	for range maxTasks {
		runs, err := s.listRuns(ctx)
		if err != nil {
			return err
		}
		due := slices.IndexFunc(runs, s.isSweepDue)
		if due < 0 || slices.ContainsFunc(runs, isBuilding) {
			return nil
		}
		err = s.sweep(ctx, runs[due], read)
		if errors.Is(err, errOvertaken) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Sealer) isSweepDue(run database.DedupRun) bool {
	horizon := s.Horizon.UnixMicro()
	return run.State == database.RunLive && run.Touched < horizon && (HasUntimed(run) || run.Newest < horizon)
}

func (s *Sealer) sweep(ctx context.Context, run database.DedupRun, read ReadFunc) error {
	// The two lists of offsets take this much each.
	const bytesPerOffset = 8
	memory := s.Cache.pool.Reserve()
	defer memory.Release()
	if err := memory.Await(ctx, 2*bytesPerOffset*run.Entries); err != nil {
		return err
	}

	named, err := s.offsetsOf(ctx, run)
	if err != nil {
		return err
	}
	held := offsetSet{}
	err = read(ctx, named.spans(), func(r queue.Record) error {
		if named.has(r.Partition, r.Offset) {
			held[r.Partition] = append(held[r.Partition], r.Offset)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if len(held) == 0 {
		return s.delete(ctx, run)
	}
	memory.Release() // The merge waits for memory of its own, and must hold none meanwhile.
	return s.merge(ctx, []database.DedupRun{run}, func(e Entry) bool { return !held.has(int(e.Partition), e.Offset) })
}

// offsetsOf returns the records that a run's entries name.
func (s *Sealer) offsetsOf(ctx context.Context, run database.DedupRun) (offsetSet, error) {
	var offsets offsetSet
	err := s.Snapshot(ctx, func(ctx context.Context, reader Reader) error {
		if _, err := requireRuns(ctx, reader, run); err != nil {
			return err
		}
		offsets = offsetSet{}
		pages := make([]database.DedupPage, run.Pages)
		for number := range pages {
			pages[number] = database.DedupPage{Run: run.ID, Number: number}
		}
		return visitPages(ctx, reader, pages, func(_ int, entries []Entry) {
			for _, e := range entries {
				offsets[int(e.Partition)] = append(offsets[int(e.Partition)], e.Offset)
			}
		})
	})
	for _, list := range offsets {
		slices.Sort(list)
	}
	return offsets, err
}

// An offsetSet has a sorted list of offsets for each partition. No list is empty.
type offsetSet map[int][]int64

func (s offsetSet) has(partition int, offset int64) bool {
	_, found := slices.BinarySearch(s[partition], offset)
	return found
}

// spans returns the shortest spans that cover the set.
func (s offsetSet) spans() []queue.Span {
	var spans []queue.Span
	for partition, list := range s {
		spans = append(spans, queue.Span{Partition: partition, From: list[0], To: list[len(list)-1] + 1})
	}
	return spans
}
