package traffic

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"mergeq/test/chaos/audit"
	"mergeq/test/chaos/stack"
)

const (
	// largeRequest makes enough new rows for an update to use COPY.
	largeRequest = 3000
	retryPause   = 100 * time.Millisecond
)

// A client sends one request at a time: to its home server first, then to each in turn.
type client struct {
	*Traffic
	home   int
	random *rand.Rand
}

func (c *client) run(ctx context.Context) {
	for ctx.Err() == nil {
		count := c.requestSize()
		if c.pace.WaitN(ctx, count) != nil {
			return
		}
		table := c.tables[c.random.IntN(len(c.tables))]
		switch r := table.newRequest(int64(count)); {
		case c.oneIn(50):
			c.sendInvalid(ctx, table, r)
		case c.oneIn(4):
			// Without a key, nothing hides a record that is applied twice. Nor can it be retried.
			_ = c.attempt(ctx, c.home, table, r, "", r.Body())
		default:
			c.sendUntilAcknowledged(ctx, table, r)
		}
	}
}

func (c *client) oneIn(n int) bool { return c.random.IntN(n) == 0 }

func (c *client) requestSize() int {
	switch {
	case c.oneIn(100):
		return largeRequest
	case c.oneIn(4):
		return 1
	default:
		// Sizes follow the rate, so that a busy machine, where each request is slow, can still reach it.
		return 1 + c.random.IntN(1+min(int(c.pace.Limit())/10, largeRequest-1))
	}
}

func (c *client) sendUntilAcknowledged(ctx context.Context, table *table, r *audit.Request) {
	key, body := fmt.Sprint("request-", r.First), r.Body()
	for at := c.home; ctx.Err() == nil && c.attempt(ctx, at, table, r, key, body) != nil; {
		at++
	}
}

// sendInvalid spoils the last write, which must keep all the others out.
func (c *client) sendInvalid(ctx context.Context, table *table, r *audit.Request) {
	if c.attempt(ctx, c.home, table, r, "", append(r.Body(), `{"key":1,"sum":"many"}`...)) == nil {
		c.fail(fmt.Errorf("%s took the invalid request that starts with write %d", table.name, r.First))
	}
}

// attempt sends a request once, and records what that showed. After a failure it pauses.
func (c *client) attempt(ctx context.Context, at int, table *table, r *audit.Request, key string, body []byte) error {
	s, started := c.servers[at%len(c.servers)], time.Now()
	// Some clients give up while the server is still trying, and some wait for its answer.
	limited, cancel := context.WithTimeout(ctx, time.Duration(2+c.random.IntN(14))*time.Second)
	defer cancel()
	receipt, err := s.Write(limited, table.name, key, body)
	r.Outcome, r.Answered = max(r.Outcome, c.classify(err)), time.Now()
	if err != nil {
		return errors.Join(err, stack.Sleep(ctx, retryPause))
	}
	table.acknowledge(receipt)
	c.Acknowledged.Add(r.Count)
	s.wrote.Store(&started)
	return nil
}

func (c *client) classify(err error) audit.Outcome {
	problem, answered := errors.AsType[*stack.Problem](err)
	switch {
	case err == nil:
		return audit.Acknowledged
	case !answered:
		return audit.Unknown
	case problem.Refusal():
		if problem.Code == "disk_full" {
			c.DiskFull.Add(1)
		}
		return audit.Refused
	case problem.Status != http.StatusServiceUnavailable || problem.Queued != "unknown":
		c.fail(fmt.Errorf("an answer does not say whether the write was queued: %w", problem))
	}
	return audit.Unknown
}
