package sqlite_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/database"
)

func TestPagesVisitEachRowOnceHoweverKeysAreStored(t *testing.T) {
	session, bound := begin(t, `CREATE TABLE t (k datetime PRIMARY KEY, n integer); INSERT INTO t VALUES
		(2460379.5, 1), (1710057600000, 2), ('2024-03-10 08:00:00.000', 3), ('2024-03-10T08:00:00Z', 4),
		('2024-03-10T09:00:00Z', 5), ('never', 6), (x'', 7), (x'ff', 8)`)
	var last database.Bookmark
	var seen []int64
	for range 10 {
		require.NoError(t, session.Page(t.Context(), bound, database.PageQuery{After: last, Limit: 1}, func(b database.Bookmark) bool {
			last = b
			seen = append(seen, b.Row[1].N)
			return true
		}))
	}
	require.Equal(t, []int64{1, 2, 3, 4, 5, 6, 7, 8}, seen)
}
