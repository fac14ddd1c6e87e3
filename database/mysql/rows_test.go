package mysql_test

import (
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/database/backend"
	"mergeq/merger"
	"mergeq/table"
	"mergeq/test/harness"
)

// A target is a table of a site's, with all its columns open.
type target struct {
	*site
	db *database.DB
	t  *table.Table
}

// create makes the table "t" anew, and binds it. The columns may give some of its own another type or rule.
func (s *site) create(definition string, columns ...table.ColumnDefinition) *target {
	s.Helper()
	s.exec("DROP TABLE IF EXISTS t; CREATE TABLE t " + definition)
	return s.bind(table.Definition{Name: "t", AllColumns: true, Columns: columns})
}

func (s *site) bind(d table.Definition) *target {
	s.Helper()
	require.NoError(s, d.Normalize())
	db := database.New(s.engine)
	shape, err := db.Describe(s.Context(), d.Target)
	require.NoError(s, err)
	t, err := merger.Bind(d, shape)
	require.NoError(s, err)
	return &target{site: s, db: db, t: t}
}

// row parses a text for each open column. "NULL" is null, and "-" is absent.
func (g *target) row(texts ...string) table.Row {
	g.Helper()
	row := make(table.Row, len(g.t.Open))
	for i, text := range texts {
		var err error
		if text == "NULL" {
			row[i] = table.NullValue
		} else if text != "-" {
			row[i], err = g.t.Open[i].Parse(text)
		}
		require.NoError(g, err)
	}
	return row
}

func (g *target) try(changes table.Changes) error {
	tx, err := g.db.Begin(g.Context(), "t")
	require.NoError(g, err)
	defer tx.Release()
	if _, err := tx.Store(g.Context(), g.t, changes); err != nil {
		return err
	}
	return tx.Commit(g.Context())
}

func (g *target) apply(changes table.Changes) {
	g.Helper()
	require.NoError(g, g.try(changes))
}

// rows reads the table in pages of a given size.
func (g *target) rows(limit int) (rows []table.Row) {
	query := database.PageQuery{Limit: limit}
	for before := -1; before < len(rows); {
		before = len(rows)
		require.Less(g, before, 100_000, "the pages go round in circles")
		require.NoError(g, g.db.Page(g.Context(), g.t, query, func(b database.Bookmark) bool {
			query.After = b
			rows = append(rows, b.Row)
			return true
		}))
	}
	return rows
}

// A typeCase is a type of column, some values that it holds, and some that it must refuse before they are queued.
type typeCase struct {
	sql           string
	as            table.Type
	holds, refuse []string
	notKey        bool
	only          harness.Flavor
}

const someUUID, otherUUID = "6f9619ff-8b86-4011-b42d-00c04fc964ff", "00000000-0000-0000-0000-000000000000"

