package harness

import (
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/test/testenv"
)

// Kafka is StartKafka for the length of a test. Like the functions below, it skips the
// test where the shared server is not configured, as the programs may be missing too.
func Kafka(t testing.TB, options KafkaOptions) *KafkaCluster {
	t.Helper()
	testenv.Kafka(t)
	return during(t, func(dir string) (*KafkaCluster, error) { return StartKafka(t.Context(), dir, options) })
}

// Redis is StartRedis for the length of a test.
func Redis(t testing.TB, password string) *RedisGroup {
	t.Helper()
	testenv.Redis(t)
	return during(t, func(dir string) (*RedisGroup, error) { return StartRedis(t.Context(), dir, password) })
}

// RedisSentinel is StartRedisSentinel for the length of a test.
func RedisSentinel(t testing.TB) *RedisGroup {
	t.Helper()
	testenv.Redis(t)
	return during(t, func(dir string) (*RedisGroup, error) { return StartRedisSentinel(t.Context(), dir) })
}

// RedisCluster is StartRedisCluster for the length of a test.
func RedisCluster(t testing.TB) *RedisGroup {
	t.Helper()
	testenv.Redis(t)
	return during(t, func(dir string) (*RedisGroup, error) { return StartRedisCluster(t.Context(), dir) })
}

func during[Server interface{ Kill() }](t testing.TB, start func(dir string) (Server, error)) Server {
	t.Helper()
	server, err := start(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(server.Kill)
	return server
}
