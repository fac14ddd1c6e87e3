package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"mergeq/client"
	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
)

// A Seek asks to move the offset without applying anything.
type Seek struct {
	To         checkpoint.Position
	Partitions []int
	Note       string
	Force      bool
	// Expect, if set, is the only move that Force agrees to, as a refusal showed it. A position such as "latest"
	// or "-1h" names another offset a moment later, and updates move the offset that the seek starts from.
	Expect *client.Expectation
}

// Seek moves the offset. Unless forced, it refuses to skip or repeat a record, or to pass a gap.
// A forced seek with an expectation makes exactly that move, or is refused like one that is not forced.
func (s *Service) Seek(ctx context.Context, name string, seek Seek) (sought client.SeekResult, err error) {
	err = s.locker.TransactOn(ctx, name, func(ctx context.Context, tx *database.Tx, t *catalog.Stream) error {
		log, err := s.verifyAll(ctx, t, &tx.Checkpoint)
		gap, _ := errors.AsType[*checkpoint.Gap](err)
		if err != nil && gap == nil {
			return err
		}
		planner := seekPlanner{table: t, log: &log, cp: &tx.Checkpoint, gap: gap}
		sought, err = planner.plan(ctx, seek)
		if err != nil {
			return err
		}
		sought.Note = seek.Note
		if err := checkpoint.Move(ctx, &log, &tx.Checkpoint, queueSpans(sought.Partitions)); err != nil {
			return err
		}
		return tx.AddEvent(ctx, struct {
			checkpoint.Event
			client.SeekResult
		}{checkpoint.NewEvent("seek"), sought})
	})
	if err == nil {
		s.publisher.ClearFailure(ctx, name)
		s.log.Info("offset moved", "table", name, "skipped", sought.Skipped, "repeated", sought.Repeated)
	}
	return sought, err
}

// A seekPlanner decides a seek against a locked checkpoint. It changes nothing.
type seekPlanner struct {
	table *catalog.Stream
	log   *checkpoint.Log
	cp    *database.Checkpoint
	// gap is nil if the log matches the checkpoint.
	gap *checkpoint.Gap
}

// plan returns the move to make, or the reason to make none.
func (p *seekPlanner) plan(ctx context.Context, seek Seek) (client.SeekResult, error) {
	chosen, err := checkpoint.SelectPartitions(seek.Partitions, len(p.log.Partitions))
	if err != nil {
		return client.SeekResult{}, err
	}
	if p.replaced() && len(chosen) < len(p.log.Partitions) {
		return client.SeekResult{}, fault.New(fault.InvalidParameter, "the topic was replaced, so the seek must cover every partition")
	}
	conditional := seek.Force && seek.Expect != nil
	if conditional && p.meets(seek.Expect, chosen) {
		return p.measure(seek.Expect.Partitions), nil
	}

	spans, err := p.resolve(ctx, seek.To, chosen)
	if err != nil {
		return client.SeekResult{}, err
	}
	sought := p.measure(spans)
	harmless := p.gap == nil && sought.Skipped == 0 && sought.Repeated == 0
	switch {
	case conditional:
		return client.SeekResult{}, p.refusal("the offsets have moved or another seek was made, so nothing was done, and this seek would now", sought)
	case !seek.Force && !harmless:
		return client.SeekResult{}, p.refusal("this seek would", sought)
	}
	return sought, nil
}

func (p *seekPlanner) replaced() bool { return p.cp.LogID != p.log.ID }

func (p *seekPlanner) gapCause() checkpoint.Cause {
	if p.gap == nil {
		return ""
	}
	return p.gap.Cause
}

// partial counts the writes that have been applied of the record at each span's start.
func (p *seekPlanner) partial(spans []client.Span) (writes int64) {
	for _, span := range spans {
		writes += int64(p.cp.Partitions[span.Partition].Partial.Writes)
	}
	return writes
}

