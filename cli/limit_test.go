package cli_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

// A cappedQueue leaves one topic's settings alone, as if the cluster forbade changing them.
type cappedQueue struct {
	queue.Queue
	topic string
}

func (q cappedQueue) Ensure(ctx context.Context, topic string, partitions int) error {
	if topic != q.topic {
		return q.Queue.Ensure(ctx, topic, partitions)
	}
	return nil
}

func createTopic(t *testing.T, topic string, config map[string]string) {
	admin, err := confluent.NewAdminClient(&confluent.ConfigMap{"bootstrap.servers": testenv.Kafka(t), "log_level": 0})
	require.NoError(t, err)
	defer admin.Close()
	results, err := admin.CreateTopics(t.Context(), []confluent.TopicSpecification{{Topic: topic, NumPartitions: 1, Config: config}})
	require.NoError(t, err)
	require.Equal(t, confluent.ErrNoError, results[0].Error.Code())
}

func TestTopicWithALowerLimit(t *testing.T) {
	in := apptest.New(t, apptest.Full)
	topic := in.Namespace + ".counter"
	createTopic(t, topic, map[string]string{"max.message.bytes": "1000000"})
	in.Queue = cappedQueue{in.Queue, topic}
	server := in.Start()
	counter, file := server.Declare("counter", apptest.Counter), layouts["ndjson"].file()

	refusal := counter.Do(http.StatusRequestEntityTooLarge, http.MethodPost, "/writes", file)
	assert.Equal(t, "too_large", refusal.Get("code").String())
	assert.Equal(t, "no", refusal.Get("queued").String())

	sh := shell{t: t, url: server.URL}
	sh.fed(file).run(0, "write", "counter")
	printed := sh.fed(`{"k":"x","a":"`+strings.Repeat("a", 1_000_000)+`"}`).run(3, "write", "counter")
	assert.Regexp(t, `line 1: .* over the limit of 1000000`, printed)
	requireApplied(t, counter, manyWrites)
}

func TestRequestThatMayBeQueuedIsNotSplit(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	counter := server.Declare("counter", apptest.Counter)
	sh := behind(t, server, func(n int64, w http.ResponseWriter, r *http.Request, pass http.Handler) {
		switch n {
		case 1:
			pass.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusServiceUnavailable)
			_, _ = io.WriteString(w, `{"detail": "only some partitions took the request", "queued": "unknown"}`)
		case 2:
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		default:
			pass.ServeHTTP(w, r)
		}
	})
	code, printed := sh.fed(`{"k":"x","n":1,"a":"1"} {"k":"x","n":1,"a":"2"}`).try(t.Context(), "write", "counter")
	assert.NotZero(t, code)
	assert.Contains(t, printed, "perhaps queued: the next 2 writes")
	requireApplied(t, counter, 2)
}
