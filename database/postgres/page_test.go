package postgres_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/database/postgres"
	"mergeq/table"
	"mergeq/test/apptest"
)

func TestAPageOfAPrefixSeeksInTheKeysIndex(t *testing.T) {
	in := apptest.New(t, apptest.Postgres)
	in.Exec(`CREATE DOMAIN label AS text COLLATE "und-x-icu"`)
	engine, err := postgres.Open(in.Database, "explained")
	require.NoError(t, err)
	defer func() { require.NoError(t, engine.Close()) }()
	require.NoError(t, engine.Migrate(t.Context()))

	for i, text := range []string{"text", `text COLLATE "und-x-icu"`, `varchar(9) COLLATE "und-x-icu"`, "char(9)", "label"} {
		t.Run(text, func(t *testing.T) {
			// Half of the rows have one prefix. The planner expects an average one, which has two.
			name := fmt.Sprint("t", i)
			in.Exec(fmt.Sprintf(`CREATE TABLE %s (a %s, b %[2]s, c int, v text);
				INSERT INTO %[1]s SELECT 'a' || (i %% 2 * i), 'b' || i %% 9, i, '' FROM generate_series(1, 40000) i;
				ALTER TABLE %[1]s ADD PRIMARY KEY (a, b, c); ANALYZE %[1]s`, name, text))
			session, err := engine.Snapshot(t.Context())
			require.NoError(t, err)
			defer session.Release()
			shape, err := session.Describe(t.Context(), name)
			require.NoError(t, err)
			bound, err := table.Bind(table.Definition{AllColumns: true}, shape, table.NoRules)
			require.NoError(t, err)

			row := table.Row{table.S("a0"), table.S("b5"), table.N(7), {}}
			for _, prefix := range []table.Row{{row[0], {}, {}, {}}, {row[0], row[1], {}, {}}} {
				for _, after := range []table.Row{nil, row} {
					query := database.PageQuery{Prefix: prefix, After: database.Bookmark{Row: after}, Limit: 100}
					plan, err := postgres.ExplainPage(t.Context(), session, bound, query)
					require.NoError(t, err)
					assert.Regexp(t, `Index Scan using t\d_pkey on t\d t \(actual rows=100\b`, plan)
					assert.NotContains(t, plan, "Rows Removed")
				}
			}
			// A bookmark with part of a key is after thousands of rows, which the index must seek past.
			for _, query := range []database.PageQuery{
				{After: database.Bookmark{Row: table.Row{row[0], {}, {}, {}}}},
				{After: database.Bookmark{Row: table.Row{row[0], row[1], {}, {}}}},
				{After: database.Bookmark{Row: table.Row{row[0], row[1], {}, {}}}, Prefix: table.Row{row[0], {}, {}, {}}},
			} {
				query.Limit = 100
				plan, err := postgres.ExplainPage(t.Context(), session, bound, query)
				require.NoError(t, err)
				assert.Regexp(t, `Index Scan using t\d_pkey on t\d t \(actual rows=100\b`, plan)
				assert.NotRegexp(t, `Rows Removed|Index Cond: .*ROW\(.*c\) >`, plan)
			}
			var sorts string
			require.NoError(t, session.QueryRowContext(t.Context(), "SHOW enable_sort").Scan(&sorts))
			assert.Equal(t, "on", sorts, "the transaction's other queries are planned as usual")
		})
	}
}
