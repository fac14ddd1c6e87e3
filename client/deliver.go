package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	// requestTimeout is longer than the server lets a body take.
	requestTimeout = 2 * time.Minute

	firstBackoff  = 100 * time.Millisecond
	maxBackoff    = 5 * time.Second
	maxRetryAfter = time.Minute
)

var errNoReceipt = errors.New("what came back is not mergeq's receipt, so a proxy may have answered")

// A Delivery is what is known of one batch of writes over all its tries. It is not safe for concurrent use.
type Delivery struct {
	key     string
	inDoubt bool
	// mayHaveFitted is set if a try may have passed every limit on its size, whatever a later one is told.
	mayHaveFitted bool
	// began is the time of the first try, by the wall clock: the server forgets keys also while this machine sleeps.
	began   time.Time
	retries int
}

// NewDelivery returns the delivery of a batch that was never sent, with a random idempotency key.
func NewDelivery() *Delivery { return &Delivery{key: rand.Text()} }

// ResumeDelivery returns the delivery of a batch that an earlier process left in doubt under a key.
func ResumeDelivery(key string) *Delivery {
	return &Delivery{key: key, inDoubt: true, mayHaveFitted: true}
}

// Key returns the idempotency key of all the batch's tries.
func (d *Delivery) Key() string { return d.key }

// InDoubt reports whether a try that failed may have been queued all the same.
// Then the writes are safe to send again only under the same key.
func (d *Delivery) InDoubt() bool { return d.inDoubt }

// ShouldSplit reports whether an error of Deliver means that the batch is too large for a proxy or a topic,
// and that it can go in parts, as new deliveries, without counting anything twice.
func (d *Delivery) ShouldSplit(err error) bool {
	problem, ok := errors.AsType[*Problem](err)
	return ok && problem.Status == http.StatusRequestEntityTooLarge && !d.mayHaveFitted
}

// DeliverOptions say how to send a batch, and for how long.
type DeliverOptions struct {
	// WriteOptions are those of each try, except that the idempotency key is the Delivery's.
	WriteOptions
	// RetryFor is how long after the first try another may begin. Zero means one try.
	// It must be shorter than the table's dedup_window, past which a repeat could count twice.
	RetryFor time.Duration
	// OnRetry, if set, is called with the error when the batch is first tried again.
	OnRetry func(error)
	// FinishTry lets a request outlast the context, since its answer tells whether the writes are queued.
	FinishTry bool
}

// Deliver sends a batch of writes, as Write takes them, until the server queues or refuses it, RetryFor has
// passed, or ctx ends. After an error, d tells whether the batch may be queued. Most programs want a [Writer].
//
// A lost answer, 408, 429 and 5xx are retried, with exponential backoff and never sooner than Retry-After.
func (c *Client) Deliver(ctx context.Context, table string, writes []byte, d *Delivery, options DeliverOptions) (Receipt, error) {
	if ctx.Err() != nil {
		return Receipt{}, context.Cause(ctx)
	}
	if d.began.IsZero() {
		d.began = time.Now().Round(0)
	}
	options.IdempotencyKey = d.key
	for {
		receipt, err := c.try(ctx, table, writes, options)
		if err == nil {
			return receipt, nil
		}
		d.noteFailure(err)
		if !isRetryable(err) {
			return Receipt{}, err
		}
		if err := d.awaitRetry(ctx, err, options); err != nil {
			return Receipt{}, err
		}
	}
}

// try makes one request, and takes nothing but a receipt for a success.
func (c *Client) try(ctx context.Context, table string, writes []byte, options DeliverOptions) (Receipt, error) {
	if options.FinishTry {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	r := writeRequest(table, writes, options.WriteOptions)
	r.noReplay = true
	text, err := c.read(ctx, r)
	if err != nil {
		return Receipt{}, err
	}
	receipt := Receipt{Accepted: -1} // An answer that lacks the field leaves it negative.
	err = json.Unmarshal(text, &receipt, jsontext.AllowDuplicateNames(true))
	if err != nil || receipt.Accepted < 0 || receipt.Offsets == nil {
		return Receipt{}, &NoAnswer{Server: c.String(), Err: errNoReceipt}
	}
	return receipt, nil
}

// noteFailure records what a try that failed may have left in the queue.
func (d *Delivery) noteFailure(err error) {
	if lost, ok := errors.AsType[*NoAnswer](err); ok && !lost.Unsent() {
		d.inDoubt = true
	}
	problem, ok := errors.AsType[*Problem](err)
	if !ok {
		return
	}
	if problem.Status >= http.StatusInternalServerError && problem.Queued != ProblemQueuedNo {
		d.inDoubt = true
	}
	if problem.Queued == ProblemQueuedUnknown {
		d.mayHaveFitted = true
	}
	if d.ShouldSplit(err) {
		d.inDoubt = false // A try that went unanswered was too large as well.
	}
}

// isRetryable reports whether a request that failed may work if it is sent again.
func isRetryable(err error) bool {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem.Retryable()
	}
	lost, ok := errors.AsType[*NoAnswer](err)
	return ok && !lost.untrusted()
}

// awaitRetry waits until the try after a failure is due. If there is to be none, it returns the error to end with.
func (d *Delivery) awaitRetry(ctx context.Context, failure error, options DeliverOptions) error {
	pause := max(backoff(d.retries), min(retryAfterOf(failure), maxRetryAfter))
	if time.Since(d.began)+pause > options.RetryFor {
		return failure
	}
	if d.retries == 0 && options.OnRetry != nil && ctx.Err() == nil {
		options.OnRetry(failure)
	}
	d.retries++
	select {
	case <-time.After(pause):
	case <-ctx.Done():
		return fmt.Errorf("%w (the last try: %s)", context.Cause(ctx), failure.Error())
	}
	if time.Since(d.began) > options.RetryFor {
		return failure // The process was suspended during the pause.
	}
	return nil
}

// backoff returns the pause after some retries. Half of it is random, so that clients do not return all at once.
func backoff(retries int) time.Duration {
	longest := min(firstBackoff<<min(retries, 16), maxBackoff)
	return longest - mathrand.N(longest/2)
}
