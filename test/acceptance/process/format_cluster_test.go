package process

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/jackc/pgx/v5"
	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"mergeq/offsetstore"
	"mergeq/offsetstore/redis"
	"mergeq/queue/kafka"
	"mergeq/test/apptest"
	"mergeq/test/harness"
	"mergeq/test/testenv"
)

// A fixture in testdata/clusters is three files: database.sql from pg_dump, and kafka.json and redis.json, which
// hold the raw messages and keys. format_test.go says how to make one. The files are as they were stored,
// but for two placeholders, since each test has its own namespace and the broker chooses a topic's ID.
const (
	namespacePlaceholder = "NAMESPACE"
	logIDPlaceholder     = "LOG_ID"
	devicesPartitions    = 2
)

func TestStoredClustersOpen(t *testing.T) {
	if *keepName != "" {
		c := newCluster(t)
		s := storeDevices(t, c.flags()...)
		c.awaitCatalog()
		s.stop()
		c.dump(newFixtureDir(t, "clusters"))
	}
	forEachFixture(t, "clusters", func(t *testing.T, fixture string) {
		c := newCluster(t)
		messages := c.load(fixture)
		c.checkOffsetStore()
		c.checkCatalogCopy()
		s := serve(t, nil, c.flags()...)
		checkOpened(t, s)

		// The producer stores every record again, as librdkafka can. For those that
		// were applied, only the senders in the stored checkpoint show that they are copies.
		c.produce(messages)
		s.call(t, 200, post, devices+"/resume", "")
		assert.Equal(t, `[18,16,1,0]`, s.devices(t, post, "/update", "[writes,duplicates,ignored,rejected]"))
		checkApplied(t, s)
		s.stop()
		checkApplied(t, serve(t, nil, c.flags()...))
	})
}

// A cluster is a new database, and a new namespace on Kafka and Redis.
type cluster struct {
	t                          *testing.T
	install                    *apptest.Install
	namespace, topic, database string
	queue                      *kafka.Queue
	redis                      *goredis.Client
}

// A storedMessage is one of a topic's messages. They are listed in order for each partition, from offset 0.
type storedMessage struct {
	Partition int32     `json:"partition"`
	Time      time.Time `json:"time"`
	Key       []byte    `json:"key"`
	Value     string    `json:"value"`
}

// storedKeys are the keys of a namespace in Redis, by their type.
type storedKeys struct {
	Strings map[string]string            `json:"strings"`
	Hashes  map[string]map[string]string `json:"hashes"`
}

func newCluster(t *testing.T) *cluster {
	in := apptest.New(t, apptest.Full)
	c := &cluster{t: t, install: in, namespace: in.Namespace, topic: in.Namespace + ".devices", database: in.Database}
	options, err := goredis.ParseURL(testenv.Redis(t))
	require.NoError(t, err)
	c.redis = goredis.NewClient(options)
	t.Cleanup(func() { assert.NoError(t, c.redis.Close()) })
	c.queue, err = kafka.Open(kafka.Config{Brokers: testenv.Kafka(t)})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.queue.Close()) })
	return c
}

func (c *cluster) flags() []string { return onKafka(c.t, c.install, c.database) }

func (c *cluster) logID() string {
	log := c.queue.Describe(c.t.Context(), c.topic)[0]
	require.NoError(c.t, log.Err)
	return log.ID
}

// load puts a fixture in the back ends, and returns its messages.
func (c *cluster) load(fixture string) []storedMessage {
	ctx := c.t.Context()
	require.NoError(c.t, c.queue.Ensure(ctx, c.topic, devicesPartitions))
	fill := strings.NewReplacer(namespacePlaceholder, c.namespace, logIDPlaceholder, c.logID())
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(fixture, name))
		require.NoError(c.t, err)
		return string(text)
	}

	var messages []storedMessage
	require.NoError(c.t, json.Unmarshal([]byte(read("kafka.json")), &messages))
	appended := c.produce(messages)

	// The checkpoint holds the time of each partition's last applied record, and the broker has given them new ones.
	statements := fill.Replace(read("database.sql"))
	offsets := map[int32]int{}
	for i, message := range messages {
		statements = strings.Replace(statements, mark(offsets[message.Partition], message.Time), mark(offsets[message.Partition], appended[i]), 1)
		offsets[message.Partition]++
	}
	conn, err := pgx.Connect(ctx, c.database)
	require.NoError(c.t, err)
	_, err = conn.Exec(ctx, statements)
	require.NoError(c.t, err)
	require.NoError(c.t, conn.Close(ctx))

	var keys storedKeys
	require.NoError(c.t, json.Unmarshal([]byte(fill.Replace(read("redis.json"))), &keys))
	for key, value := range keys.Strings {
		require.NoError(c.t, c.redis.Set(ctx, key, value, 0).Err())
	}
	for key, fields := range keys.Hashes {
		require.NoError(c.t, c.redis.HSet(ctx, key, fields).Err())
	}
	return messages
}

// mark is how a checkpoint starts to name a record.
func mark(offset int, at time.Time) string {
	return fmt.Sprintf(`"last":{"offset":%d,"time":%q`, offset, at.UTC().Format(time.RFC3339Nano))
}

