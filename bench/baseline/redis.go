package baseline

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"mergeq/test/harness"
)

const countersKey = "views"

// Counters add up each page's views in a Redis hash. They keep no other column, so that a write is one command.
type Counters struct {
	client   *redis.Client
	commands redis.Cmdable
}

// OpenCounters makes the server sync its log before each answer. Callers each get a connection,
// or if pipelined, go-redis gathers their commands into pipelines.
func OpenCounters(ctx context.Context, address string, callers int, pipelined bool) (*Counters, error) {
	client := redis.NewClient(&redis.Options{Addr: address, PoolSize: callers})
	c := &Counters{client: client, commands: client}
	err := c.syncEveryWrite(ctx)
	if err == nil && pipelined {
		c.commands, err = client.AutoPipeline()
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Counters) syncEveryWrite(ctx context.Context) error {
	if err := c.client.Do(ctx, "config", "set", "appendfsync", "always", "appendonly", "yes").Err(); err != nil {
		return err
	}
	// Writes are not durable until the log's first file is complete.
	return harness.Until(ctx, "Redis's log", func() bool {
		info := c.client.Info(ctx, "persistence").Val()
		return strings.Contains(info, "aof_rewrite_in_progress:0") && strings.Contains(info, "aof_rewrite_scheduled:0")
	})
}

// Add returns once the write's views are durable.
func (c *Counters) Add(ctx context.Context, write *Write) error {
	return c.commands.HIncrBy(ctx, countersKey, write.Page, write.Views).Err()
}

// Verify fails unless the counters are exactly the sums of the writes.
func (c *Counters) Verify(ctx context.Context, writes []Write) error {
	sums := map[string]int64{}
	for _, write := range writes {
		sums[write.Page] += write.Views
	}
	stored, err := c.client.HGetAll(ctx, countersKey).Result()
	if err != nil {
		return err
	}
	if !maps.EqualFunc(sums, stored, func(sum int64, text string) bool { return strconv.FormatInt(sum, 10) == text }) {
		return errors.New("the counters in Redis are not the sums of the writes")
	}
	return nil
}

// Close closes the connections.
func (c *Counters) Close() error { return c.client.Close() }
