package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"mergeq/client"
	"mergeq/database"
	"mergeq/internal/plural"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
)

// A Seek asks to move the offset without applying anything.
type Seek struct {
	To checkpoint.Position
	// Partitions is empty for all.
	Partitions []int
	// Note is kept in the history.
	Note string
	// Force agrees to skipping records, repeating them, and passing a gap.
	Force bool
	// Expect, if set, is the only move that Force agrees to, as a refusal showed it. A position such as "latest"
	// or "-1h" names another offset a moment later, and updates move the offset that the seek starts from.
	Expect *client.Expectation
}

// A seekEvent is a seek in a stream's history.
type seekEvent struct {
	checkpoint.Event
	client.SeekResult
}

// Seek moves the offset. Unless forced, it refuses to skip or repeat a record, or to pass a gap.
// A forced seek with an expectation makes exactly that move, or is refused like one that is not forced.
func (s *Service) Seek(ctx context.Context, name string, seek Seek) (client.SeekResult, error) {
	var result client.SeekResult
	err := s.locker.TransactOn(ctx, name, func(ctx context.Context, tx *database.Tx, stream *catalog.Stream) error {
		// A gap stops everything else, but a seek is the way past one.
		log, err := s.verifyAll(ctx, stream, &tx.Checkpoint)
		gap, isGap := errors.AsType[*checkpoint.Gap](err)
		if err != nil && !isGap {
			return err
		}
		planner := seekPlanner{stream: stream, log: &log, cp: &tx.Checkpoint, gap: gap}
		result, err = planner.plan(ctx, seek)
		if err != nil {
			return err
		}
		result.Note = seek.Note
		if err := checkpoint.Move(ctx, &log, &tx.Checkpoint, queueSpans(result.Partitions)); err != nil {
			return err
		}
		return tx.AddEvent(seekEvent{Event: checkpoint.NewEvent("seek"), SeekResult: result})
	})
	if err != nil {
		return client.SeekResult{}, err
	}
	s.publisher.ClearFailure(ctx, name)
	s.log.Info("offset moved", "table", name, "skipped", result.Skipped, "repeated", result.Repeated)
	return result, nil
}

// A seekPlanner decides a seek against a locked checkpoint. It changes nothing.
type seekPlanner struct {
	stream *catalog.Stream
	log    *checkpoint.Log
	cp     *database.Checkpoint
	// gap is nil if the log matches the checkpoint.
	gap *checkpoint.Gap
}

// plan returns the move to make, or the reason to make none.
func (p *seekPlanner) plan(ctx context.Context, seek Seek) (client.SeekResult, error) {
	chosen, err := checkpoint.SelectPartitions(seek.Partitions, len(p.log.Partitions))
	if err != nil {
		return client.SeekResult{}, err
	}
	if p.topicReplaced() && len(chosen) < len(p.log.Partitions) {
		return client.SeekResult{}, fault.New(fault.InvalidParameter,
			"the topic was replaced, so the seek must cover every partition")
	}
	conditional := seek.Force && seek.Expect != nil
	if conditional && p.stillHolds(seek.Expect, chosen) {
		return p.measure(seek.Expect.Partitions), nil
	}

	spans, err := p.resolve(ctx, seek.To, chosen)
	if err != nil {
		return client.SeekResult{}, err
	}
	move := p.measure(spans)
	harmless := p.gap == nil && move.Skipped == 0 && move.Repeated == 0
	switch {
	case conditional:
		const opening = "the offsets have moved or another seek was made, so nothing was done, and this seek would now"
		return client.SeekResult{}, p.refusal(opening, move)
	case !seek.Force && !harmless:
		return client.SeekResult{}, p.refusal("this seek would", move)
	}
	return move, nil
}

func (p *seekPlanner) topicReplaced() bool { return p.cp.LogID != p.log.ID }

func (p *seekPlanner) gapCause() checkpoint.Cause {
	if p.gap == nil {
		return ""
	}
	return p.gap.Cause
}

// partialWrites counts the writes that have been applied of the record at each span's start.
func (p *seekPlanner) partialWrites(spans []client.Span) (writes int64) {
	for _, span := range spans {
		writes += int64(p.cp.Partitions[span.Partition].Partial.Writes)
	}
	return writes
}

// stillHolds reports whether the expected move can still be made, with the effects that it had when it was shown.
// The count of seeks tells a request that is sent twice from a new one, since a replay that has been applied
// leaves the offsets as they were before it. A batch can add to the partial writes without moving an offset.
func (p *seekPlanner) stillHolds(expect *client.Expectation, chosen []int) bool {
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
	return expect.Partial == p.partialWrites(expect.Partitions)
}

