package client

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
)

// A sending is the work of getting one batch of a Writer queued. It belongs to the Writer's sender.
// Its methods name writes by their indexes in the batch.
type sending struct {
	writer *Writer
	batch  *batch
	// failed has the writes that are not known to be queued. All others are.
	failed []failure
	// requestFailed is set if any request failed, though a later one may have worked.
	requestFailed bool
}

// A failure is some writes of a batch that failed for one cause.
type failure struct {
	indexes []int
	cause   error
	// unknown is set if the writes may be queued all the same.
	unknown bool
	// abandoned is set if Close ran out of time for them.
	abandoned bool
}

func (s *sending) sendAll(ctx context.Context) {
	indexes := make([]int, len(s.batch.writes))
	for i := range indexes {
		indexes[i] = i
	}
	s.send(ctx, indexes)
}

// send gets some writes queued, or adds them to failed.
func (s *sending) send(ctx context.Context, indexes []int) {
	body := s.body(indexes)
	if len(body) > s.writer.buffer.batchBytes && len(indexes) > 1 {
		s.sendHalves(ctx, indexes) // The batch was made before a lower limit was known.
		return
	}
	// What is left after bad writes keeps the key. If an earlier try was queued after all, it then counts once.
	delivery := NewDelivery()
	for {
		err := s.deliver(ctx, body, delivery)
		if err == nil {
			return
		}
		if delivery.ShouldSplit(err) && len(indexes) > 1 {
			s.writer.buffer.limitBatches(len(body) / 2)
			s.sendHalves(ctx, indexes)
			return
		}
		rest := s.failBadWrites(indexes, err)
		if len(rest) == len(indexes) {
			abandoned := ctx.Err() != nil && errors.Is(err, context.Cause(ctx))
			s.failed = append(s.failed, failure{indexes: indexes, cause: err, unknown: delivery.InDoubt(), abandoned: abandoned})
			return
		}
		if len(rest) == 0 {
			return
		}
		indexes = rest
		body = s.body(rest)
	}
}

func (s *sending) sendHalves(ctx context.Context, indexes []int) {
	half := len(indexes) / 2
	s.send(ctx, indexes[:half])
	s.send(ctx, indexes[half:])
}

// body returns some writes as NDJSON.
func (s *sending) body(indexes []int) []byte {
	if len(indexes) == len(s.batch.writes) {
		return s.batch.text
	}
	var body []byte
	for _, index := range indexes {
		body = append(body, s.batch.line(index)...)
	}
	return body
}

func (s *sending) deliver(ctx context.Context, body []byte, delivery *Delivery) error {
	w := s.writer
	_, err := w.client.Deliver(ctx, w.table, body, delivery, DeliverOptions{
		WriteOptions: WriteOptions{AllErrors: true},
		RetryFor:     w.options.RetryFor,
		OnRetry: func(err error) {
			slog.Warn("mergeq: retrying a batch of writes", "table", w.table, "for", w.options.RetryFor, "error", err)
		},
	})
	if err != nil || delivery.retries > 0 {
		s.requestFailed = true
	}
	return err
}

// failBadWrites adds the writes that a request's error names to failed, and returns the request's other writes.
func (s *sending) failBadWrites(indexes []int, err error) (rest []int) {
	refusals := refusalsIn(err)
	for position, index := range indexes {
		if refusal, bad := refusals[position]; bad {
			s.failed = append(s.failed, failure{indexes: []int{index}, cause: refusal})
		} else {
			rest = append(rest, index)
		}
	}
	return rest
}

// refusalsIn returns a Problem of its own for each write that an error names, by the write's position in the request.
func refusalsIn(err error) map[int]*Problem {
	problem, ok := errors.AsType[*Problem](err)
	if !ok || (problem.Status != http.StatusUnprocessableEntity && problem.Status != http.StatusBadRequest) {
		return nil
	}
	refusals := make(map[int]*Problem)
	refuse := func(position int, column, reason string) {
		refusals[position] = &Problem{
			Type: problem.Type, Title: problem.Title, Status: problem.Status, Code: problem.Code,
			Column: column, Reason: reason, Detail: reason,
		}
	}
	for _, invalid := range problem.Invalid {
		refuse(invalid.Index, invalid.Column, invalid.Reason)
	}
	if position := cmp.Or(problem.Envelope, problem.Index); position != nil && len(refusals) == 0 {
		refuse(*position, problem.Column, cmp.Or(problem.Reason, problem.Detail))
	}
	return refusals
}
