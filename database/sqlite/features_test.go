//go:build sqlite_fts5 && sqlite_math_functions

package sqlite_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/table"
)

func TestFullTextSearchAndMathsFunctions(t *testing.T) {
	session, bound := begin(t, `CREATE TABLE t (k integer PRIMARY KEY, body text, root real AS (sqrt(k)) STORED);
		CREATE VIRTUAL TABLE words USING fts5(body, content='t', content_rowid='k');
		CREATE TRIGGER indexed AFTER INSERT ON t BEGIN INSERT INTO words (rowid, body) VALUES (new.k, new.body); END`)
	_, err := session.Insert(t.Context(), bound, []int{0, 1}, []table.Row{{table.N(9), table.S("hello there"), {}}})
	require.NoError(t, err)
	var root float64
	require.NoError(t, session.QueryRowContext(t.Context(), "SELECT root FROM words('hello') w JOIN t ON k = w.rowid").Scan(&root))
	require.Equal(t, 3.0, root)
}