var typeCases = []typeCase{
	{sql: "tinyint", holds: []string{"-128", "127"}, refuse: []string{"128"}},
	{sql: "tinyint unsigned", holds: []string{"0", "255"}, refuse: []string{"-1", "256"}},
	{sql: "mediumint", holds: []string{"-8388608", "8388607"}, refuse: []string{"8388608"}},
	{sql: "int(5) unsigned zerofill", holds: []string{"3", "4294967295"}, refuse: []string{"4294967296"}},
	{sql: "bigint", holds: []string{"-9223372036854775808", "9223372036854775806", "9223372036854775807"}},
	{sql: "bigint unsigned", holds: []string{"0", "18446744073709551614", "18446744073709551615"}, refuse: []string{"-1", "0.5"}},
	{sql: "tinyint(1)", holds: []string{"false", "true"}, refuse: []string{"2"}},
	{sql: "tinyint(1)", as: table.Int, holds: []string{"-1", "2"}},
	{sql: "bit(1)", holds: []string{"false", "true"}},
	{sql: "bit(9)", holds: []string{"0", "49", "511"}, refuse: []string{"512"}},
	{sql: "bit(64)", holds: []string{"1", "18446744073709551615"}},
	{sql: "decimal(5,2) unsigned", holds: []string{"0.10", "999.99"}, refuse: []string{"-0.01", "1000"}},
	{
		sql:    "decimal(65,30)",
		holds:  []string{"-1.5", "0." + strings.Repeat("0", 29) + "1", strings.Repeat("9", 35), strings.Repeat("9", 35) + "." + strings.Repeat("9", 30)},
		refuse: []string{"1e-31", "1e35"},
	},
	{sql: "float", holds: []string{"-3.4028235e+38", "0.1", "1.2345678", "16777216"}, refuse: []string{"1e39"}},
	{sql: "double", holds: []string{"5e-324", "0.30000000000000004", "1.7976931348623157e+308"}},
	{sql: "double(8,2)", holds: []string{"-1.14", "1.14", "999999.99"}, refuse: []string{"1000000"}, notKey: true},
	{sql: "float(6,2)", holds: []string{"0.1", "9999.99"}, notKey: true},
	{sql: "date", holds: []string{"0001-01-01", "9999-12-31"}},
	{sql: "datetime", holds: []string{"0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z"}, refuse: []string{"9999-12-31T23:59:59.5Z"}},
	{sql: "datetime(6)", holds: []string{"2024-03-10T02:30:00Z", "2024-03-10T02:30:00.000001Z"}},
	{
		sql: "timestamp(3)", holds: []string{"1970-01-01T00:00:01Z", "2038-01-19T03:14:07.999Z"},
		refuse: []string{"1970-01-01T00:00:00Z", "2038-01-19T03:14:08Z"},
	},
	{sql: "char(3)", holds: []string{"", "a", "😀😀😀"}, refuse: []string{"abcd"}},
	{sql: "varchar(600)", holds: []string{"", `?\'"` + "\n\x1a", "a", strings.Repeat("é", 600)}},
	{sql: "varchar(3) CHARSET utf8mb3", holds: []string{"?", "这"}, refuse: []string{"😀"}},
	{sql: "varchar(3) CHARSET latin1", holds: []string{"?", "é€"}, refuse: []string{"这", "\u0080"}},
	{sql: "varchar(3) CHARSET cp1251", holds: []string{"?", "я"}, refuse: []string{"é"}},
	{sql: "varchar(3) CHARSET ascii", holds: []string{"?", "a"}, refuse: []string{"é"}},
	{sql: "varchar(3) CHARSET utf16", holds: []string{"a", "😀"}},
	{sql: "tinytext", holds: []string{"a ", strings.Repeat("é", 127)}, refuse: []string{strings.Repeat("é", 128)}, notKey: true},
	{sql: "mediumtext", holds: []string{"a", strings.Repeat("é'", 30_000)}, notKey: true},
	{sql: `enum('z','2','1','it''s','a\\b')`, holds: []string{"z", "2", "1", "it's", `a\b`}, refuse: []string{"", "Z", "3"}},
	{sql: "enum('😀','b')", holds: []string{"😀", "b"}, notKey: true},
	{sql: "json", holds: []string{`"a"`, `null`, `{"a":[18446744073709551615,0.123456789012345,"😀\\"]}`}, notKey: true},
	{sql: "json", holds: []string{"1", "2"}, refuse: []string{"[1.00000000000000000001]"}, notKey: true, only: "mysql"},
	{
		sql: "json", holds: []string{"[1.00000000000000000001]", strings.Repeat("[", 31) + strings.Repeat("]", 31)},
		refuse: []string{strings.Repeat("[", 32) + strings.Repeat("]", 32)}, notKey: true, only: "mariadb",
	},
	{sql: "text", as: table.JSON, holds: []string{"1.10", "{}"}, notKey: true},
	{sql: "binary(2)", holds: []string{"AAA=", "J1w=", "//4="}, refuse: []string{"AA=="}},
	{sql: "varbinary(2)", holds: []string{"", "AA==", "AAA=", "4Cc="}, refuse: []string{"AAAA"}},
	{sql: "blob", holds: []string{"", strings.Repeat("/1wn", 20_000)}, notKey: true},
	{sql: "binary(16)", as: table.UUID, holds: []string{otherUUID, someUUID}},
	{sql: "char(36)", as: table.UUID, holds: []string{otherUUID, someUUID}},
	{sql: "uuid", holds: []string{otherUUID, someUUID}, only: "mariadb"},
	{sql: "inet6", holds: []string{"::1", "2001:db8::1"}, notKey: true, only: "mariadb"},
	{sql: "set('a','b')", holds: []string{"", "a,b"}, notKey: true},
	{sql: "time", holds: []string{"-838:59:59", "10:00:00"}, notKey: true},
	{sql: "year", holds: []string{"0000", "2155"}, notKey: true},
	{sql: "point", holds: []string{"AAAAAAEBAAAAAAAAAAAA8D8AAAAAAAAAQA==", "AAAAAAEBAAAAAAAAAAAAAEAAAAAAAAAAQA=="}, notKey: true},
}

