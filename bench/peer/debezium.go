package peer

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"mergeq/bench/rig"
	"mergeq/bench/workload"
	"mergeq/test/harness"
	"mergeq/test/harness/kafkaadmin"
)

const workerProperties = `
bootstrap.servers=%s
listeners=%s
offset.storage.file.filename=%s
# Offsets are how the benchmark sees that the sink is done.
offset.flush.interval.ms=50
plugin.discovery=service_load
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
`

// valueSchema is given once, which spares the sink a schema in every record.
const valueSchema = `{"type": "struct", "name": "write", "fields": [
	{"field": "page", "type": "string"},
	{"field": "views", "type": "int64"},
	{"field": "bytes", "type": "int64"},
	{"field": "last_seen", "type": "string", "name": "io.debezium.time.ZonedTimestamp"},
	{"field": "referrer", "type": "string"}]}`

// sinkBatch is how many records the sink reduces and commits at once. Neither
// 2,000 nor 50,000 did better over both the hot and the distinct workload, on PostgreSQL.
const sinkBatch = "10000"

// Debezium is a Kafka Connect worker that runs the Debezium JDBC sink.
type Debezium struct{ connect harness.API }

// StartDebezium runs the worker until the rig is taken apart.
func StartDebezium(ctx context.Context, r *rig.Rig) (*Debezium, error) {
	address, err := harness.FreeAddr()
	if err != nil {
		return nil, err
	}
	url := "http://" + address
	path := filepath.Join(r.Dir, "worker.properties")
	properties := fmt.Appendf(nil, workerProperties, r.Kafka, url, filepath.Join(r.Dir, "offsets"))
	if err := os.WriteFile(path, properties, 0o600); err != nil {
		return nil, err
	}
	cmd, err := java(ctx, "debezium", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"org.apache.kafka.connect.cli.ConnectStandalone", path)
	if err != nil {
		return nil, err
	}
	worker, err := r.Start(cmd)
	if err != nil {
		return nil, err
	}
	if err := worker.AwaitHTTP(ctx, url+"/health"); err != nil {
		return nil, err
	}
	return &Debezium{connect: harness.API{URL: url}}, nil
}

// Drain times the sink over a topic that holds the workload, a write a record.
//
// To leave out start-up, the table is locked until the sink waits to store
// its first batch. The sink thus reads and decodes that batch off the clock.
func (d *Debezium) Drain(ctx context.Context, r *rig.Rig, topic string, w workload.Workload, db rig.Database) (time.Duration, error) {
	var sink sink
	err := db.WithLock(ctx, w.Table, func() (err error) {
		sink, err = d.startSink(ctx, r, topic, w, db)
		if err != nil {
			return err
		}
		return sink.await(ctx, func() (bool, error) { return db.Blocked(ctx) })
	})
	if err != nil {
		return 0, err
	}
	start := time.Now()
	err = kafkaadmin.With(r.Kafka, func(admin *kafka.AdminClient) error {
		return sink.await(ctx, func() (bool, error) { return sink.committed(ctx, admin, w.Writes) })
	})
	return time.Since(start), err
}

func (d *Debezium) startSink(ctx context.Context, r *rig.Rig, topic string, w workload.Workload, db rig.Database) (sink, error) {
	address, user, password, err := jdbc(db)
	if err != nil {
		return sink{}, err
	}
	name := rig.Name()
	s := sink{harness.API{URL: d.connect.URL + "/connectors/" + name}, "connect-" + name}
	r.Defer(func(ctx context.Context) error { return s.remove(ctx, r.Kafka) })
	_, err = s.Call(ctx, http.MethodPut, "/config", map[string]string{
		"connector.class":                "io.debezium.connector.jdbc.JdbcSinkConnector",
		"topics":                         topic,
		"tasks.max":                      strconv.Itoa(w.Partitions),
		"value.converter":                "org.apache.kafka.connect.json.JsonConverter",
		"value.converter.schema.content": valueSchema,
		"connection.url":                 address,
		"connection.username":            user,
		"connection.password":            password,
		"collection.name.format":         w.Table,
		"insert.mode":                    "upsert",
		"primary.key.mode":               "record_value",
		"primary.key.fields":             w.Key[0].Name,
		// This is mergeq's level, and PostgreSQL's default. InnoDB's would also lock the gaps between rows.
		"hibernate.connection.isolation": "READ_COMMITTED",

		"use.reduction.buffer":                        "true",
		"dialect.postgres.unnest.insert.enabled":      "true",
		"batch.size":                                  sinkBatch,
		"consumer.override.max.poll.records":          sinkBatch,
		"consumer.override.max.partition.fetch.bytes": strconv.Itoa(16 << 20),
		"consumer.override.fetch.max.wait.ms":         "20",
		// The first task to start can take every partition, and learns only from a heartbeat that it must share them.
		"consumer.override.heartbeat.interval.ms": "100",
	})
	return s, err
}

// A sink is one connector of the worker. Its API is rooted at that connector.
type sink struct {
	harness.API
	group string
}

// await polls done, and gives up if a task fails.
func (s sink) await(ctx context.Context, done func() (bool, error)) error {
	polls := 0
	return harness.Poll(ctx, 25*time.Millisecond, func() (bool, error) {
		polls++
		if polls%100 == 0 { // Asking for the status more often would slow the sink that is being timed.
			return false, s.failure(ctx)
		}
		return done()
	})
}

// failure returns the stack trace of a task that has failed, if one has.
func (s sink) failure(ctx context.Context) error {
	reply, err := s.Call(ctx, http.MethodGet, "/status", nil)
	if err != nil {
		return err
	}
	for _, trace := range reply.Get("tasks.#.trace").Array() {
		if trace.String() != "" {
			return errors.New(trace.String())
		}
	}
	return nil
}

// committed reports whether the sink has stored so many records.
func (s sink) committed(ctx context.Context, admin *kafka.AdminClient, records int) (bool, error) {
	result, err := admin.ListConsumerGroupOffsets(ctx, []kafka.ConsumerGroupTopicPartitions{{Group: s.group}})
	if err != nil {
		return false, err
	}
	for _, group := range result.ConsumerGroupsTopicPartitions {
		for _, partition := range group.Partitions {
			records -= int(partition.Offset)
		}
	}
	return records == 0, nil
}

func (s sink) remove(ctx context.Context, brokers string) error {
	if _, err := s.Call(ctx, http.MethodDelete, "", nil); err != nil {
		return err
	}
	return kafkaadmin.DeleteGroup(ctx, brokers, s.group)
}
