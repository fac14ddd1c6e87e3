package kafka

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"strconv"
	"strings"
	"sync"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// defaultProperties are those that a properties file may change.
var defaultProperties = rdkafka.ConfigMap{
	"client.id":                "mergeq",
	"socket.nagle.disable":     true,
	"socket.keepalive.enable":  true,
	"socket.timeout.ms":        10_000,
	"reconnect.backoff.max.ms": 1000,
	"enable.metrics.push":      false,
	// A lone request leaves at once. Under load, waves make the batches.
	"linger.ms": 0,
	// Topics are stored uncompressed, so compression would only pay on a slow network.
	"compression.type": "none",
}

// clientProperties are fixed for every client.
var clientProperties = rdkafka.ConfigMap{
	// A topic that a broker made by itself would expire its records.
	"allow.auto.create.topics": false,
	"go.logs.channel.enable":   true,
	"log.queue":                true,
}

// clients makes librdkafka's clients, and passes their logs on without secrets.
type clients struct {
	properties rdkafka.ConfigMap
	group      string
	redactor   *strings.Replacer
	lines      chan rdkafka.LogEvent
	logging    sync.WaitGroup
}

func newClients(config Config) (*clients, error) {
	file, err := readProperties(config.PropertiesFile, config.Log)
	if err != nil {
		return nil, err
	}
	c := &clients{group: config.Group, redactor: newRedactor(file), lines: make(chan rdkafka.LogEvent, 64)}
	c.properties = merge(defaultProperties, file, clientProperties,
		rdkafka.ConfigMap{"bootstrap.servers": config.Brokers, "go.logs.channel": c.lines})
	c.logging.Go(func() {
		for line := range c.lines {
			config.Log.Log(context.Background(), level(line), "librdkafka",
				"client", line.Name, "tag", line.Tag, "message", c.redactor.Replace(line.Message))
		}
	})
	return c, nil
}

// newProducer returns a producer whose Events the caller must drain.
func (c *clients) newProducer(fixed rdkafka.ConfigMap) (*rdkafka.Producer, error) {
	// By default each of these channels has a million slots.
	properties := merge(c.properties, fixed, rdkafka.ConfigMap{"go.events.channel.size": 16, "go.produce.channel.size": 0})
	producer, err := rdkafka.NewProducer(&properties)
	return producer, c.redact(err)
}

func (c *clients) newConsumer(fixed rdkafka.ConfigMap) (*rdkafka.Consumer, error) {
	properties := merge(c.properties, consumerProperties, fixed, rdkafka.ConfigMap{"group.id": c.group})
	consumer, err := rdkafka.NewConsumer(&properties)
	return consumer, c.redact(err)
}

// batchSize returns the most bytes that a producer puts in a produce batch of several records.
func (c *clients) batchSize() int {
	const librdkafkaDefault = 1_000_000
	text, set := c.properties["batch.size"].(string)
	if !set {
		return librdkafkaDefault
	}
	size, err := strconv.ParseInt(text, 0, 0)
	if err != nil {
		return maxRecord
	}
	return min(int(size), maxRecord)
}

func (c *clients) redact(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(c.redactor.Replace(err.Error()))
}

// close must come after every client is closed.
func (c *clients) close() {
	close(c.lines)
	c.logging.Wait()
}

// level translates a syslog level. Nothing is an error yet, since librdkafka retries.
func level(line rdkafka.LogEvent) slog.Level {
	const warning = 4
	// All clients share one set of properties, and each remarks on those meant for the others.
	if line.Level > warning || line.Tag == "CONFWARN" {
		return slog.LevelDebug
	}
	// An ordinary consumer is meant to refuse a large record. If the large one does too, Read says so.
	if strings.Contains(line.Message, "increase receive.message.max.bytes") {
		return slog.LevelDebug
	}
	return slog.LevelWarn
}

// merge lets later layers win.
func merge(layers ...rdkafka.ConfigMap) rdkafka.ConfigMap {
	merged := rdkafka.ConfigMap{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	return merged
}
