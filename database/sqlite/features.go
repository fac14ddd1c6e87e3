package sqlite

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mergeq/database/standardsql"
	"mergeq/table"
)

var missingFeature = regexp.MustCompile(`no such (?:module|function)|unknown function`)

// checkFeatures refuses a table whose triggers, indexes or columns need something that this build
// of SQLite lacks. Compiling a statement finds that out without running it.
func (s *session) checkFeatures(ctx context.Context, t *table.Table) error {
	for _, statement := range trialStatements(t) {
		err := s.compile(ctx, statement)
		if err != nil && missingFeature.MatchString(err.Error()) {
			return table.Unfit("%s needs something that this build's SQLite lacks (%s): for FTS5 and the maths functions, "+
				"build mergeq with `make build` or -tags sqlite_fts5,sqlite_math_functions; "+
				"take an application's own functions out of the table's triggers, indexes and columns",
				t.Shape.QuotedName, err.Error())
		}
	}
	return ctx.Err()
}

func (s *session) compile(ctx context.Context, statement string) error {
	prepared, err := s.PrepareContext(ctx, statement)
	if err != nil {
		return err
	}
	return prepared.Close() //nolint:sqlclosecheck // Nothing runs in between.
}

// trialStatements returns one statement of each kind that the table's operations can run.
func trialStatements(t *table.Table) []string {
	allowsOtherThan := func(ops ...table.Op) bool {
		return slices.ContainsFunc(t.Ops, func(op table.Op) bool { return !slices.Contains(ops, op) })
	}
	var statements, sets []string
	for _, c := range t.Open {
		if !c.IsKey && !c.Generated {
			sets = append(sets, standardsql.Quote(c.Name)+" = ?")
		}
	}
	mayInsert := allowsOtherThan(table.Update, table.Delete)
	mayUpdate := allowsOtherThan(table.Insert, table.Delete)
	if mayInsert {
		statements = append(statements, "INSERT INTO "+t.Shape.QuotedName+" DEFAULT VALUES")
	}
	if mayUpdate && len(t.Key) > 0 && len(sets) > 0 {
		statements = append(statements, fmt.Sprintf("UPDATE %s SET %s", t.Shape.QuotedName, strings.Join(sets, ", ")))
	}
	if slices.Contains(t.Ops, table.Delete) {
		statements = append(statements, "DELETE FROM "+t.Shape.QuotedName)
	}
	return statements
}