// resolve returns each partition's move to a position, which the log must hold.
func (p *seekPlanner) resolve(ctx context.Context, to checkpoint.Position, chosen []int) ([]client.Span, error) {
	offsets, err := p.log.ResolveAll(ctx, to, chosen, p.cp.Offset)
	if err != nil {
		return nil, err
	}
	getCheckpoint := func() (*database.Checkpoint, error) { return p.cp, nil }
	spans := make([]client.Span, len(chosen))
	for i, partition := range chosen {
		if err := p.log.CheckHeld(ctx, to, partition, offsets[i], getCheckpoint); err != nil {
			return nil, err
		}
		marks := p.log.Partitions[partition]
		if offsets[i] > marks.Stable {
			return nil, fault.New(fault.InvalidParameter,
				"offset %d is outside partition %d, which runs from %d to %d", offsets[i], partition, marks.Low, marks.Stable)
		}
		spans[i] = client.Span{Partition: partition, From: p.cp.Offset(partition), To: offsets[i]}
	}
	return spans, nil
}

// measure counts the records that some moves skip and repeat.
func (p *seekPlanner) measure(spans []client.Span) client.SeekResult {
	move := client.SeekResult{Partitions: spans}
	for _, span := range spans {
		marks := p.log.Partitions[span.Partition]
		from := span.From
		if p.topicReplaced() {
			from = marks.Low // Nothing of the new log has been applied.
		}
		move.Skipped += max(span.To-from, 0)
		if !p.topicReplaced() && p.cp.Partitions[span.Partition].Partial.Writes > 0 {
			from++ // A seek starts that record again, so its first part is repeated.
		}
		move.Repeated += max(min(from, marks.Stable)-span.To, 0)
	}
	if move.Repeated > 0 {
		move.CountsTwice = countsTwice(p.stream)
	}
	return move
}

// countsTwice lists the columns that a replay adds to again. Those of a shared stream are named TABLE.COLUMN.
func countsTwice(stream *catalog.Stream) []string {
	if own := stream.Own(); own != nil {
		return own.CountTwice()
	}
	names := []string{}
	for _, t := range stream.Router.Tables {
		for _, column := range t.CountTwice() {
			names = append(names, t.Name+"."+column)
		}
	}
	return names
}

// refusal returns the error that shows a move instead of making it. Its message goes on from
// the opening words, and its facts hold the expectation with which the caller can agree.
func (p *seekPlanner) refusal(opening string, move client.SeekResult) error {
	err := fault.New(fault.NeedsForce,
		`%s %s: send "force": true and this answer's "expect" to do it`, opening, p.describeEffects(move))
	err.Facts = client.Problem{
		Partitions:  move.Partitions,
		Skipped:     &move.Skipped,
		Repeated:    &move.Repeated,
		CountsTwice: append([]string{}, move.CountsTwice...), // A nil list would be left out.
		Expect: &client.Expectation{
			Seeks: p.cp.Seeks, Partitions: move.Partitions, Partial: p.partialWrites(move.Partitions), Gap: p.gapCause(),
		},
	}
	return err
}

// describeEffects completes the sentence "this seek would".
func (p *seekPlanner) describeEffects(move client.SeekResult) string {
	var effects []string
	if p.gap != nil {
		effects = append(effects, fmt.Sprintf("pass a gap in partition %d (%s)", p.gap.Partition, p.gap.Cause))
	}
	if move.Skipped > 0 {
		effects = append(effects, "skip "+plural.Count(move.Skipped, "record"))
	}
	if move.Repeated > 0 {
		effects = append(effects, "repeat "+plural.Count(move.Repeated, "record"))
	}
	if len(move.CountsTwice) > 0 {
		pronoun := "them"
		if move.Repeated == 1 {
			pronoun = "it"
		}
		effects = append(effects, fmt.Sprintf("count %s twice in %q", pronoun, move.CountsTwice))
	}
	if len(effects) == 0 {
		return "skip and repeat nothing"
	}
	return strings.Join(effects, " and ")
}

// queueSpans converts the spans of an answer to the queue's type.
func queueSpans(spans []client.Span) []queue.Span {
	converted := make([]queue.Span, len(spans))
	for i, span := range spans {
		converted[i] = queue.Span(span)
	}
	return converted
}
