package mysql_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/database/backend"
	"mergeq/queue"
)

// longWrite returns a text in which no two pieces are alike, with bytes that need escapes and bytes that are not UTF-8.
func longWrite(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString("'\x00\\\xff" + strconv.Itoa(text.Len()))
	}
	return text.String()[:size]
}

func TestARejectOfAnySizeIsKeptWhole(t *testing.T) {
	onEachSite(t, func(s *site) {
		ctx := s.Context()
		db := database.New(s.engine)
		tx, err := db.Begin(ctx, "stream")
		require.NoError(s, err)
		defer tx.Release()
		// The last is more than MariaDB's default packet.
		var rejects []database.Reject
		for _, size := range []int{backend.RejectHeadBytes, backend.RejectHeadBytes + 1, queue.MaxValue} {
			write := longWrite(size)
			rejects = append(rejects, database.Reject{QueuedAt: time.Unix(1, 0), Write: write, Error: write})
		}
		require.NoError(s, tx.AddRejects(ctx, rejects))
		require.NoError(s, tx.Commit(ctx))

		for _, want := range rejects {
			var reserved int
			page, err := db.Rejects(ctx, "stream", database.RejectRange{First: want.ID, Last: want.ID}, 10, func(bytes int) error {
				reserved = bytes
				return nil
			})
			require.NoError(s, err)
			require.Len(s, page, 1)
			assert.True(s, page[0].Write == want.Write, "a write of %d bytes", len(want.Write))
			assert.Equal(s, page[0].Size(), reserved)
		}
	})
}

func TestATailGoesWithItsReject(t *testing.T) {
	onEachSite(t, func(s *site) {
		ctx := s.Context()
		db := database.New(s.engine)
		const selectTails = "SELECT coalesce(group_concat(DISTINCT table_name, id ORDER BY table_name, id), '') FROM _mergeq_reject_tails"
		// change commits a change to a stream, and returns the rejects that then have tails.
		change := func(stream string, fn func(*database.Tx) error) string {
			tx, err := db.Begin(ctx, stream)
			require.NoError(s, err)
			defer tx.Release()
			require.NoError(s, fn(tx))
			require.NoError(s, tx.Commit(ctx))
			return s.ask(s.app, selectTails)
		}
		long := database.Reject{QueuedAt: time.Unix(1, 0), Write: longWrite(2 * backend.RejectHeadBytes)}
		forOne := long
		forOne.Table = "one"
		change("a", func(tx *database.Tx) error { return tx.AddRejects(ctx, []database.Reject{long, forOne, long}) })
		require.Equal(s, "a1,a2,a3,b1", change("b", func(tx *database.Tx) error { return tx.AddRejects(ctx, []database.Reject{long}) }))

		assert.Equal(s, "a2,a3,b1", change("a", func(tx *database.Tx) error {
			_, err := tx.RemoveRejects(ctx, 1, 1)
			return err
		}))
		assert.Equal(s, "a3,b1", change("a", func(tx *database.Tx) error {
			_, err := tx.EraseTable(ctx, "one", 10)
			return err
		}))
		assert.Equal(s, "b1", change("a", func(tx *database.Tx) error {
			_, err := tx.Erase(ctx, 10)
			return err
		}))
	})
}
