package traffic

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"mergeq/client"
	"mergeq/internal/ctxtime"
)

const longestUpdatePause = 400 * time.Millisecond

// keepUpdating has one server update the tables in turn, in a race with the other servers.
func (t *Traffic) keepUpdating(ctx context.Context, s *server) {
	for turn := 0; ; turn++ {
		if ctxtime.Sleep(ctx, rand.N(longestUpdatePause)) != nil {
			return
		}
		started := time.Now()
		if t.update(ctx, s, t.tables[turn%len(t.tables)]) == nil {
			s.lastUpdate.Store(&started)
		}
	}
}

// update runs one update, and checks that it has applied every write that was acknowledged before the call.
func (t *Traffic) update(ctx context.Context, s *server, table *table) error {
	ends := table.acknowledgedEnds()
	answer, err := s.Update(ctx, table.name, client.UpdateOptions{})
	if err != nil {
		return err
	}
	report := answer.Value
	t.Duplicates.Add(report.Duplicates)
	if !report.Complete {
		return fmt.Errorf("the update of %s is not complete", table.name)
	}
	for p, end := range ends {
		if p >= len(report.Partitions) || report.Partitions[p].To < end {
			t.fail(fmt.Errorf("a complete update of %s stopped at %v, though %v was acknowledged before it",
				table.name, report.Partitions, ends))
		}
	}
	return nil
}