// meets reports whether the expected move can still be made, with the effects that it had when it was shown.
// The count of seeks tells a request that is sent twice from a new one, since a replay that has been applied
// leaves the offsets as they were before it. A batch can add to the partial writes without moving an offset.
func (p *seekPlanner) meets(expect *client.Expectation, chosen []int) bool {
	if expect.Seeks != p.cp.Seeks || expect.Gap != p.gapCause() || len(expect.Partitions) != len(chosen) {
		return false
	}
	for i, span := range expect.Partitions {
		if span.Partition != chosen[i] || span.From != p.cp.Offset(span.Partition) {
			return false
		}
		marks := p.log.Partitions[span.Partition]
		if span.To < marks.Low || span.To > marks.Stable {
			return false
		}
	}
	return expect.Partial == p.partial(expect.Partitions)
}

// resolve returns each partition's move to a position, which the log must hold.
func (p *seekPlanner) resolve(ctx context.Context, to checkpoint.Position, chosen []int) ([]client.Span, error) {
	offsets, err := p.log.ResolveAll(ctx, to, chosen, p.cp.Offset)
	if err != nil {
		return nil, err
	}
	locked := func() (*database.Checkpoint, error) { return p.cp, nil }
	spans := make([]client.Span, len(chosen))
	for i, partition := range chosen {
		if err := p.log.CheckHeld(ctx, to, partition, offsets[i], locked); err != nil {
			return nil, err
		}
		marks := p.log.Partitions[partition]
		if offsets[i] > marks.Stable {
			return nil, fault.New(fault.InvalidParameter, "offset %d is outside partition %d, which runs from %d to %d", offsets[i], partition, marks.Low, marks.Stable)
		}
		spans[i] = client.Span{Partition: partition, From: p.cp.Offset(partition), To: offsets[i]}
	}
	return spans, nil
}

// measure counts the records that some moves skip and repeat.
func (p *seekPlanner) measure(spans []client.Span) client.SeekResult {
	sought := client.SeekResult{Partitions: spans}
	for _, span := range spans {
		marks := p.log.Partitions[span.Partition]
		from := span.From
		if p.replaced() {
			from = marks.Low // Nothing of the new log has been applied.
		}
		sought.Skipped += max(span.To-from, 0)
		if !p.replaced() && p.cp.Partitions[span.Partition].Partial.Writes > 0 {
			from++ // A seek starts that record again, so its first part is repeated.
		}
		sought.Repeated += max(min(from, marks.Stable)-span.To, 0)
	}
	if sought.Repeated > 0 {
		sought.CountsTwice = p.table.Table.CountTwice()
	}
	return sought
}

// refusal says what a seek would do, after the opening words, and carries the expectation that agrees to it.
func (p *seekPlanner) refusal(opening string, s client.SeekResult) error {
	var effects []string
	if p.gap != nil {
		effects = append(effects, fmt.Sprintf("pass a gap in partition %d (%s)", p.gap.Partition, p.gap.Cause))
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
	if len(effects) == 0 {
		effects = append(effects, "skip and repeat nothing")
	}
	f := fault.New(fault.NeedsForce, `%s %s: send "force": true and this answer's "expect" to do it`, opening, strings.Join(effects, " and "))
	f.Facts = client.Problem{
		Partitions:  s.Partitions,
		Skipped:     &s.Skipped,
		Repeated:    &s.Repeated,
		CountsTwice: append([]string{}, s.CountsTwice...), // A nil list would be left out.
		Expect:      &client.Expectation{Seeks: p.cp.Seeks, Partitions: s.Partitions, Partial: p.partial(s.Partitions), Gap: p.gapCause()},
	}
	return f
}

// queueSpans converts the spans of an answer to the queue's type.
func queueSpans(spans []client.Span) []queue.Span {
	converted := make([]queue.Span, len(spans))
	for i, span := range spans {
		converted[i] = queue.Span(span)
	}
	return converted
}
