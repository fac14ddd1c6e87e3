package databasetest

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/table"
)

var (
	n, s         = table.N, table.S
	absent, null = table.Value{}, table.NullValue
)

func typesRoundTrip(f *fixture) {
	for typ, value := range map[table.Type]table.Value{
		table.Text: s("0.10"), table.Int: n(-1 << 63), table.Float: table.F(0.1), table.Decimal: s("-12345678901234567890.10"),
		table.Bool: n(1), table.Timestamp: n(-1), table.Date: n(-1), table.UUID: s("0123456789abcdef"),
		table.JSON: s("1.10"), table.Bytes: s("\x00\xff"),
	} {
		d := table.Definition{Target: "of_" + string(typ), Key: []string{"k"}}
		d.Columns = []table.ColumnDefinition{{Name: "k", Type: table.Int}, {Name: "v", Type: typ}}
		f.commit(func(tx *database.Tx) {
			_, err := tx.CreateTable(f.Context(), &d)
			require.NoError(f, err)
		})
		t := f.bind(d.Target)
		require.Equal(f, typ, t.Lookup("v").Type)
		if typ == table.Decimal {
			value = t.Lookup("v").Stored(value.S) // A column may drop the zeros that end a fraction.
			require.Equal(f, "-12345678901234567890.1", table.TrimFraction(value.S))
		}

		// An engine may store a few rows in one way, and many in another.
		rows := []table.Row{{n(0), null}}
		for k := range int64(300) {
			rows = append(rows, table.Row{n(k + 1), value})
		}
		f.store(t, table.Changes{Inserted: rows[:2]})
		f.store(t, table.Changes{Inserted: rows[2:]})
		rows[0][1], rows[1][1] = value, null
		f.store(t, table.Changes{Changed: rows[:2]})
		require.Equal(f, rows, f.rows(t, 1000), typ)
	}
}

func absentColumnsStay(f *fixture) {
	f.exec("CREATE TABLE sparse (k integer PRIMARY KEY, a varchar(9) DEFAULT 'a', b varchar(9) DEFAULT 'b')")
	t := f.bind("sparse")
	f.store(t, table.Changes{Inserted: []table.Row{{n(1), absent, s("1")}, {n(2), s("2"), absent}, {n(3), null, null}}})
	f.store(t, table.Changes{
		Deleted:  []table.Row{{n(3), absent, absent}},
		Changed:  []table.Row{{n(1), absent, null}, {n(2), s("x"), absent}},
		Inserted: []table.Row{{n(3), absent, absent}},
	})
	require.Equal(f, []table.Row{{n(1), s("a"), null}, {n(2), s("x"), s("b")}, {n(3), s("a"), s("b")}}, f.rows(t, 10))

	f.commit(func(tx *database.Tx) {
		var found []int
		rows := []table.Row{{n(9), absent, absent}, {n(2), absent, absent}}
		require.NoError(f, tx.Load(f.Context(), t, []int{2}, rows, func(i int) { found = append(found, i) }))
		require.Equal(f, []int{1}, found)
		require.Equal(f, []table.Row{{n(9), absent, absent}, {n(2), absent, s("b")}}, rows)
	})
}

func upsertedRowsMayBeMissing(f *fixture) {
	f.exec(`CREATE TABLE upserted (k integer PRIMARY KEY, a varchar(9) DEFAULT 'a', b varchar(9) DEFAULT (lower('B')));
		INSERT INTO upserted VALUES (1, 'old', 'old'), (3, 'old', 'old')`)
	t := f.bind("upserted")
	counts := f.store(t, table.Changes{
		Upserted: []table.Row{
			{n(1), s("x"), absent}, {n(2), s("x"), absent}, {n(3), absent, null}, {n(4), absent, null}, {n(5), null, null},
		},
		Inserted: []table.Row{{n(6), s("x"), s("y")}},
	})
	require.Equal(f, table.RowCounts{Inserted: 4, Changed: 2}, counts)
	require.Equal(f, []table.Row{
		{n(1), s("x"), s("old")}, {n(2), s("x"), s("b")}, {n(3), s("old"), null},
		{n(4), s("a"), null}, {n(5), null, null}, {n(6), s("x"), s("y")},
	}, f.rows(t, 10))
}