func TestEachTypeKeepsItsValues(t *testing.T) {
	onEachSite(t, func(s *site) {
		for _, c := range typeCases {
			if c.only != "" && c.only != s.flavor {
				continue
			}
			s.Run(c.sql, func(t *testing.T) {
				inner := *s
				inner.T = t
				c.checkAsValue(&inner)
				if !c.notKey {
					c.checkAsKey(&inner)
				}
			})
		}
	})
}

func (c *typeCase) checkAsValue(s *site) {
	g := s.create("(k int PRIMARY KEY, v "+c.sql+" NULL, w int) CHARSET utf8mb4", table.ColumnDefinition{Name: "v", Type: c.as})
	for _, text := range c.refuse {
		_, err := g.t.Lookup("v").Parse(text)
		require.Error(s, err, text)
	}
	rowsOf := func(texts []string) (rows []table.Row) {
		for k, text := range texts {
			rows = append(rows, g.row(strconv.Itoa(k), text, "0"))
		}
		return rows
	}
	texts := append([]string{"NULL"}, c.holds...)
	g.apply(table.Changes{Inserted: rowsOf(texts)})
	require.Equal(s, rowsOf(texts), g.rows(10))

	for _, row := range rowsOf(append(texts[1:], "NULL")) {
		g.apply(table.Changes{Changed: []table.Row{row}})
	}
	require.Equal(s, rowsOf(append(texts[1:], "NULL")), g.rows(10), "one row at a time")

	g.apply(table.Changes{Changed: rowsOf(texts)})
	require.Equal(s, rowsOf(texts), g.rows(10), "together")

	last := c.holds[len(c.holds)-1]
	sparse := rowsOf(slices.Repeat([]string{"-"}, len(texts)))
	sparse[0] = g.row("0", last, "-")
	g.apply(table.Changes{Changed: sparse})
	texts[0] = last
	require.Equal(s, rowsOf(texts), g.rows(10), "beside rows that leave it alone")
}

