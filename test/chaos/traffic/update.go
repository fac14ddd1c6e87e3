package traffic

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"mergeq/test/chaos/stack"
)

const longestUpdatePause = 400 * time.Millisecond

func (t *Traffic) keepUpdating(ctx context.Context, s *server) {
	for turn := 0; stack.Sleep(ctx, rand.N(longestUpdatePause)) == nil; turn++ {
		if started := time.Now(); t.update(ctx, s, t.tables[turn%len(t.tables)]) == nil {
			s.updated.Store(&started)
		}
	}
}

// update holds a complete update to its promise: all that was acknowledged before the call is applied.
func (t *Traffic) update(ctx context.Context, s *server, table *table) error {
	ends := table.acknowledgedEnds()
	report, err := s.Update(ctx, table.name)
	if err != nil {
		return err
	}
	if t.Duplicates.Add(report.Duplicates); !report.Complete {
		return fmt.Errorf("the update of %s is not complete", table.name)
	}
	for p, end := range ends {
		if p >= len(report.Partitions) || report.Partitions[p].To < end {
			t.fail(fmt.Errorf("a complete update of %s stopped at %v, though %v was acknowledged before it", table.name, report.Partitions, ends))
		}
	}
	return nil
}

func (t *table) acknowledge(receipt stack.Receipt) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, place := range receipt.Offsets {
		t.ends[place.Partition] = max(t.ends[place.Partition], place.Offset+1)
	}
}

func (t *table) acknowledgedEnds() []int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.ends)
}