func refusalsAreUndone(f *fixture) {
	var deferred string
	if f.features.DeferredForeignKeys {
		deferred = "DEFERRABLE INITIALLY DEFERRED"
	}
	f.exec(`CREATE TABLE strict_rows (k integer PRIMARY KEY CHECK (k > 0), now integer, later integer,
		FOREIGN KEY (now) REFERENCES strict_rows (k), FOREIGN KEY (later) REFERENCES strict_rows (k) ` + deferred + ")")
	t, good := f.bind("strict_rows"), table.Row{n(1), null, null}
	f.commit(func(tx *database.Tx) {
		try := func(changes table.Changes) error {
			return tx.Try(f.Context(), func() error {
				_, err := tx.Store(f.Context(), t, changes)
				return err
			})
		}
		for _, bad := range []struct {
			row   table.Row
			fault database.Fault
		}{
			{table.Row{n(0), null, null}, database.OwnValues},
			{good, database.Uniqueness},
			{table.Row{n(2), n(9), null}, database.ForeignKey},
			{table.Row{n(2), null, n(9)}, database.ForeignKey},
		} {
			var refusal *database.Refusal
			require.ErrorAs(f, try(table.Changes{Inserted: []table.Row{good, bad.row}}), &refusal)
			require.Equal(f, bad.fault, refusal.Fault, refusal.Reason)
		}
		missing := []table.Row{{n(9), null, null}}
		require.ErrorIs(f, try(table.Changes{Changed: missing, Inserted: []table.Row{good}}), database.ErrMismatch)
		require.ErrorIs(f, try(table.Changes{Deleted: missing}), database.ErrMismatch)
		require.NoError(f, try(table.Changes{Inserted: []table.Row{good}}))
	})
	require.Equal(f, []table.Row{good}, f.rows(t, 10))
}

func pagesFollowTheKey(f *fixture) {
	f.exec("CREATE TABLE keyed (a varchar(9), b integer, PRIMARY KEY (a, b)); CREATE TABLE keyless (a text, b integer)")
	sorted := []table.Row{{s(""), n(0)}, {s("a"), n(-1)}, {s("a"), n(2)}, {s("a"), n(10)}, {s("b"), n(1)}}
	reversed := slices.Clone(sorted)
	slices.Reverse(reversed)
	keyed, keyless := f.bind("keyed"), f.bind("keyless")
	f.store(keyed, table.Changes{Inserted: reversed})
	f.store(keyless, table.Changes{Inserted: reversed})
	for limit := 1; limit <= len(sorted); limit++ {
		require.Equal(f, sorted, f.rows(keyed, limit))
		require.Equal(f, reversed, f.rows(keyless, limit))
	}
}