// checkAsKey also checks that no statement touches another row, which the application has locked.
func (c *typeCase) checkAsKey(s *site) {
	g := s.create("(k "+c.sql+" NOT NULL, part int, n int, PRIMARY KEY (k, part)) CHARSET utf8mb4", table.ColumnDefinition{Name: "k", Type: c.as})
	k, part, n := slices.Index(names(g.t), "k"), slices.Index(names(g.t), "part"), slices.Index(names(g.t), "n")
	var rows, others []table.Row
	for i, text := range c.holds {
		texts := make([]string, 3)
		texts[k], texts[part], texts[n] = text, "1", strconv.Itoa(i)
		rows = append(rows, g.row(texts...))
		texts[part] = "2"
		others = append(others, g.row(texts...))
	}
	g.apply(table.Changes{Inserted: slices.Concat(rows, others)})
	require.ElementsMatch(s, slices.Concat(rows, others), g.rows(1))

	app, err := s.app.BeginTx(s.Context(), &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	require.NoError(s, err)
	defer func() { require.NoError(s, app.Rollback()) }()
	_, err = app.ExecContext(s.Context(), "UPDATE t SET n = n + 1 WHERE part = 2")
	require.NoError(s, err)

	session := s.begin("t")
	defer session.Release()
	for _, asked := range [][]table.Row{rows, rows[:1]} {
		var found []int
		require.NoError(s, session.Load(s.Context(), g.t, []int{n}, asked, true, func(i int) {
			require.EqualValues(s, i, asked[i][n].N)
			found = append(found, i)
		}))
		require.Len(s, found, len(asked))
		count, err := session.Update(s.Context(), g.t, []int{n}, asked)
		require.NoError(s, err)
		require.EqualValues(s, len(asked), count)
	}
	count, err := session.Delete(s.Context(), g.t, rows)
	require.NoError(s, err)
	require.EqualValues(s, len(rows), count)
}

func names(t *table.Table) (names []string) {
	for i := range t.Open {
		names = append(names, t.Open[i].Name)
	}
	return names
}

func TestUnreadableValuesAreForeignAndStay(t *testing.T) {
	onEachSite(t, func(s *site) {
		g := s.create("(k int PRIMARY KEY, b tinyint(1), d date, at datetime, ts timestamp NULL, e enum('a'), n int)")
		s.exec(`INSERT IGNORE INTO t VALUES (1, 2, '2024-00-00', '0000-00-00', '0000-00-00', 'bad', 0), (2, 0, NULL, NULL, NULL, NULL, 0)`)
		before := g.rows(10)[0]
		for i := 1; i <= 5; i++ {
			require.Equal(s, table.Foreign, before[i].State, g.t.Open[i].Name)
		}
		const noon = "2024-01-01T12:00:00Z"
		whole := g.row("2", "true", "2024-01-01", noon, noon, "a", "1")
		g.apply(table.Changes{Changed: []table.Row{g.row("1", "-", "-", "-", "-", "-", "1"), whole}})
		before[6] = table.N(1)
		require.Equal(s, []table.Row{before, whole}, g.rows(10))
	})
}

func TestPagesPassKeysThatNoWriteCouldHave(t *testing.T) {
	onEachSite(t, func(s *site) {
		g := s.create("(k char(36) COLLATE utf8mb4_bin, d date, PRIMARY KEY (k, d))", table.ColumnDefinition{Name: "k", Type: table.UUID})
		s.exec(fmt.Sprintf(`INSERT IGNORE INTO t VALUES (upper('%s'), '0000-00-00'), (upper('%[1]s'), '2024-01-01'),
			('%[1]s', '2024-01-01'), ('none', '2024-01-01')`, someUUID))
		require.Len(s, g.rows(1), 4)
	})
}

func TestPagesSortByTheWholeOfALongKey(t *testing.T) {
	onEachSite(t, func(s *site) {
		for _, collation := range []string{"utf8mb4_general_ci", "utf8mb4_unicode_520_ci", "utf8mb4_bin"} {
			s.create("(a int, b varchar(767) COLLATE " + collation + ", PRIMARY KEY (a, b))")
			g := s.bind(table.Definition{Name: "t", Key: []string{"b", "a"}}) // The index has another order, so the server sorts.
			var rows []table.Row
			for i := range 5 {
				rows = append(rows, g.row(strings.Repeat("这", 766)+strconv.Itoa(i), strconv.Itoa(-i)))
			}
			g.apply(table.Changes{Inserted: rows})
			require.True(s, slices.EqualFunc(rows, g.rows(2), slices.Equal), collation)
		}
	})
}

func TestTheDatabaseFillsItsOwnColumns(t *testing.T) {
	onEachSite(t, func(s *site) {
		g := s.create(`(k int AUTO_INCREMENT PRIMARY KEY, n int, touched timestamp DEFAULT '2001-01-01' ON UPDATE CURRENT_TIMESTAMP,
			twice int AS (2 * n) STORED, hidden int INVISIBLE DEFAULT 7)`)
		require.True(s, g.t.Lookup("twice").Generated)
		require.False(s, g.t.Lookup("touched").Generated)
		g.apply(table.Changes{Inserted: []table.Row{g.row("0", "1"), g.row("5", "1")}})
		g.apply(table.Changes{Changed: []table.Row{g.row("0", "2"), g.row("5", "2", "2002-02-02")}})
		require.Equal(s, "0 4 7 1,5 4 7 0", s.ask(s.app, "SELECT group_concat(concat_ws(' ', k, twice, hidden, touched > '2020-01-01') ORDER BY k) FROM t"))
	})
}

func TestLoadFindsEachSpellingOfAKey(t *testing.T) {
	onEachSite(t, func(s *site) {
		g := s.create("(k varchar(9) COLLATE utf8mb4_unicode_ci PRIMARY KEY, n int)")
		s.exec("INSERT INTO t VALUES ('Straße', 7)")
		rows := []table.Row{g.row("STRASSE"), g.row("other"), g.row("sträße ")}
		var found []int
		require.NoError(s, s.begin("t").Load(s.Context(), g.t, []int{1}, rows, true, func(i int) { found = append(found, i) }))
		require.ElementsMatch(s, []int{0, 2}, found)
		require.Equal(s, table.Row{table.S("sträße "), table.N(7)}, rows[2])
	})
}

// reads returns how many rows of any table a session read while fn ran.
func (s *site) reads(session backend.Session, fn func()) int {
	count := func() (total int) {
		counts, err := backend.Collect(s.Context(), session, func(row backend.Scanner) (n int, err error) {
			err = row.Scan(new(string), &n)
			return n, err
		}, "SHOW SESSION STATUS LIKE 'Handler_read%'")
		require.NoError(s, err)
		for _, n := range counts {
			total += n
		}
		return total
	}
	before := count()
	fn()
	return count() - before
}

func TestStatementsSeek(t *testing.T) {
	onEachSite(t, func(s *site) {
		g := s.create("(id int AUTO_INCREMENT PRIMARY KEY, a varchar(9) CHARSET latin1, b datetime, n int, UNIQUE `odd?` (a, b))")
		keyless := s.bind(table.Definition{Name: "t", Key: []string{}, AllColumns: true})
		g = g.bind(table.Definition{Name: "t", Key: []string{"a", "b"}, Columns: []table.ColumnDefinition{{Name: "n"}}})
		var rows []table.Row
		for i := range int64(5000) {
			rows = append(rows, table.Row{table.S(strconv.FormatInt(i/2500, 10)), table.N(i * 1e6), table.N(i)})
		}
		g.apply(table.Changes{Inserted: rows})
		require.Equal(s, rows, g.rows(3000))

		ctx, session, some := s.Context(), s.begin("t"), rows[4000:4010]
		page := func(t *table.Table, query backend.PageQuery) error {
			query.Limit = 10
			return session.Page(ctx, t, query, func(backend.Bookmark) bool { return true })
		}
		for name, run := range map[string]func() error{
			"load":   func() error { return session.Load(ctx, g.t, []int{2}, some, true, func(int) {}) },
			"update": func() error { _, err := session.Update(ctx, g.t, []int{2}, some); return err },
			"delete": func() error { _, err := session.Delete(ctx, g.t, rows[:10]); return err },
			"page":   func() error { return page(g.t, backend.PageQuery{After: backend.Bookmark{Row: some[0]}}) },
			"prefix": func() error {
				return page(g.t, backend.PageQuery{Prefix: g.row("1"), After: backend.Bookmark{Row: some[0]}})
			},
			"keyless": func() error { return page(keyless.t, backend.PageQuery{After: backend.Bookmark{Place: []int64{4000}}}) },
		} {
			require.Less(s, s.reads(session, func() { require.NoError(s, run()) }), 100, name)
		}
	})
}

func TestLargeRowsAreSentAlone(t *testing.T) {
	onEachSite(t, func(s *site) {
		g := s.create("(k int PRIMARY KEY, `a?` longtext, b longblob) CHARSET utf8mb4")
		// Escaped, the two pass MariaDB's default max_allowed_packet.
		text, bytes := table.S(strings.Repeat(`'`, 5<<20)), table.S(strings.Repeat("\xff\\", 3<<20))
		rows := []table.Row{{table.N(1), text, bytes}, {table.N(2), table.S(""), table.S("")}}
		g.apply(table.Changes{Inserted: rows})
		rows[0][0], rows[1][0] = rows[1][0], rows[0][0]
		g.apply(table.Changes{Changed: rows})
		require.True(s, slices.Equal(rows[0], g.rows(1)[1]))
	})
}

func TestMergedValuesThatWouldChangeAreRefused(t *testing.T) {
	onEachSite(t, func(s *site) {
		g := s.create("(k int PRIMARY KEY, j json, a varchar(2))",
			table.ColumnDefinition{Name: "j", Merge: "sum"}, table.ColumnDefinition{Name: "a", Merge: "max"})
		err := g.try(table.Changes{Inserted: []table.Row{{table.N(1), {}, table.S("ab ")}}})
		require.ErrorAs(s, err, new(*database.Refusal))
		err = g.try(table.Changes{Inserted: []table.Row{{table.N(1), table.S(`{"n":100000000000000000.1}`), {}}}})
		require.Equal(s, s.flavor == "mysql", database.IsRowFault(err), err)
	})
}

func TestAJSONNumberIsKeptOrRefused(t *testing.T) {
	onEachSite(t, func(s *site) {
		g := s.create("(k int PRIMARY KEY, j json)")
		random := rand.New(rand.NewPCG(1, 2))
		var rows []table.Row
		for k := range int64(500) {
			number := strconv.FormatFloat(random.ExpFloat64(), 'g', 15+int(k%3), 64)
			if value, err := g.t.Lookup("j").Parse(number); err == nil {
				rows = append(rows, table.Row{table.N(k), value})
			}
		}
		require.Greater(s, len(rows), 150)
		g.apply(table.Changes{Inserted: rows})
		require.Equal(s, rows, g.rows(1000))
	})
}

func TestAHiddenTriggerCannotMakeAChangeVanish(t *testing.T) {
	onEachSite(t, func(s *site) {
		s.exec("CREATE TABLE owner (k int PRIMARY KEY); INSERT INTO owner VALUES (1), (2)")
		g := s.create("(k int PRIMARY KEY, n int, FOREIGN KEY (k) REFERENCES owner (k) ON DELETE CASCADE)")
		s.exec("INSERT INTO t VALUES (1, 0), (2, 0)")
		s.exec("CREATE TRIGGER evict AFTER UPDATE ON t FOR EACH ROW DELETE FROM owner WHERE k <> NEW.k")
		address, _ := s.newUser("SELECT, INSERT, UPDATE, DELETE")
		g.db = database.New(openEngine(s.T, address))

		err := g.try(table.Changes{Changed: []table.Row{g.row("1", "5"), g.row("2", "5")}})
		require.NotErrorIs(s, err, database.ErrSkipped)
		require.True(s, database.IsRowFault(err) || errors.Is(err, database.ErrMismatch), "the writes must be replayed: %v", err)
	})
}
