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
	// A new client closes its bootstrap connection after the first answer, so other requests need a new connection.
	// librdkafka spaces such connections by half of this, and by at least 11 ms. Its default would cost 50 ms.
	"reconnect.backoff.ms": 20,
	// A lone request leaves at once. Under load, a topicWriter groups the requests.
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

// A clientFactory makes librdkafka's clients, and passes their logs on without secrets.
type clientFactory struct {
	// properties are what every client starts from: the defaults, the file's, and clientProperties.
	properties rdkafka.ConfigMap
	group      string
	redactor   *strings.Replacer
	// lines takes the log lines of all the clients. logging waits for the goroutine that drains it.
	lines   chan rdkafka.LogEvent
	logging sync.WaitGroup
}

func newClientFactory(config Config) (*clientFactory, error) {
	file, err := readProperties(config.PropertiesFile, config.Log)
	if err != nil {
		return nil, err
	}
	c := &clientFactory{group: config.Group, redactor: newRedactor(file), lines: make(chan rdkafka.LogEvent, 64)}
	c.properties = mergeProperties(defaultProperties, file, clientProperties,
		rdkafka.ConfigMap{"bootstrap.servers": config.Brokers, "go.logs.channel": c.lines})
	c.logging.Go(func() {
		for line := range c.lines {
			config.Log.Log(context.Background(), logLevel(line), "librdkafka",
				"client", line.Name, "tag", line.Tag, "message", c.redactor.Replace(line.Message))
		}
	})
	return c, nil
}

// newProducer returns a producer whose Events the caller must drain.
func (c *clientFactory) newProducer(fixed rdkafka.ConfigMap) (*rdkafka.Producer, error) {
	// By default each of these channels has a million slots.
	channelSizes := rdkafka.ConfigMap{"go.events.channel.size": 16, "go.produce.channel.size": 0}
	properties := mergeProperties(c.properties, fixed, channelSizes)
	producer, err := rdkafka.NewProducer(&properties)
	return producer, c.redact(err)
}

func (c *clientFactory) newConsumer(fixed rdkafka.ConfigMap) (*rdkafka.Consumer, error) {
	properties := mergeProperties(c.properties, consumerProperties, fixed, rdkafka.ConfigMap{"group.id": c.group})
	consumer, err := rdkafka.NewConsumer(&properties)
	return consumer, c.redact(err)
}

// batchSize returns the most bytes that a producer puts in a record batch of several records.
func (c *clientFactory) batchSize() int {
	const librdkafkaDefault = 1_000_000
	text, set := c.properties["batch.size"].(string)
	if !set {
		return librdkafkaDefault
	}
	size, err := strconv.ParseInt(text, 0, 0)
	if err != nil {
		return maxRecord // Too large a guess is safe: it only makes more topics use small record batches.
	}
	return min(int(size), maxRecord)
}

// redact returns an error with the text of err, less any secret from the properties file.
func (c *clientFactory) redact(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(c.redactor.Replace(err.Error()))
}

// close must come after every client is closed.
func (c *clientFactory) close() {
	close(c.lines)
	c.logging.Wait()
}

// logLevel translates a syslog level. Nothing is an error yet, since librdkafka retries.
func logLevel(line rdkafka.LogEvent) slog.Level {
	const warning = 4
	// All clients share one set of properties, and each remarks on those meant for the others.
	if line.Level > warning || line.Tag == "CONFWARN" {
		return slog.LevelDebug
	}
	// A small or medium consumer is meant to refuse a large record. If the large one does too, Read says so.
	if strings.Contains(line.Message, "increase receive.message.max.bytes") {
		return slog.LevelDebug
	}
	return slog.LevelWarn
}

// mergeProperties returns the properties of all the layers. Later layers win.
func mergeProperties(layers ...rdkafka.ConfigMap) rdkafka.ConfigMap {
	merged := rdkafka.ConfigMap{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	return merged
}