func pagesTakeAPrefix(f *fixture) {
	f.exec("CREATE TABLE prefixed (v text, c integer, b integer, a varchar(9), w text, PRIMARY KEY (a, b, c))")
	t := f.bind("prefixed")
	row := func(a string, b, c int64) table.Row { return table.Row{s(a), n(b), n(c), s("v"), s("w")} }
	sorted := []table.Row{row("", 1, 1), row("a", 1, 5), row("a", 1, 10), row("a", 2, 1), row("ab", 1, 7), row("b", 0, 0)}
	f.store(t, table.Changes{Inserted: sorted})
	prefix := func(values ...table.Value) table.Row {
		return append(values, make(table.Row, len(t.Open)-len(values))...)
	}
	after := func(values ...table.Value) database.Bookmark { return database.Bookmark{Row: prefix(values...)} }
	for limit := 1; limit <= 4; limit++ {
		require.Equal(f, sorted[1:4], f.pages(t, database.PageQuery{Prefix: prefix(s("a")), Limit: limit}))
		require.Equal(f, sorted[1:3], f.pages(t, database.PageQuery{Prefix: prefix(s("a"), n(1)), Limit: limit}))
		require.Equal(f, sorted[:1], f.pages(t, database.PageQuery{Prefix: prefix(s("")), Limit: limit}))
		require.Empty(f, f.pages(t, database.PageQuery{Prefix: prefix(s("aa")), Limit: limit}))

		require.Equal(f, sorted[4:], f.pages(t, database.PageQuery{After: after(s("a")), Limit: limit}))
		require.Equal(f, sorted[3:], f.pages(t, database.PageQuery{After: after(s("a"), n(1)), Limit: limit}))
		require.Equal(f, sorted[3:4], f.pages(t, database.PageQuery{Prefix: prefix(s("a")), After: after(s("a"), n(1)), Limit: limit}))
	}
	require.Equal(f, []table.Row{{s("b"), n(0), n(0), {}, s("w")}},
		f.pages(t, database.PageQuery{Prefix: prefix(s("b")), Limit: 1, Columns: []int{4, 1}}))
}

func savepointsNest(f *fixture) {
	ctx := f.Context()
	f.exec("CREATE TABLE nested (k integer PRIMARY KEY)")
	t := f.bind("nested")
	f.commit(func(tx *database.Tx) {
		hasTriggers, err := tx.HasTriggers(ctx, t)
		require.NoError(f, err)
		require.False(f, hasTriggers)
		insert := func(k int64) error {
			_, err := tx.Store(ctx, t, table.Changes{Inserted: []table.Row{{n(k)}}})
			return err
		}
		require.NoError(f, insert(1))
		err = tx.Try(ctx, func() error {
			require.NoError(f, insert(2))
			require.NoError(f, tx.AddRejects(ctx, []database.Reject{{QueuedAt: time.Unix(1, 0)}}))
			require.NoError(f, tx.Try(ctx, func() error { return insert(3) }))
			return tx.Try(ctx, func() error { return insert(1) })
		})
		require.True(f, database.IsRowFault(err), err)
	})
	require.Equal(f, []table.Row{{n(1)}}, f.rows(t, 10))
	tally, err := f.db.TallyRejects(ctx, f.Name())
	require.NoError(f, err)
	require.Zero(f, tally)
}

func constraintCheckAgrees(f *fixture) {
	f.exec("CREATE TABLE checked (k integer PRIMARY KEY, v integer CHECK (v > 0))")
	t := f.bind("checked")
	f.commit(func(tx *database.Tx) {
		check, err := tx.ConstraintCheck(f.Context(), t)
		require.NoError(f, err)
		if check == nil {
			return // The ability is optional.
		}
		var refused []int
		rows := []table.Row{{n(1), n(1)}, {n(2), n(0)}, {n(3), null}}
		require.NoError(f, check.Ask(f.Context(), rows, func(i int, _ string) { refused = append(refused, i) }))
		require.Equal(f, []int{1}, refused)
	})
}

func lockedRowsAreNotWaitedFor(f *fixture) {
	f.exec("CREATE TABLE locked (k integer PRIMARY KEY); INSERT INTO locked VALUES (1)")
	t := f.bind("locked")
	// A database with one lock for all writers already refuses the Begin.
	lockRow := func(db *database.DB, stream string) error {
		tx, err := db.Begin(f.Context(), stream)
		if err != nil {
			return err
		}
		f.Cleanup(tx.Release)
		return tx.Load(f.Context(), t, nil, []table.Row{{n(1)}}, func(int) {})
	}
	rival := f.open("suite")
	require.NoError(f, lockRow(f.db, f.Name()))
	require.ErrorIs(f, lockRow(rival, f.Name()+" too"), database.ErrLocked)
	_, err := rival.Blocker(f.Context(), f.Name()+" too")
	require.NoError(f, err)
}
