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
