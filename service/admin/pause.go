package admin

import (
	"context"
	"slices"

	"mergeq/database"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
)

// SetPaused pauses or resumes some partitions, or all. It needs only the database, and
// returns the partitions that are then paused. No batch that starts later touches those.
func (s *Service) SetPaused(ctx context.Context, name string, partitions []int, paused bool) (allPaused []int, err error) {
	err = s.locker.TransactOn(ctx, name, func(ctx context.Context, tx *database.Tx, _ *catalog.Stream) error {
		chosen, err := checkpoint.SelectPartitions(partitions, len(tx.Checkpoint.Partitions))
		if err != nil {
			return err
		}
		allPaused = nil
		for p := range tx.Checkpoint.Partitions {
			at := &tx.Checkpoint.Partitions[p]
			if slices.Contains(chosen, p) {
				at.Paused = paused
			}
			if at.Paused {
				allPaused = append(allPaused, p)
			}
		}
		return tx.AddEvent(ctx, struct {
			checkpoint.Event
			Paused []int `json:"paused"`
		}{checkpoint.NewEvent(map[bool]string{true: "pause", false: "resume"}[paused]), allPaused})
	})
	return allPaused, err
}
