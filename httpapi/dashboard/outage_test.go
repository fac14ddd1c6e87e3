package dashboard_test

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
	"mergeq/test/harness"
	"mergeq/test/testenv"
)

// One tab stays open through all the outages, and is never reloaded. They share a test, since Kafka is slow to start.
func TestOutagesOfEachBackEnd(t *testing.T) {
	kafka := testenv.PrivateKafka(t, harness.KafkaOptions{})
	redis := testenv.PrivateRedis(t, "")
	postgres := testenv.PrivatePostgres(t)
	t.Setenv("MERGEQ_KAFKA", kafka.Addrs())
	t.Setenv("MERGEQ_REDIS", redis.URL)
	t.Setenv("MERGEQ_DATABASE", postgres.URL(postgres.Addr))
	in := apptest.New(t, apptest.Full)
	server := in.Start()
	table := server.Declare("t", apptest.Counter)
	table.Write(addOne)
	b := open(t, server.URL+"/#/tables/t/rows")
	b.See(".charts", "1 queued")

	t.Log("Without Redis, everything works.")
	redis.Kill()
	b.click("Update")
	b.See("main", "Applied 1 write", "Everything is applied")
	b.expectTexts("tbody td", "a", "1", "null")
	require.NoError(t, redis.Servers[0].Start(t.Context()))

	t.Log("Without the database, writes still queue, and the rows stay on show under the reason.")
	postgres.Crash()
	table.Write(addOne)
	b.See(".heading", "unknown")
	b.See("main", "The offset cannot be read", "– queued", "Rows could not be loaded")
	b.expectTexts("tbody td", "a", "1", "null")
	b.click("Update")
	b.See(".message.error", "failed to connect")
	require.NoError(t, postgres.Start(t.Context()))
	b.See(".charts", "1 queued")
	b.click("Update")
	b.expectTexts("tbody td", "a", "2", "null")
	b.expectTexts(".heading .state", "ok")

	t.Log("Without the queue, the depth is unknown, and the rows stay current.")
	broker := kafka.Brokers[0]
	require.NoError(t, broker.Signal(syscall.SIGSTOP))
	require.NoError(t, harness.ExecPostgres(t.Context(), in.Database, "UPDATE t SET n = 10"))
	b.See("main", "The queue cannot be read", "– queued")
	b.See("header", "Slow to answer")
	b.expectTexts("tbody td", "a", "10", "null")
	require.NoError(t, broker.Signal(syscall.SIGCONT))
	b.expectTexts(".heading .state", "ok")
	table.Write(addOne)
	b.click("Update")
	b.expectTexts("tbody td", "a", "11", "null")
	b.expectTexts("main .error:not(:empty)")
	b.See("header", "Live")
}