// produce appends messages byte for byte, and returns the time of each message that the topic then holds.
func (c *cluster) produce(messages []storedMessage) []time.Time {
	producer, err := rdkafka.NewProducer(&rdkafka.ConfigMap{"bootstrap.servers": testenv.Kafka(c.t), "enable.idempotence": true})
	require.NoError(c.t, err)
	defer producer.Close()
	reports := make(chan rdkafka.Event, 1)
	for _, message := range messages {
		to := rdkafka.TopicPartition{Topic: &c.topic, Partition: message.Partition}
		require.NoError(c.t, producer.Produce(&rdkafka.Message{TopicPartition: to, Key: message.Key, Value: []byte(message.Value)}, reports))
		require.NoError(c.t, (<-reports).(*rdkafka.Message).TopicPartition.Error)
	}
	var times []time.Time
	for _, message := range c.consume() {
		times = append(times, message.Time)
	}
	return times
}

// consume returns all the topic's messages, a partition after another.
func (c *cluster) consume() []storedMessage {
	consumer, err := rdkafka.NewConsumer(&rdkafka.ConfigMap{
		"bootstrap.servers": testenv.Kafka(c.t), "group.id": c.namespace, "enable.auto.commit": false, "fetch.wait.max.ms": 10,
	})
	require.NoError(c.t, err)
	defer func() { require.NoError(c.t, consumer.Close()) }()
	log := c.queue.Describe(c.t.Context(), c.topic)[0]
	require.NoError(c.t, log.Err)

	var messages []storedMessage
	for partition, marks := range log.Partitions {
		require.NoError(c.t, consumer.Assign([]rdkafka.TopicPartition{{Topic: &c.topic, Partition: int32(partition)}}))
		for range marks.High {
			message, err := consumer.ReadMessage(time.Minute)
			require.NoError(c.t, err)
			require.Empty(c.t, message.Headers, "a fixture has no place for them")
			messages = append(messages, storedMessage{int32(partition), message.Timestamp.UTC(), message.Key, string(message.Value)})
		}
	}
	return messages
}

// checkOffsetStore reads Redis directly, because a server would repair what it could not read.
func (c *cluster) checkOffsetStore() {
	store, err := redis.Open(testenv.Redis(c.t), c.namespace)
	require.NoError(c.t, err)
	defer func() { require.NoError(c.t, store.Close()) }()
	states, err := store.Get(c.t.Context(), "devices")
	require.NoError(c.t, err)
	progress := states[0].Progress
	require.NotNil(c.t, progress)
	assert.Equal(c.t, c.logID(), progress.LogID)
	assert.Equal(c.t, []offsetstore.Partition{{Offset: 2, Paused: true}, {Offset: 2, Paused: true}}, progress.Partitions)
	assert.EqualValues(c.t, 1, progress.Rejects)
	assert.NotZero(c.t, progress.LastSuccess)
}

// checkCatalogCopy starts a server without its database, so that it has only the definitions in Redis.
func (c *cluster) checkCatalogCopy() {
	nowhere, err := harness.FreeAddr()
	require.NoError(c.t, err)
	s := serve(c.t, nil, onKafka(c.t, c.install, "postgres://"+nowhere+"/down")...)
	defer s.stop()
	assert.Equal(c.t, `["id","v","n","tags","price"]`, gjson.Get(s.call(c.t, 200, get, "/v1/tables", ""), "tables.0.columns.#.name").Raw)
}

// awaitCatalog waits for a server to copy the definition to Redis, which it does in the background.
func (c *cluster) awaitCatalog() {
	require.Eventually(c.t, func() bool {
		return strings.Contains(c.redis.Get(c.t.Context(), c.namespace+":catalog").Val(), "devices")
	}, time.Minute, 50*time.Millisecond)
}

// dumpNoise matches pg_dump's comments, empty lines, commands for psql, and settings that not every version knows.
var dumpNoise = regexp.MustCompile(`(?m)^(--.*|\\.*|SET .*|)\n`)

// dump writes the cluster's content to a fixture.
func (c *cluster) dump(fixture string) {
	ctx := c.t.Context()
	blank := strings.NewReplacer(c.namespace, namespacePlaceholder, c.logID(), logIDPlaceholder)
	save := func(name string, text []byte) {
		require.NoError(c.t, os.WriteFile(filepath.Join(fixture, name), []byte(blank.Replace(string(text))), 0o644))
	}
	saveJSON := func(name string, value any) {
		text, err := json.MarshalIndent(value, "", "  ")
		require.NoError(c.t, err)
		save(name, append(text, '\n'))
	}

	statements, err := exec.CommandContext(ctx, "pg_dump", "--inserts", "--no-owner", "--no-privileges", c.database).Output()
	require.NoError(c.t, err)
	save("database.sql", dumpNoise.ReplaceAll(statements, nil))
	saveJSON("kafka.json", c.consume())

	keys := storedKeys{map[string]string{}, map[string]map[string]string{}}
	names, err := c.redis.Keys(ctx, c.namespace+":*").Result()
	require.NoError(c.t, err)
	for _, key := range names {
		if c.redis.Type(ctx, key).Val() == "hash" {
			keys.Hashes[key], err = c.redis.HGetAll(ctx, key).Result()
		} else {
			keys.Strings[key], err = c.redis.Get(ctx, key).Result()
		}
		require.NoError(c.t, err)
	}
	saveJSON("redis.json", keys)
}
