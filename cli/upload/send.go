package upload

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"net/http"
	"regexp"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"mergeq/client"
)

// requestTimeout is longer than the server lets a body take.
const requestTimeout = 2 * time.Minute

// byteOffset matches where the server names a place in a request, which means nothing in the file.
var byteOffset = regexp.MustCompile(` after offset \d+`)

// send queues a batch, or all of it that stands before a bad write, so that the result does not
// depend on where the input was cut.
func (u *upload) send(ctx context.Context, b batch) error {
	if b.isEmpty() {
		return nil
	}
	err := u.postWithRetries(ctx, b)
	problem, refused := errors.AsType[*client.Problem](err)
	if !refused {
		return err
	}
	if problem.Index != nil {
		return u.sendUpToBadWrite(ctx, b, problem)
	}
	if problem.Status == http.StatusRequestEntityTooLarge && u.maySplit() {
		u.mark = Mark{Queued: u.mark.Queued} // Nothing is in doubt: a try that went unanswered was too large as well.
		return u.sendHalves(ctx, b, problem)
	}
	return err
}

// sendUpToBadWrite queues the writes before the one that the server refused, and returns the error for that one.
func (u *upload) sendUpToBadWrite(ctx context.Context, b batch, problem *client.Problem) error {
	good, _, bad := b.split(*cmp.Or(problem.Envelope, problem.Index))
	// After an unanswered try, only the whole batch is safe to send again.
	if u.mark.InDoubt == 0 {
		if err := u.send(ctx, good); err != nil {
			return err
		}
	}
	reason := cmp.Or(problem.Reason, problem.Detail)
	return u.input.badWrite(bad, byteOffset.ReplaceAllString(reason, ""))
}

// maySplit reports whether a batch that is too large can go in parts, under new keys, and count
// nothing twice. It cannot if an earlier try may have met a higher limit, and so be queued.
func (u *upload) maySplit() bool {
	if u.mark.InDoubt == 0 {
		return true
	}
	triedByEarlierRun := u.mark == u.options.Resume
	passedTheLimits := u.mark.Key == u.keyThatReachedQueue
	return !triedByEarlierRun && !passedTheLimits
}

// sendHalves gets past a proxy or a Kafka topic with a lower limit than the server's.
func (u *upload) sendHalves(ctx context.Context, b batch, tooLarge error) error {
	first, count, second := b.split(b.count() / 2)
	if count == 0 {
		return u.input.badWrite(b, tooLarge.Error()) // One write alone is too large.
	}
	if err := u.send(ctx, first); err != nil {
		return err
	}
	return u.send(ctx, second)
}

// postWithRetries sends a batch under one idempotency key until the server takes or refuses it, or RetryFor has passed.
// It keeps the mark true: past the batch after a success, and with the batch in doubt once a try may have been queued.
func (u *upload) postWithRetries(ctx context.Context, b batch) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	key := u.mark.Key // A batch that is in doubt already must keep its key.
	if key == "" {
		key = rand.Text()
	}
	try := func() (client.Receipt, error) {
		receipt, err := u.post(ctx, b, key)
		if err == nil {
			return receipt, nil
		}
		u.noteFailure(b, key, err)
		if !isRetryable(err) {
			err = backoff.Permanent(err)
		}
		return client.Receipt{}, err
	}
	receipt, err := backoff.Retry(ctx, try, u.retryOptions()...)
	if err != nil {
		return err
	}

	objects := int(receipt.Accepted)
	if u.hasEnvelope {
		objects = b.count()
	}
	u.mark = Mark{Queued: u.mark.Queued + objects}
	if u.options.OnReceipt != nil {
		u.options.OnReceipt(receipt)
	}
	return nil
}

// retryOptions returns those for one batch.
func (u *upload) retryOptions() []backoff.RetryOption {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = 100 * time.Millisecond
	pauses.MaxInterval = 5 * time.Second
	var once sync.Once
	notify := func(err error, _ time.Duration) {
		once.Do(func() { u.options.OnRetry(err) })
	}
	return []backoff.RetryOption{
		backoff.WithBackOff(pauses),
		backoff.WithMaxElapsedTime(max(u.options.RetryFor, time.Nanosecond)), // The library takes 0 for no limit.
		backoff.WithNotify(notify),
	}
}

// post makes one request. It outlasts an interrupt, since the answer is what tells whether the writes are queued.
func (u *upload) post(ctx context.Context, b batch, key string) (client.Receipt, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	options := client.WriteOptions{IdempotencyKey: key, Wait: u.options.Wait}
	if !u.input.fromCSV {
		options.DateOrder = string(u.options.DateOrder)
		options.Decimal = string(u.options.Decimal)
	}
	answer, err := u.client.Write(ctx, u.name, b.text, options)
	if err != nil {
		return client.Receipt{}, err
	}
	return answer.Value, nil
}

// noteFailure records what a try that failed may have left in the queue.
func (u *upload) noteFailure(b batch, key string, err error) {
	if mayBeQueued(err) {
		u.mark.InDoubt = max(b.count(), 1) // A batch that begins with invalid JSON counts none, but is in doubt all the same.
		u.mark.Key = key
	}
	if problem, ok := errors.AsType[*client.Problem](err); ok && problem.Queued == client.ProblemQueuedUnknown {
		u.keyThatReachedQueue = key
	}
}

// mayBeQueued reports whether a request's writes could be in the queue although it failed.
func mayBeQueued(err error) bool {
	if problem, ok := errors.AsType[*client.Problem](err); ok {
		return problem.Status >= http.StatusInternalServerError && problem.Queued != client.ProblemQueuedNo
	}
	if noAnswer, ok := errors.AsType[*client.NoAnswer](err); ok {
		return !noAnswer.Unsent()
	}
	return true
}

// isRetryable reports whether a request that failed may work if it is sent again.
func isRetryable(err error) bool {
	if problem, ok := errors.AsType[*client.Problem](err); ok {
		return problem.Retryable()
	}
	_, unanswered := errors.AsType[*client.NoAnswer](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return unanswered && !untrusted
}
