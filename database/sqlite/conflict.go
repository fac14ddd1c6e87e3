package sqlite

import (
	"context"
	"errors"
	"strings"

	"mergeq/database/backend"
	"mergeq/database/standardsql"

	"github.com/mattn/go-sqlite3"

	"mergeq/table"
)

// orAbort overrules a table's own ON CONFLICT clause, which would replace or ignore rows silently.
// SQLite lets it overrule the clauses in the table's triggers too.
const orAbort = "OR ABORT "

// A clauseRunner runs an INSERT or UPDATE with a conflict clause after its first word, and counts the changed rows.
type clauseRunner func(clause string) (int64, error)

// withoutLoss runs a statement so that a conflict in the table is an error, and its triggers work as they were written.
// Only a table that has both triggers and a clause of its own needs more than one attempt.
func (s *session) withoutLoss(ctx context.Context, t *table.Table, run clauseRunner) (int64, error) {
	triggers := s.engine.schema.triggers[t.Shape.QuotedName]
	switch {
	case len(triggers) == 0:
		return run(orAbort)
	case !s.engine.schema.resolvesConflicts[t.Shape.QuotedName]:
		return run("")
	}
	if _, err := s.ExecContext(ctx, "SAVEPOINT conflicts"); err != nil {
		return 0, err
	}
	count, err := run(orAbort)
	if isConflict(err) {
		count, err = s.retryForTriggers(ctx, triggers, run)
	}
	if err != nil {
		return 0, err // The caller rolls back to an earlier savepoint, which ends this one.
	}
	_, err = s.ExecContext(ctx, "RELEASE conflicts")
	return count, err
}

// retryForTriggers finds out whose a conflict was, by a trial without the triggers that is rolled back.
// If the table has none of its own, the statement is safe to run without a clause.
func (s *session) retryForTriggers(ctx context.Context, triggers []string, run clauseRunner) (int64, error) {
	const undo = "ROLLBACK TO conflicts"
	// The trial passes over foreign keys, since a trigger may add the row that one refers to.
	setup := []string{undo, "PRAGMA defer_foreign_keys = ON"}
	for _, name := range triggers {
		setup = append(setup, "DROP TRIGGER "+standardsql.Quote(name))
	}
	_, trialErr := s.ExecContext(ctx, strings.Join(setup, "; "))
	if trialErr == nil {
		_, trialErr = run(orAbort)
	}
	_, undoErr := s.ExecContext(context.WithoutCancel(ctx), "PRAGMA defer_foreign_keys = OFF; "+undo)
	if undoErr != nil {
		return 0, undoErr
	}
	if trialErr != nil {
		return 0, trialErr
	}
	return run("")
}

// isConflict reports whether a conflict clause could have resolved an error.
func isConflict(err error) bool {
	e, ok := errors.AsType[sqlite3.Error](err)
	return ok && e.Code == sqlite3.ErrConstraint && e.ExtendedCode != sqlite3.ErrConstraintTrigger
}

// readConflictFacts finds the tables that have triggers, and those that may have an ON CONFLICT clause.
func (f *schemaFacts) readConflictFacts(ctx context.Context, s *session) error {
	type trigger struct{ name, table string }
	scan := func(row backend.Scanner) (t trigger, err error) {
		err = row.Scan(&t.name, &t.table)
		return t, err
	}
	triggers, err := backend.Collect(ctx, s, scan, `SELECT g.name, t.name FROM sqlite_schema g
		JOIN sqlite_schema t ON t.type = 'table' AND t.name = g.tbl_name COLLATE NOCASE WHERE g.type = 'trigger'`)
	if err != nil {
		return err
	}
	f.triggers = map[string][]string{}
	for _, t := range triggers {
		f.triggers[standardsql.Quote(t.table)] = append(f.triggers[standardsql.Quote(t.table)], t.name)
	}
	// The word in a name or a comment only costs a savepoint.
	names, err := backend.Collect(ctx, s, backend.ScanValue[string], "SELECT name FROM sqlite_schema WHERE type = 'table' AND sql LIKE '%conflict%'")
	f.resolvesConflicts = map[string]bool{}
	for _, name := range names {
		f.resolvesConflicts[standardsql.Quote(name)] = true
	}
	return err
}
