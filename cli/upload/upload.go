// Package upload queues the writes of files and pipes of any size: in order, once, and in constant memory.
//
// Each input passes through four stages. A decoder turns it into JSON writes (input.go). A readAhead gathers those
// into chunks (readahead.go), and a batcher cuts the chunks between writes (batch.go), each in a goroutine of its own.
// The caller's goroutine sends one batch at a time, which package client retries under one idempotency key (send.go).
//
// The Mark (mark.go) is true at every moment: the writes before it are queued, those of at most one request are in
// doubt, and none after them is queued. So a later upload can resume at it, and neither lose nor repeat a write.
package upload

import (
	"context"
	"fmt"
	"time"

	"mergeq/client"
	"mergeq/input/fields"
	"mergeq/input/sheet"
	"mergeq/input/spelling"
)

// Options say how to read and send.
type Options struct {
	sheet.Options
	Format  Format
	Charset spelling.Charset
	// Resume is where an earlier upload of the same inputs stopped.
	Resume Mark
	// RetryFor is how long a request is tried again before the upload stops.
	RetryFor time.Duration
	// OnRetry is called with the error when a request is first tried again.
	OnRetry func(error)
	// Wait asks the server to apply each request before it answers.
	Wait bool
	// OnReceipt, if set, is called with the answer to each request that the server took.
	OnReceipt func(client.Receipt)
}

// A BadWrite is the place where an input cannot be read, or is refused.
type BadWrite struct {
	Input  string
	Line   int
	Reason string
}

func (e *BadWrite) Error() string { return fmt.Sprintf("%s, line %d: %s", e.Input, e.Line, e.Reason) }

// An upload is one call of Run. It belongs to the caller's goroutine.
type upload struct {
	options Options
	client  *client.Client
	// name is that of the table or stream, and fields are those that it reads.
	name   string
	fields fields.Set
	// hasEnvelope is set if one object of the input may hold many writes. It is never cut, and a Mark counts it as one.
	hasEnvelope bool
	// input is the one that is being sent.
	input *decoder

	mark Mark

	// toSkip counts the writes that an earlier upload queued, and that this one has yet to read past.
	toSkip int
	// inDoubt gathers the writes that the earlier upload left in doubt, and inDoubtCount is how many it has so far.
	inDoubt      batch
	inDoubtCount int
}

// Run queues the writes of some inputs for a table or a stream. It sends one request at a time, which keeps their order.
// It returns how far it came, also after an error.
func Run(ctx context.Context, c *client.Client, name string, inputs []Input, options Options) (Mark, error) {
	u := &upload{name: name, options: options, client: c, mark: options.Resume, toSkip: options.Resume.Queued}
	if err := u.loadDefinition(ctx); err != nil {
		return u.mark, err
	}
	for _, input := range inputs {
		if err := u.sendInput(ctx, input); err != nil {
			return u.mark, err
		}
	}
	if u.isResuming() {
		return u.mark, fmt.Errorf("the input has too few writes to resume at %s: give the same input as before", options.Resume)
	}
	return u.mark, nil
}

func (u *upload) sendInput(ctx context.Context, input Input) error {
	raw, err := input.Open()
	if err != nil {
		return err
	}
	defer raw.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // This ends the goroutines that read ahead.

	u.input = &decoder{raw: raw, name: input.Name, fields: u.fields, options: u.options}
	for result := range readBatches(ctx, u.input) {
		rest, err := u.skipToResumeMark(ctx, result.batch)
		if err != nil {
			return err
		}
		if err := u.send(ctx, rest); err != nil {
			return err
		}
		if result.last {
			return result.err
		}
	}
	return ctx.Err()
}

// isResuming reports whether the upload has yet to reach the place where an earlier one stopped. It holds only between batches.
func (u *upload) isResuming() bool { return u.toSkip > 0 || u.mark.InDoubt > 0 }

// skipToResumeMark returns the part of a batch that no earlier upload has sent.
// It drops the writes that were queued, and sends those again that were left in doubt.
func (u *upload) skipToResumeMark(ctx context.Context, b batch) (batch, error) {
	if u.toSkip > 0 {
		_, skipped, rest := b.split(u.toSkip)
		u.toSkip -= skipped
		b = rest
	}
	if u.toSkip == 0 && u.mark.InDoubt > 0 {
		rest, err := u.resendInDoubt(ctx, b)
		if err != nil {
			return batch{}, err
		}
		b = rest
	}
	// If writes are still missing and yet text is left, then splitting stopped at something that is not a write.
	if u.isResuming() && !b.isEmpty() {
		return batch{}, u.input.badWrite(b, "not valid JSON, and before the place to resume at: give the same input as before")
	}
	return b, nil
}

// resendInDoubt takes the writes that are in doubt from a batch, and returns the rest. This upload may cut the input at
// other places, so they can span batches. Once it has them all, it sends them as the very same request as before.
func (u *upload) resendInDoubt(ctx context.Context, b batch) (batch, error) {
	head, count, rest := b.split(u.mark.InDoubt - u.inDoubtCount)
	if u.inDoubtCount == 0 {
		u.inDoubt = batch{line: head.line}
	}
	u.inDoubt.text = append(u.inDoubt.text, head.text...)
	u.inDoubtCount += count
	if u.inDoubtCount < u.mark.InDoubt {
		return rest, nil
	}
	if err := u.send(ctx, u.inDoubt); err != nil {
		return batch{}, err
	}
	return rest, nil
}
