package redis_test

import (
	"strings"
	"syscall"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/offsetstore"
	"mergeq/offsetstore/offsetstoretest"
	"mergeq/offsetstore/redis"
	"mergeq/test/harness"
	"mergeq/test/testenv"
)

var progress = offsetstore.Progress{
	LogID:       "log",
	Partitions:  []offsetstore.Partition{{Offset: 300_000_000}, {Offset: 1<<53 + 1, Paused: true}},
	Rejects:     2,
	LastSuccess: time.Date(2027, 1, 1, 4, 0, 0, 5000, time.UTC),
}

func TestConformance(t *testing.T) {
	t.Run("single", func(t *testing.T) { conform(t, testenv.PrivateRedis(t, "").URL+"/3") })
	t.Run("password", func(t *testing.T) { conform(t, testenv.PrivateRedis(t, "hunter2").URL) })
	t.Run("cluster", func(t *testing.T) { conform(t, testenv.PrivateRedisCluster(t).URL) })
	t.Run("sentinel", func(t *testing.T) { conform(t, testenv.PrivateRedisSentinel(t).URL) })
}

func conform(t *testing.T, url string) {
	offsetstoretest.Run(t, func(t *testing.T) offsetstore.Store {
		store, err := redis.Open(url, testenv.Name())
		require.NoError(t, err)
		return store
	})
	t.Run("the catalog is kept", func(t *testing.T) {
		store := open(t, url, testenv.Name())
		catalog, err := store.LoadCatalog(t.Context())
		require.NoError(t, err)
		assert.Nil(t, catalog)

		for _, saved := range []string{`{"tables":["a","b"]}`, "\x00\xff"} {
			require.NoError(t, store.SaveCatalog(t.Context(), []byte(saved)))
			catalog, err = store.LoadCatalog(t.Context())
			require.NoError(t, err)
			assert.Equal(t, saved, string(catalog))
		}
	})
}

func TestSentinelFailover(t *testing.T) {
	group := testenv.PrivateRedisSentinel(t)
	store := open(t, group.URL, "mergeq")
	require.NoError(t, store.SetProgress(t.Context(), "pages", offsetstore.Progress{LogID: "before"}))

	group.Servers[0].Kill()
	eventually(t, func() error { return store.SetProgress(t.Context(), "pages", progress) })
	assert.Equal(t, &progress, get(t, store).Progress)
	conform(t, group.URL)
}

func TestKeysAreReadable(t *testing.T) {
	group := testenv.PrivateRedis(t, "")
	store, client := open(t, group.URL, "mergeq"), connect(t, group)
	require.NoError(t, store.SetProgress(t.Context(), "pages", progress))
	require.NoError(t, store.SetFailure(t.Context(), "pages", offsetstore.Failure{Message: "lost", Gap: true}))

	assert.Equal(t, map[string]string{
		"log_id": "log", "partitions": "2", "rejects": "2", "last_success": "2027-01-01T04:00:00.000005Z",
		"offset:0": "300000000", "offset:1": "9007199254740993", "paused:1": "true",
	}, client.HGetAll(t.Context(), "mergeq:{pages}:progress").Val())
	assert.Equal(t, map[string]string{"message": "lost", "gap": "true"}, client.HGetAll(t.Context(), "mergeq:{pages}:failure").Val())
	assert.Zero(t, get(t, open(t, group.URL, "other")))
}

func TestDamagedProgressIsMissing(t *testing.T) {
	group := testenv.PrivateRedis(t, "")
	store, client := open(t, group.URL, "mergeq"), connect(t, group)
	for _, damage := range [][]string{{"offset:0", "3e8"}, {"partitions", "3"}, {"partitions", "-1"}, {"last_success", "noon"}} {
		require.NoError(t, store.SetProgress(t.Context(), "pages", progress))
		require.NoError(t, client.HSet(t.Context(), "mergeq:{pages}:progress", damage).Err())
		assert.Nil(t, get(t, store).Progress, damage)
	}
}

func TestOutages(t *testing.T) {
	group := testenv.PrivateRedis(t, "")
	server := group.Servers[0]
	server.Kill()
	store := open(t, group.URL, "mergeq")
	assertDown(t, store)

	require.NoError(t, server.Start(t.Context()))
	eventually(t, func() error { return store.SetProgress(t.Context(), "pages", progress) })

	require.NoError(t, server.Signal(syscall.SIGSTOP))
	assertDown(t, store)
	require.NoError(t, server.Signal(syscall.SIGCONT))
	eventually(t, func() error { return store.Ping(t.Context()) })
}

func assertDown(t *testing.T, store *redis.Store) {
	t.Helper()
	_, err := store.Get(t.Context(), "pages")
	require.Error(t, err)
	_, err = store.LoadCatalog(t.Context())
	require.Error(t, err)
	require.Error(t, store.SetProgress(t.Context(), "pages", progress))
}

func TestWrongPasswordIsNotShown(t *testing.T) {
	url := strings.Replace(testenv.PrivateRedis(t, "hunter2").URL, "hunter2", "hunter3", 1)
	err := open(t, url, "mergeq").Ping(t.Context())
	require.ErrorContains(t, err, "WRONGPASS")
	assert.NotContains(t, err.Error(), "hunter")
}

func TestBadURLs(t *testing.T) {
	for url, want := range map[string]string{
		"localhost:6379":                                                    "want redis://",
		"http://:hunter2@localhost":                                         "want redis://",
		"redis://:hunter2%zz@localhost":                                     "want redis://",
		"redis://:12/hunter2@localhost":                                     "want redis://",
		"redis://:12?hunter2@localhost":                                     "want redis://",
		"redis://:12#hunter2@localhost":                                     "want redis://",
		"redis://localhost?mode=ring":                                       "mode must be",
		"redis://localhost?mode=sentinel":                                   "needs master_name",
		"redis://localhost?master_name=m":                                   "unexpected option: master_name",
		"redis://localhost/1?mode=cluster":                                  "only database 0",
		"redis://localhost?mode=cluster&password=a&hunter2":                 "want redis://",
		"redis://localhost?mode=sentinel&master_name=m&route_randomly=true": "replicas",
	} {
		_, err := redis.Open(url, "mergeq")
		require.ErrorContains(t, err, want, url)
		assert.NotContains(t, err.Error(), "hunter2", url)
	}
}

func open(t *testing.T, url, namespace string) *redis.Store {
	t.Helper()
	store, err := redis.Open(url, namespace)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	return store
}

func connect(t *testing.T, group *harness.RedisGroup) *goredis.Client {
	client := goredis.NewClient(&goredis.Options{Addr: group.Servers[0].Addr})
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	return client
}

func get(t *testing.T, store *redis.Store) offsetstore.State {
	t.Helper()
	states, err := store.Get(t.Context(), "pages")
	require.NoError(t, err)
	return states[0]
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.NoError(t, try()) }, time.Minute, 50*time.Millisecond)
}
