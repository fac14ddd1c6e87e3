package updater

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/service/position"
	"mergeq/target"
)

// A Seek asks to move the offset without applying anything.
type Seek struct {
	To         position.Position
	Partitions []int
	Note       string
	Force      bool
}

// A Sought is what a seek does.
type Sought struct {
	// Partitions holds the offsets before and after.
	Partitions []queue.Span `json:"partitions"`
	Skipped    int64        `json:"skipped"`
	Repeated   int64        `json:"repeated"`
	// CountsTwice lists the columns that the repeated records add to again.
	CountsTwice []string `json:"counts_twice"`
	Note        string   `json:"note,omitzero"`
}

// Seek moves the offset. Unless forced, it refuses to skip or repeat a record, or to pass a gap.
func (u *Updater) Seek(ctx context.Context, name string, seek Seek) (sought Sought, err error) {
	err = u.transactOn(ctx, name, func(ctx context.Context, tx *target.Tx, t *catalog.Table) error {
		log, err := u.verifyAll(ctx, t, &tx.Checkpoint)
		gap, _ := errors.AsType[*position.Gap](err)
		if err != nil && gap == nil {
			return err
		}
		if sought, err = planSeek(ctx, t, &log, &tx.Checkpoint, seek); err != nil {
			return err
		}
		if !seek.Force && (gap != nil || sought.Skipped+sought.Repeated > 0) {
			return sought.refusal(gap)
		}
		if err := jump(ctx, &log, &tx.Checkpoint, sought.Partitions); err != nil {
			return err
		}
		return tx.AddEvent(ctx, struct {
			event
			Sought
		}{newEvent("seek"), sought})
	})
	if err == nil {
		u.Board.Conclude(ctx, name, nil)
		u.Log.Info("offset moved", "table", name, "skipped", sought.Skipped, "repeated", sought.Repeated)
	}
	return sought, err
}

func planSeek(ctx context.Context, t *catalog.Table, log *position.Log, checkpoint *target.Checkpoint, seek Seek) (Sought, error) {
	sought, replaced := Sought{Note: seek.Note}, checkpoint.LogID != log.ID
	chosen, err := position.Select(seek.Partitions, len(log.Partitions))
	if err != nil {
		return sought, err
	}
	if replaced && len(chosen) < len(log.Partitions) {
		return sought, fault.New(fault.InvalidParameter, "the topic was replaced, so the seek must cover every partition")
	}
	for _, p := range chosen {
		from, marks := checkpoint.Partitions[p].Offset, log.Partitions[p]
		to, err := log.Resolve(ctx, seek.To, p, from)
		if err != nil {
			return sought, err
		}
		if to < marks.Low || to > marks.Stable {
			return sought, fault.New(fault.InvalidParameter, "offset %d is outside partition %d, which runs from %d to %d", to, p, marks.Low, marks.Stable)
		}
		sought.Partitions = append(sought.Partitions, queue.Span{Partition: p, From: from, To: to})
		if replaced {
			from = marks.Low
		}
		sought.Skipped += max(to-from, 0)
		sought.Repeated += max(min(from, marks.Stable)-to, 0)
	}
	if sought.Repeated > 0 {
		sought.CountsTwice = t.CountTwice()
	}
	return sought, nil
}

func (s *Sought) refusal(gap *position.Gap) error {
	var effects []string
	if gap != nil {
		effects = append(effects, fmt.Sprintf("pass a gap in partition %d (%s)", gap.Partition, gap.Cause))
	}
	if s.Skipped > 0 {
		effects = append(effects, fmt.Sprintf("skip %d records", s.Skipped))
	}
	if s.Repeated > 0 {
		effects = append(effects, fmt.Sprintf("repeat %d records", s.Repeated))
	}
	if len(s.CountsTwice) > 0 {
		effects = append(effects, fmt.Sprintf("count them twice in %q", s.CountsTwice))
	}
	return fault.New(fault.NeedsForce, `this seek would %s: send "force": true to do it`, strings.Join(effects, " and ")).
		With("partitions", s.Partitions).With("skipped", s.Skipped).With("repeated", s.Repeated).With("counts_twice", s.CountsTwice)
}
