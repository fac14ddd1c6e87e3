package mysql_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/table"
	"mergeq/test/harness"
)

// declare does to the table "t" what a declaration does, and commits, or dies before that. It reports whether it found no table.
func (s *site) declare(commit bool, key []string, columns ...table.ColumnDefinition) (shape *table.Shape, created bool) {
	s.Helper()
	tx, err := database.New(s.engine).Begin(s.Context(), "t")
	require.NoError(s, err)
	defer tx.Release()
	d := &table.Definition{Target: "t", Key: key, Columns: columns}
	shape, err = tx.Describe(s.Context(), "t")
	created = errors.Is(err, database.ErrNoTable)
	if created {
		shape, err = tx.CreateTable(s.Context(), d)
	} else if err == nil {
		shape, err = tx.AddColumns(s.Context(), d, shape)
	}
	require.NoError(s, err)
	if commit {
		require.NoError(s, tx.Commit(s.Context()))
	} else {
		require.NoError(s, harness.KillMySQLSessions(s.Context(), s.app, "db", s.ask(s.app, "SELECT database()")))
	}
	return shape, created
}

func typed(name string, typ table.Type) table.ColumnDefinition {
	return table.ColumnDefinition{Name: name, Type: typ}
}

func TestAnUnfinishedDeclarationCanBeSentAgainOrChanged(t *testing.T) {
	onEachSite(t, func(s *site) {
		key, k := []string{"k"}, typed("k", table.Text)
		for _, try := range []struct {
			typ    table.Type
			commit bool
		}{{table.Int, false}, {table.Text, false}, {table.Text, true}} {
			shape, created := s.declare(try.commit, key, typed("k", try.typ))
			require.True(s, created)
			require.Equal(s, try.typ, shape.Field("k").Type)
		}

		s.exec("INSERT INTO t VALUES ('kept')")
		s.declare(false, key, k, typed("a", table.Int), typed("b", table.Int))
		shape, created := s.declare(true, key, k)
		require.False(s, created)
		require.Len(s, shape.Fields, 1)

		s.declare(true, key, k, typed("a", table.Int), typed("b", table.JSON))
		shape, _ = s.declare(true, key, k)
		require.Equal(s, []table.Type{table.Int, table.JSON}, []table.Type{shape.Field("a").Type, shape.Field("b").Type})
		require.Equal(s, "kept", s.ask(s.app, "SELECT k FROM t"))
	})
}

func TestADraftThatSomeoneTouchedIsTheirs(t *testing.T) {
	onEachSite(t, func(s *site) {
		key := []string{"k"}
		for _, touch := range []string{"INSERT INTO t VALUES (1)", "ALTER TABLE t ADD COLUMN mine int", "DROP TABLE t; CREATE TABLE t (k int PRIMARY KEY)"} {
			s.declare(false, key, typed("k", table.Int))
			s.exec(touch)
			shape, created := s.declare(false, key, typed("k", table.Text))
			require.False(s, created, touch)
			require.Equal(s, table.Int, shape.Field("k").Type)
			s.exec("DROP TABLE t")
		}

		s.declare(true, key, typed("k", table.Int))
		s.declare(false, key, typed("a", table.Int))
		s.exec("INSERT INTO t VALUES (1, 2)")
		s.declare(true, key, typed("a", table.Text))
		require.Equal(s, "2", s.ask(s.app, "SELECT a FROM t"))
	})
}

func TestADraftIsNotDroppedWithARowThatCommitsMeanwhile(t *testing.T) {
	onEachSite(t, func(s *site) {
		tx, err := database.New(s.engine).Begin(s.Context(), "t")
		require.NoError(s, err)
		_, err = tx.CreateTable(s.Context(), &table.Definition{Target: "t", Columns: []table.ColumnDefinition{typed("a", table.Int)}})
		require.NoError(s, err)
		app := s.appTx("INSERT INTO t VALUES (7)")

		released := make(chan struct{})
		go func() {
			defer close(released)
			tx.Release()
		}()
		const waiting = "SELECT count(*) FROM information_schema.processlist WHERE db = database() AND state LIKE '%metadata lock'"
		for done := false; !done && s.ask(s.app, waiting) == "0"; {
			select {
			case <-released:
				done = true
			default:
			}
		}
		require.NoError(s, app.Commit())
		<-released
		require.Equal(s, "7", s.ask(s.app, "SELECT a FROM t"))
	})
}

func TestCreatedKeysAreBinaryAndShareTheIndex(t *testing.T) {
	onEachSite(t, func(s *site) {
		key := []string{"a", "b", "id", "d", "at"}
		s.declare(true, key, typed("a", table.Text), typed("b", table.Bytes), typed("id", table.UUID), typed("d", table.Decimal), typed("at", table.Timestamp))
		d := table.Definition{Name: "t", AllColumns: true}
		d.Partitions = 8
		g := s.bind(d)
		var rows []table.Row
		for _, text := range []string{"A", "a", "a ", "á", strings.Repeat("😀", 374)} {
			rows = append(rows, g.row(text, "AA==", someUUID, "1.5", "2024-01-01"))
		}
		g.apply(table.Changes{Inserted: rows})
		require.Equal(s, rows, g.rows(2))
	})
}

func TestACreatedTableWithoutAKeyHidesItsRowNumbers(t *testing.T) {
	onEachSite(t, func(s *site) {
		s.declare(true, nil, typed("a", table.Text))
		g := s.bind(table.Definition{Name: "t", AllColumns: true})
		require.Empty(s, g.t.Key)
		g.apply(table.Changes{Inserted: []table.Row{g.row("b"), g.row("-"), g.row("-"), g.row("a")}})
		require.Equal(s, []table.Row{g.row("b"), g.row("NULL"), g.row("NULL"), g.row("a")}, g.rows(1))
	})
}
