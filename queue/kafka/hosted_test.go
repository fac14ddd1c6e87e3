package kafka

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
	"mergeq/test/harness"
	"mergeq/test/testenv"
)

// TestBrokerWithPolicy shares one broker among its cases, since that takes seconds to start.
func TestBrokerWithPolicy(t *testing.T) {
	c := connect(t, testenv.PrivateKafka(t, harness.KafkaOptions{HostedPolicy: true}).Addrs())

	t.Run("a refused setting takes no other with it", func(t *testing.T) {
		q := c.open(t)
		topic := c.ensure(t, q)
		c.assertSettings(t, topic, map[string]string{
			"retention.ms":           "-1",
			"flush.messages":         "1",
			"message.timestamp.type": "LogAppendTime",
			"max.message.bytes":      "8388608",
			"segment.bytes":          "1073741824",
			"compression.type":       "producer",
		})
		fill(t, q, topic, strings.Repeat("a", 8<<20-200))
		requireTooLarge(t, q.Append(t.Context(), topic, sized(8<<20)))
	})

	t.Run("refusals are logged once, and later checks still correct the rest", func(t *testing.T) {
		log := &warningCounter{Handler: slog.NewTextHandler(t.Output(), nil)}
		q := open(t, Config{Brokers: c.brokers, Log: slog.New(log)})
		topic := c.ensure(t, q)
		const refusals = 4 // The compression, the segment size, and two record limits.
		require.EqualValues(t, refusals, log.warnings.Load())

		c.set(t, topic, "message.timestamp.type", "CreateTime")
		require.NoError(t, q.Ensure(t.Context(), topic, 1))
		c.assertSettings(t, topic, map[string]string{"message.timestamp.type": "LogAppendTime"})
		assert.EqualValues(t, refusals, log.warnings.Load())
	})

	t.Run("a required setting may be forbidden if its default will do", func(t *testing.T) {
		topic := testenv.Name() + ".unclean.leader.election.enable"
		require.NoError(t, c.open(t).Ensure(t.Context(), topic, 1))
		c.assertSettings(t, topic, map[string]string{"retention.ms": "-1", "unclean.leader.election.enable": "false"})
	})

	t.Run("a topic that must expire is not made", func(t *testing.T) {
		q, topic := c.open(t), testenv.Name()+".retention.ms"
		err := q.Ensure(t.Context(), topic, 1)
		require.ErrorIs(t, err, queue.ErrUnsafe)
		assert.ErrorContains(t, err, "retention.ms=-1")
		assert.ErrorIs(t, q.Append(t.Context(), topic, one("a")), queue.ErrNoTopic)
	})

	t.Run("a refused retention is unsafe even if it is not reported", func(t *testing.T) {
		q := open(t, Config{Brokers: c.slow(t, 0, "retention.ms").address})
		assert.ErrorIs(t, q.Ensure(t.Context(), testenv.Name()+".retention.ms", 1), queue.ErrUnsafe)
	})
}

func TestUnreportedSettingDoesNotApply(t *testing.T) {
	c := shared(t)
	topic := c.name(t)
	hidden := map[string]string{"unclean.leader.election.enable": "true", "segment.bytes": "2000000"}
	c.create(t, topic, 1, hidden)
	proxy := c.slow(t, 0, "unclean.leader.election.enable", "segment.bytes")
	q := open(t, Config{Brokers: proxy.address})

	require.NoError(t, q.Ensure(t.Context(), topic, 1))
	c.assertSettings(t, topic, hidden)
	c.assertSettings(t, topic, map[string]string{"retention.ms": "-1", "message.timestamp.type": "LogAppendTime"})
}

// A warningCounter counts the warnings that are not librdkafka's.
type warningCounter struct {
	slog.Handler
	warnings atomic.Int64
}

func (c *warningCounter) Handle(ctx context.Context, line slog.Record) error {
	if line.Level == slog.LevelWarn && line.Message != "librdkafka" {
		c.warnings.Add(1)
	}
	return c.Handler.Handle(ctx, line)
}
