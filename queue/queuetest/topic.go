package queuetest

import (
	"crypto/rand"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/queue"
	"mergeq/test/testenv"
)

// A topic drives one new topic, and fails the test on any error.
// Methods that take no partition act on the first.
type topic struct {
	t    *testing.T
	q    queue.Queue
	name string
}

func newTopic(t *testing.T, q queue.Queue, partitions int) topic {
	t.Helper()
	name := testenv.Name()
	require.NoError(t, q.Ensure(t.Context(), name, partitions))
	return topic{t: t, q: q, name: name}
}

func (tp topic) append(records ...queue.Record) []queue.Record {
	tp.t.Helper()
	require.NoError(tp.t, tp.q.Append(tp.t.Context(), tp.name, records))
	return records
}

func (tp topic) fill(values ...string) {
	tp.t.Helper()
	for _, value := range values {
		tp.append(record(0, value))
	}
}

func (tp topic) describe() queue.Log {
	tp.t.Helper()
	logs := tp.q.Describe(tp.t.Context(), tp.name)
	require.Len(tp.t, logs, 1)
	require.NoError(tp.t, logs[0].Err)
	return logs[0]
}

func (tp topic) read(span queue.Span) []queue.Record {
	tp.t.Helper()
	records, err := tp.tryRead(span)
	require.NoError(tp.t, err)
	return records
}

func (tp topic) tryRead(span queue.Span) (records []queue.Record, err error) {
	err = tp.q.Read(tp.t.Context(), tp.name, []queue.Span{span}, func(r queue.Record) error {
		records = append(records, r)
		return nil
	})
	return records, err
}

func (tp topic) trim(before int64) {
	tp.t.Helper()
	require.NoError(tp.t, tp.q.Trim(tp.t.Context(), tp.name, 0, before))
}

func record(partition int, value string) queue.Record {
	return queue.Record{Partition: partition, Value: []byte(value)}
}

func values(records []queue.Record) []string {
	all := make([]string, len(records))
	for i, r := range records {
		all[i] = string(r.Value)
	}
	return all
}

func marks(low, high int64) queue.Watermarks {
	return queue.Watermarks{Low: low, Stable: high, High: high}
}

// noise returns bytes that no back end can compress.
func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data) // It never fails.
	return data
}

// bulk returns values that together are too large for one fetch.
func bulk() []string {
	all := make([]string, 24)
	for i := range all {
		all[i] = string(noise(256 << 10))
	}
	return all
}
