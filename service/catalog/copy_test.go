package catalog_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/service/servicetest"
)

func TestACopyRestoresStreamsAndTheirTables(t *testing.T) {
	server := servicetest.New(t).Start()
	server.DeclareStream("empty", "")
	server.DeclareStream("s", `"id": "id", "partitions": 2, "partition_by": "k"`)
	server.Declare("a", `"stream": "s", `+servicetest.Counter)
	saved := server.Declare("b", `"stream": "s", "key": ["k", "day"], "columns": [{"name": "k", "type": "text"},
		{"name": "day", "type": "date", "bucket": "day", "close_after": "48h"}]`)
	file := catalog.File(filepath.Join(t.TempDir(), "catalog.json"))
	require.NoError(t, server.Catalog.Save(t.Context(), file))

	cache := catalog.New(nil, "test") // It has no database to ask.
	require.NoError(t, cache.Restore(t.Context(), file))
	assert.Equal(t, []string{"empty", "s"}, catalog.Names(cache.All()))
	restored := cache.Cached("s")
	assert.Equal(t, saved.Revision, restored.Revision)
	assert.Equal(t, saved.Router.Revision(), restored.Router.Revision())
	assert.Equal(t, saved.Shared, restored.Shared)
	assert.EqualValues(t, 72*time.Hour, restored.DedupWindow)
	for _, name := range []string{"a", "b"} {
		fed, err := cache.GetTable(t.Context(), name)
		require.NoError(t, err)
		assert.Same(t, restored, fed.Stream)
		_, err = cache.Get(t.Context(), name)
		servicetest.RequireFault(t, err, fault.FedByStream)
	}
}
