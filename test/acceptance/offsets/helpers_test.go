package offsets

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/test/apptest"
)

const (
	get, put, post = http.MethodGet, http.MethodPut, http.MethodPost

	patience, poll = time.Minute, 20 * time.Millisecond
)

// keyType is the type of a text key that any number of partitions can have. MySQL needs a length, and a binary collation.
func keyType(in *apptest.Install) string {
	return in.Pick(apptest.ByDatabase{
		"sqlite": "text", "postgres": "text",
		"oracle-mysql": "varchar(64) COLLATE utf8mb4_0900_bin", "mariadb": "varchar(64) COLLATE utf8mb4_nopad_bin",
	})
}

// add queues one record for each amount, all to the row "a".
func add(table apptest.Table, amounts ...int) {
	for _, n := range amounts {
		table.Write(fmt.Sprintf(`{"k":"a","n":%d}`, n))
	}
}

// spread queues one request that adds 1 to each of so many rows.
func spread(table apptest.Table, rows int, headers ...string) apptest.Reply {
	var body strings.Builder
	for i := range rows {
		fmt.Fprintf(&body, `{"k":"%d","n":1}`, i)
	}
	return table.Write(body.String(), headers...)
}

// total is the sum of n over the table's rows.
func total(table apptest.Table) (sum int64) {
	for _, n := range gjson.Get(table.Rows(), "#.n").Array() {
		sum += n.Int()
	}
	return sum
}

func state(table apptest.Table) string {
	depth := table.Get("/depth")
	return depth.Get("state").String() + " " + depth.Get("depth").Raw
}

// until polls, for background work that gives no other signal.
func until[T comparable](t *testing.T, want T, read func() T) {
	t.Helper()
	for deadline := time.Now().Add(patience); read() != want && time.Now().Before(deadline); {
		time.Sleep(poll)
	}
	require.Equal(t, want, read())
}

func topic(table apptest.Table) string { return table.Server.Service.Catalog.Topic(table.Name) }

func lines(reply apptest.Reply, path string) (values []string) {
	gjson.ForEachLine(reply.Body, func(line gjson.Result) bool {
		values = append(values, line.Get(path).String())
		return true
	})
	return values
}

// nextMillisecond waits until Kafka's clock has ticked.
func nextMillisecond() { time.Sleep(2 * time.Millisecond) }

var errDown = errors.New("connection refused")

// A faultyQueue is a real queue behind faults that a test switches on.
type faultyQueue struct {
	queue.Queue
	down atomic.Bool
	// delay is how long Describe takes.
	delay atomic.Int64
	// describe, if set, changes each log. read, if set, runs before each read.
	describe atomic.Pointer[func(*queue.Log)]
	read     atomic.Pointer[func()]
}

func (q *faultyQueue) install(options *apptest.Options) {
	q.Queue, options.Service.Queue = options.Service.Queue, q
}

func (q *faultyQueue) Append(ctx context.Context, topic string, records []queue.Record) error {
	if q.down.Load() {
		return fmt.Errorf("%w: %w", queue.ErrNotQueued, errDown)
	}
	return q.Queue.Append(ctx, topic, records)
}

func (q *faultyQueue) Describe(ctx context.Context, topics ...string) []queue.Log {
	if delay := time.Duration(q.delay.Load()); delay > 0 {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return slices.Repeat([]queue.Log{{Err: ctx.Err()}}, len(topics))
		}
	}
	logs := q.Queue.Describe(ctx, topics...)
	for i := range logs {
		if change := q.describe.Load(); change != nil {
			(*change)(&logs[i])
		}
		if q.down.Load() {
			logs[i] = queue.Log{Err: errDown}
		}
	}
	return logs
}

func (q *faultyQueue) Read(ctx context.Context, topic string, spans []queue.Span, visit func(queue.Record) error) error {
	if before := q.read.Load(); before != nil {
		(*before)()
	}
	return q.Queue.Read(ctx, topic, spans, visit)
}

// editCheckpoint changes a table's checkpoint behind the servers' backs, as restoring a database does.
func editCheckpoint(t *testing.T, in *apptest.Install, name string, edit func(*database.Checkpoint)) {
	t.Helper()
	db := in.OpenDB()
	defer func() { require.NoError(t, db.Close()) }()
	tx, err := db.Begin(t.Context(), name)
	require.NoError(t, err)
	defer tx.Release()
	edit(&tx.Checkpoint)
	require.NoError(t, tx.Commit(t.Context()))
}

func itoa(n int64) string { return strconv.FormatInt(n, 10) }
