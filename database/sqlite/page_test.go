package sqlite_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/database/backend"
	"mergeq/database/sqlite"
	"mergeq/table"
)

// pageOneByOne reads the rows with a prefix in pages of one row, and returns the last column of each.
// It asks for more pages than any of these tables has rows, so a row that comes twice shows.
func pageOneByOne(t *testing.T, session backend.Session, bound *table.Table, prefix table.Row) (seen []int64) {
	t.Helper()
	query := database.PageQuery{Prefix: prefix, Limit: 1}
	for range 10 {
		require.NoError(t, session.Page(t.Context(), bound, query, func(b database.Bookmark) bool {
			query.After = b
			seen = append(seen, b.Row[len(b.Row)-1].N)
			return true
		}))
	}
	return seen
}

func TestPagesVisitEachRowOnceHoweverKeysAreStored(t *testing.T) {
	session, bound := begin(t, `CREATE TABLE t (k datetime PRIMARY KEY, n integer); INSERT INTO t VALUES
		(2460379.5, 1), (1710057600000, 2), ('2024-03-10 08:00:00.000', 3), ('2024-03-10T08:00:00Z', 4),
		('2024-03-10T09:00:00Z', 5), ('never', 6), (x'', 7), (x'ff', 8)`)
	require.Equal(t, []int64{1, 2, 3, 4, 5, 6, 7, 8}, pageOneByOne(t, session, bound, nil))
}

func TestAPageOfAPrefixSeeksInTheKeysIndex(t *testing.T) {
	for _, definition := range []string{
		"(a text, b text, c integer, v text, PRIMARY KEY (a, b, c))",
		"(a text, b text, c integer, v text, PRIMARY KEY (a, b, c)) WITHOUT ROWID",
		"(a text COLLATE NOCASE, b text COLLATE RTRIM, c integer, v text, PRIMARY KEY (a, b, c))",
		"(a text, b text, c integer, v text, PRIMARY KEY (a COLLATE NOCASE, b COLLATE NOCASE, c))",
		"(a text COLLATE NOCASE, b text COLLATE NOCASE, c integer, v text, PRIMARY KEY (a COLLATE BINARY, b COLLATE BINARY, c))",
	} {
		session, bound := begin(t, "CREATE TABLE t "+definition+`;
			WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 20000)
			INSERT INTO t SELECT 'a' || (i % 4), 'b' || (i % 99), i, '' FROM n; ANALYZE`)
		row := table.Row{table.S("a1"), table.S("b50"), table.N(7), {}}
		after := database.Bookmark{Row: row}
		afterA := database.Bookmark{Row: table.Row{row[0], {}, {}, {}}}
		afterAB := database.Bookmark{Row: table.Row{row[0], row[1], {}, {}}}
		for seek, query := range map[string]database.PageQuery{
			"(a=?)":                 {Prefix: table.Row{row[0], {}, {}, {}}},
			"(a=? AND b=?)":         {Prefix: table.Row{row[0], row[1], {}, {}}},
			"(a=? AND (b,c)>(?,?))": {Prefix: table.Row{row[0], {}, {}, {}}, After: after},
			"(a=? AND b=? AND c>?)": {Prefix: table.Row{row[0], row[1], {}, {}}, After: after},
			"((a,b,c)>(?,?,?))":     {After: after},
			"(a>?)":                 {After: afterA},
			"((a,b)>(?,?))":         {After: afterAB},
			"(a=? AND b>?)":         {Prefix: afterA.Row, After: afterAB},
		} {
			query.Limit = 100
			plan, err := sqlite.ExplainPage(t.Context(), session, bound, query)
			require.NoError(t, err)
			assert.Contains(t, plan, seek, definition)
			assert.NotContains(t, plan, "TEMP B-TREE", definition)
		}
	}
}

func TestPagesFollowTheCollationOfTheKeysIndex(t *testing.T) {
	session, bound := begin(t, `CREATE TABLE t (a text, b text, n integer, PRIMARY KEY (a COLLATE NOCASE, b COLLATE NOCASE));
		INSERT INTO t VALUES ('a', 'x', 1), ('A', 'Y', 2), ('a', 'z', 3), ('B', 'x', 4), ('b', 'Y', 5), ('c', NULL, 0), ('c', 'x', 6)`)
	require.Equal(t, []int64{1, 2, 3, 4, 5, 6}, pageOneByOne(t, session, bound, nil))
}

func TestPagesOfAPrefixFollowTheIndexAndNotTheColumn(t *testing.T) {
	for _, key := range []string{"a, b COLLATE BINARY, c COLLATE BINARY", "a, b COLLATE BINARY DESC, c COLLATE BINARY"} {
		session, bound := begin(t, "CREATE TABLE t (a text, b text COLLATE NOCASE, c text COLLATE NOCASE, n integer, PRIMARY KEY ("+key+`));
			CREATE INDEX folded ON t (a, b, c);
			INSERT INTO t VALUES ('p', 'X', 'Y', 1), ('p', 'X', 'x', 2), ('p', 'X', 'y', 3), ('p', 'Y', 'x', 4), ('p', 'x', 'X', 5), ('q', 'x', 'x', 0)`)
		prefix := table.Row{table.S("p"), {}, {}, {}}
		require.Equal(t, []int64{1, 2, 3, 4, 5}, pageOneByOne(t, session, bound, prefix), key)
	}
}
