package pairing

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/offsetstore"
	"mergeq/offsetstore/memory"
	"mergeq/queue"
	"mergeq/service/catalog"
)

func TestRefusedServerReachesNoBackEnd(t *testing.T) {
	simulate(t, func(t *testing.T, home deployment) {
		ctx, s := t.Context(), home.start()
		offsets := s.Offsets(memory.New())
		saved := s.CatalogCopy(catalog.File(filepath.Join(t.TempDir(), "catalog.json")))
		require.NoError(t, offsets.SetProgress(ctx, "t", offsetstore.Progress{LogID: "before"}))
		require.NoError(t, saved.SaveCatalog(ctx, []byte("before")))
		home.withDB(&fakeDB{name: "new"}, "other").adopt()

		q := s.Queue()
		_, offsetErr := q.OffsetAt(ctx, tableTopic, 0, time.Now())
		for name, err := range map[string]error{
			"Ensure":      q.Ensure(ctx, tableTopic, 1),
			"Append":      q.Append(ctx, tableTopic, nil),
			"Describe":    q.Describe(ctx, tableTopic, "test.u")[1].Err,
			"Read":        q.Read(ctx, tableTopic, nil, nil),
			"OffsetAt":    offsetErr,
			"Trim":        q.Trim(ctx, tableTopic, 0, 1),
			"Delete":      q.Delete(ctx, tableTopic),
			"Erase":       q.Erase(ctx),
			"Ping":        q.Ping(ctx),
			"SetProgress": offsets.SetProgress(ctx, "t", offsetstore.Progress{LogID: "after"}),
			"SetFailure":  offsets.SetFailure(ctx, "t", offsetstore.Failure{Message: "after"}),
			"SaveCatalog": saved.SaveCatalog(ctx, []byte("after")),
		} {
			require.ErrorIs(t, err, ErrRefused, name)
		}
		require.ErrorIs(t, s.write(), queue.ErrNotQueued)
		require.NotPanics(t, func() { q.Mirror(tableTopic, []int64{1}) }, "the fake queue has no Mirror to reach")

		states, err := offsets.Get(ctx, "t")
		require.NoError(t, err)
		require.Equal(t, "before", states[0].Progress.LogID)
		require.Empty(t, states[0].Failure)
		data, err := saved.LoadCatalog(ctx)
		require.NoError(t, err)
		require.Equal(t, "before", string(data))
	})
}

func TestFrozenOwnerReadsBothSidesBeforeItTrims(t *testing.T) {
	simulate(t, func(t *testing.T, home deployment) {
		frozen := home.start()
		frozen.stop()
		home.withDB(&fakeDB{name: "new"}, "other").adopt()
		require.ErrorIs(t, frozen.trim(), errUnconfirmed)
	})
}
