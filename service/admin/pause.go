package admin

import (
	"context"

	"mergeq/database"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
)

// A pauseEvent is a pause or a resumption in a stream's history.
type pauseEvent struct {
	checkpoint.Event
	// Changed lists the partitions that it paused or resumed, and not those that were so already.
	Changed []int `json:"changed"`
	// Paused lists all the partitions that are paused afterwards.
	Paused []int `json:"paused"`
}

// SetPaused pauses or resumes some partitions, or all. It needs only the database, and
// returns the partitions that are then paused. No batch that starts later touches those.
func (s *Service) SetPaused(ctx context.Context, name string, partitions []int, paused bool) ([]int, error) {
	kind := "resume"
	if paused {
		kind = "pause"
	}
	var allPaused []int
	err := s.locker.TransactOn(ctx, name, func(_ context.Context, tx *database.Tx, _ *catalog.Stream) error {
		chosen, err := checkpoint.SelectPartitions(partitions, len(tx.Checkpoint.Partitions))
		if err != nil {
			return err
		}
		var changed []int
		for _, p := range chosen {
			if tx.Checkpoint.Partitions[p].Paused != paused {
				changed = append(changed, p)
			}
			tx.Checkpoint.Partitions[p].Paused = paused
		}
		allPaused = pausedPartitions(&tx.Checkpoint)
		return tx.AddEvent(pauseEvent{Event: checkpoint.NewEvent(kind), Changed: changed, Paused: allPaused})
	})
	if err != nil {
		return nil, err
	}
	return allPaused, nil
}

func pausedPartitions(cp *database.Checkpoint) []int {
	var paused []int
	for p := range cp.Partitions {
		if cp.Partitions[p].Paused {
			paused = append(paused, p)
		}
	}
	return paused
}
