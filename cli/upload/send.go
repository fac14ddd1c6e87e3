package upload

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"mergeq/client"
)

// requestTimeout is longer than the server lets a body take.
const requestTimeout = 2 * time.Minute

// byteOffset is a place in a request, which means nothing in the file.
var byteOffset = regexp.MustCompile(` after offset \d+`)

// send queues a batch, or all of it that stands before a bad write, so that the result does not
// depend on where the input was cut.
func (u *upload) send(ctx context.Context, b batch) error {
	if b.isEmpty() {
		return nil
	}
	err := u.deliver(ctx, b)
	problem, refused := errors.AsType[*client.Problem](err)
	switch {
	case refused && problem.Index != nil:
		return u.sendUpTo(ctx, b, problem)
	case refused && problem.Status == http.StatusRequestEntityTooLarge && u.maySplit():
		u.mark = Mark{Queued: u.mark.Queued} // A try that went unanswered on the same path was too large as well.
		return u.sendHalves(ctx, b, problem)
	}
	return err
}

// maySplit reports whether a batch that is too large can go in parts, under new keys, and count
// nothing twice. It cannot if an earlier try may have met a higher limit.
func (u *upload) maySplit() bool {
	if u.mark.InDoubt == 0 {
		return true
	}
	return u.mark != u.Resume && u.mark.Key != u.reachedQueue
}

func (u *upload) sendUpTo(ctx context.Context, b batch, problem *client.Problem) error {
	good, bad, _ := b.split(*problem.Index)
	// After an unanswered try, only the whole batch is safe to send again.
	if u.mark.InDoubt == 0 {
		if err := u.send(ctx, good); err != nil {
			return err
		}
	}
	return u.input.blame(bad, byteOffset.ReplaceAllString(cmp.Or(problem.Reason, problem.Detail), ""))
}

// sendHalves gets past a proxy or a Kafka topic with a lower limit than the server's.
func (u *upload) sendHalves(ctx context.Context, b batch, tooLarge error) error {
	first, second, count := b.split(b.count() / 2)
	if count == 0 {
		return u.input.blame(b, tooLarge.Error())
	}
	if err := u.send(ctx, first); err != nil {
		return err
	}
	return u.send(ctx, second)
}

// deliver sends a batch under one idempotency key until it is answered, and moves the mark.
func (u *upload) deliver(ctx context.Context, b batch) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	request := client.To(http.MethodPost, u.definition.Name, "/writes").Where(u.query()).With(b.text)
	request.IdempotencyKey = cmp.Or(u.mark.Key, rand.Text())
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 100*time.Millisecond, 5*time.Second
	accepted, err := backoff.Retry(ctx, func() (int, error) {
		accepted, err := u.post(ctx, request)
		if mayBeKept(err) {
			u.mark.InDoubt, u.mark.Key = max(b.count(), 1), request.IdempotencyKey
		}
		if problem, ok := errors.AsType[*client.Problem](err); ok && problem.Queued == "unknown" {
			u.reachedQueue = request.IdempotencyKey
		}
		if err != nil && !mayPass(err) {
			err = backoff.Permanent(err)
		}
		return accepted, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(max(u.RetryFor, 1)), backoff.WithNotify(u.notifyOnce()))
	if err == nil {
		u.mark = Mark{Queued: u.mark.Queued + accepted}
	}
	return err
}

// post outlasts an interrupt, since the answer is what tells whether the writes are queued.
func (u *upload) post(ctx context.Context, request client.Request) (int, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	var receipt Receipt
	_, err := u.client.Call(ctx, request, &receipt)
	if err == nil && u.Accepted != nil {
		u.Accepted(receipt)
	}
	return receipt.Accepted, err
}

func (u *upload) query() url.Values {
	query := url.Values{}
	if u.Wait {
		query.Set("wait", "true")
	}
	if !u.input.respelled {
		query.Set("date_order", string(u.DateOrder))
		query.Set("decimal", string(u.Decimal))
	}
	return query
}

func (u *upload) notifyOnce() backoff.Notify {
	var once sync.Once
	return func(err error, _ time.Duration) { once.Do(func() { u.Retrying(err) }) }
}

func mayBeKept(err error) bool {
	if problem, ok := errors.AsType[*client.Problem](err); ok {
		return problem.Status >= http.StatusInternalServerError && problem.Queued != "no"
	}
	lost, _ := errors.AsType[*client.NoAnswer](err)
	return err != nil && (lost == nil || !lost.Unsent())
}

func mayPass(err error) bool {
	if problem, ok := errors.AsType[*client.Problem](err); ok {
		return problem.Passing()
	}
	_, lost := errors.AsType[*client.NoAnswer](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return lost && !untrusted
}
