package catalog_test

import (
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/service/servicetest"
)

// latest is servicetest.Counter with another rule, and so another revision.
const latest = `"key": ["k"], "columns": [{"name": "k", "type": "text"}, {"name": "n", "type": "int", "merge": "last"}]`

// newCatalog returns a server, and another server's catalog that nothing refreshes.
func newCatalog(t *testing.T) (*servicetest.Server, *catalog.Catalog) {
	server := servicetest.New(t).Start()
	return server, catalog.New(server.DB, "test")
}

func TestRefreshFollowsAnotherServer(t *testing.T) {
	server, cache := newCatalog(t)
	server.Declare("t", servicetest.Counter)
	assert.Nil(t, cache.Cached("t"))
	require.NoError(t, cache.Refresh(t.Context()))
	assert.Equal(t, []string{"test.t"}, catalog.Topics(cache.All()))

	changes := cache.Changes()
	require.NoError(t, cache.Refresh(t.Context()))
	assert.Equal(t, changes, cache.Changes())

	require.NoError(t, server.Admin.Withdraw(t.Context(), "t"))
	require.NoError(t, cache.Refresh(t.Context()))
	assert.Empty(t, cache.All())
	assert.Equal(t, []string{"t"}, catalog.Names(cache.AllWithWithdrawn()))
	_, err := cache.Get(t.Context(), "t")
	assert.True(t, fault.Is(err, fault.NotFound), err)
}

func TestASlowReaderCannotBringBackAnEarlierDefinition(t *testing.T) {
	server, cache := newCatalog(t)
	first := server.Declare("t", servicetest.Counter)
	stale, err := server.DB.Entry(t.Context(), "t")
	require.NoError(t, err)
	second := server.Declare("t", latest)
	require.NoError(t, cache.Refresh(t.Context()))

	stream, err := cache.FromEntry(&stale)
	require.NoError(t, err)
	assert.Equal(t, first.Revision, stream.Revision)
	assert.Equal(t, second.Revision, cache.Cached("t").Revision)
}

func TestRecheckSeldomAsksTheDatabase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, cache := newCatalog(t)
		server.Declare("t", servicetest.Counter)
		stream, err := cache.Get(t.Context(), "t")
		require.NoError(t, err)
		assert.Nil(t, cache.Recheck(t.Context(), stream))

		changed := server.Declare("t", latest)
		assert.Nil(t, cache.Recheck(t.Context(), stream))
		time.Sleep(time.Second)
		later := cache.Recheck(t.Context(), stream)
		require.NotNil(t, later)
		assert.Equal(t, changed.Revision, later.Revision)
	})
}

func TestTheDatabaseReplacesARestoredCopy(t *testing.T) {
	server, cache := newCatalog(t)
	file := catalog.File(filepath.Join(t.TempDir(), "catalog.json"))
	require.ErrorContains(t, cache.Restore(t.Context(), file), "no copy")

	saved := server.Declare("t", servicetest.Counter)
	require.NoError(t, server.Catalog.Save(t.Context(), file))
	changed := server.Declare("t", latest)
	require.NoError(t, cache.Restore(t.Context(), file))
	assert.Equal(t, saved.Revision, cache.Cached("t").Revision)

	require.NoError(t, cache.Refresh(t.Context()))
	assert.Equal(t, changed.Revision, cache.Cached("t").Revision)
}

func TestARecordIsReadUnderTheDefinitionThatAcceptedIt(t *testing.T) {
	server, cache := newCatalog(t)
	first := server.Declare("t", servicetest.Counter)
	today := server.Declare("t", latest)
	forced := time.Now()
	cp := &database.Checkpoint{Forced: forced, Partitions: []database.PartitionCheckpoint{{ReplayTo: 5}}}
	revisions := cache.Revisions(today, cp)
	afterwards := forced.Add(time.Second)

	for name, c := range map[string]struct {
		record queue.Record
		want   *catalog.Stream
	}{
		"earlier revision":   {queue.Record{Offset: 5, Time: afterwards, Revision: first.Revision}, first},
		"no revision":        {queue.Record{Offset: 5, Time: afterwards}, today},
		"replayed":           {queue.Record{Offset: 4, Time: afterwards, Revision: first.Revision}, today},
		"overruled by force": {queue.Record{Offset: 5, Time: forced, Revision: first.Revision}, today},
	} {
		got, err := revisions.RouterFor(t.Context(), &c.record)
		require.NoError(t, err, name)
		assert.Equal(t, c.want.Own().Columns, got.Tables[0].Columns, name)
	}

	_, err := revisions.RouterFor(t.Context(), &queue.Record{Offset: 7, Time: afterwards, Revision: 12345})
	var unreadable *catalog.Unreadable
	require.ErrorAs(t, err, &unreadable)
	assert.EqualValues(t, 7, unreadable.Offset)
}
