package updater

import (
	"context"
	"slices"
	"time"

	"mergeq/service/catalog"
	"mergeq/service/position"
	"mergeq/target"
)

// SetPaused pauses or resumes some partitions, or all. It needs only the database, and
// returns the partitions that are then paused. No batch that starts later touches those.
func (u *Updater) SetPaused(ctx context.Context, name string, partitions []int, paused bool) (allPaused []int, err error) {
	err = u.transactOn(ctx, name, func(ctx context.Context, tx *target.Tx, _ *catalog.Table) error {
		chosen, err := position.Select(partitions, len(tx.Checkpoint.Partitions))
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
			event
			Paused []int `json:"paused"`
		}{newEvent(map[bool]string{true: "pause", false: "resume"}[paused]), allPaused})
	})
	return allPaused, err
}

// Claim takes the turn to update a table automatically, unless some server has had it within
// the interval. It returns when the turn was last taken. A wrong clock can only cost an extra update.
func (u *Updater) Claim(ctx context.Context, name string, interval time.Duration) (claimed bool, last time.Time, err error) {
	err = u.transact(ctx, name, u.failingWait(name), func(_ context.Context, tx *target.Tx) error {
		last = tx.Checkpoint.LastClaim
		if time.Since(last).Abs() < interval {
			return ErrRollBack
		}
		// The first call only starts the first interval.
		claimed, last = !last.IsZero(), time.Now().UTC()
		tx.Checkpoint.LastClaim = last
		return nil
	})
	return claimed && err == nil, last, err
}
