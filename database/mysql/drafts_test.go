package mysql_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/table"
)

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
