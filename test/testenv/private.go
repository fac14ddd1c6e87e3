package testenv

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/test/harness"
)

// PrivateKafka runs a cluster for the length of a test, which may break or reconfigure it.
//
// Like the functions below, it skips the test where the shared server is not configured, since the
// programs may be missing there too.
func PrivateKafka(t testing.TB, options harness.KafkaOptions) *harness.KafkaCluster {
	t.Helper()
	Kafka(t)
	cluster, err := harness.StartKafka(t.Context(), t.TempDir(), options)
	require.NoError(t, err)
	t.Cleanup(cluster.Kill)
	return cluster
}

// PrivateRedis runs one Redis server for the length of a test. The password may be empty.
func PrivateRedis(t testing.TB, password string) *harness.RedisGroup {
	t.Helper()
	return privateRedis(t, func(ctx context.Context, dir string) (*harness.RedisGroup, error) {
		return harness.StartRedis(ctx, dir, password)
	})
}

// PrivateRedisSentinel runs a master, a replica and a sentinel for the length of a test.
func PrivateRedisSentinel(t testing.TB) *harness.RedisGroup {
	t.Helper()
	return privateRedis(t, harness.StartRedisSentinel)
}

// PrivateRedisCluster runs a cluster of three masters for the length of a test.
func PrivateRedisCluster(t testing.TB) *harness.RedisGroup {
	t.Helper()
	return privateRedis(t, harness.StartRedisCluster)
}

func privateRedis(t testing.TB, start func(ctx context.Context, dir string) (*harness.RedisGroup, error)) *harness.RedisGroup {
	t.Helper()
	Redis(t)
	group, err := start(t.Context(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(group.Kill)
	return group
}

// PrivatePostgres runs a PostgreSQL for the length of a test, which may crash it and start it again.
func PrivatePostgres(t testing.TB) *harness.Postgres {
	t.Helper()
	PostgresServer(t)
	server, err := harness.StartPostgres(t.Context(), filepath.Join(t.TempDir(), "server.log"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	return server
}

// PrivateMySQL runs a MySQL or a MariaDB for the length of a test, which may reconfigure, stop, kill or freeze it.
func PrivateMySQL(t testing.TB, flavor harness.Flavor, options harness.MySQLOptions) *harness.MySQL {
	t.Helper()
	FlavorServer(t, flavor)
	server, err := harness.StartMySQL(t.Context(), flavor, filepath.Join(t.TempDir(), "server.log"), options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	return server
}
