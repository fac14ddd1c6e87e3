package mysql

// DDL commits by itself, so a declaration that dies leaves its table or column behind. The next
// try must not take that for one of the user's: it may want other types, and mergeq alters only what it created.
//
// So Define first commits a row to mergeq's table "drafts", and the declaration's own transaction deletes that row.
// While the row is there, the table or column is a draft: Describe leaves it out, and the next Define keeps it or
// replaces it. A draft that someone has filled, altered or replaced is theirs, and is never dropped.
// A declaration that only rolls back drops its own drafts, if the user has the rights to lock and drop them.
//
// A purge leaves these rows. They belong to a table and not to a stream, and hold only its names and types, which the
// table itself shows. Without its row, what a dead declaration left would pass for the user's.

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mergeq/database/backend"
	"mergeq/table"
)

// A draft is a row of "drafts".
type draft struct {
	// table is quoted, and column is empty for a whole table.
	table, column string
	// statement is the DDL that made the draft, and version is the table's schema version just after it.
	// Both are empty until the statement is known to have run.
	statement, version string
}

func (d draft) changedError() error {
	return fmt.Errorf("%w: %s has changed since it was described", backend.ErrConflict, d.table)
}

// definedObject finds the table in a statement of TableSQL, and the column if it adds one.
var definedObject = regexp.MustCompile(`^\w+ TABLE (` + quotedPart + `\.` + quotedPart + `)(?: ADD COLUMN (` + quotedPart + `))?`)

// Define implements backend.Schema.
func (s *session) Define(ctx context.Context, statement string) error {
	match := definedObject.FindStringSubmatch(statement)
	if match == nil {
		return fmt.Errorf("%.60q does not create a table or a column", statement)
	}
	if start, found := strings.CutSuffix(statement, binaryCollation); found {
		statement = start + "CHARSET=utf8mb4 COLLATE=" + s.flavor.binaryCollation
	}
	wanted := draft{table: match[1], column: unquoteName(match[2]), statement: statement}

	other, err := s.engine.lockDrafts(ctx, wanted.table)
	if err != nil {
		return err
	}
	defer other.discard()
	if err := other.makeDraft(ctx, wanted); err != nil {
		return classify(err)
	}
	s.defined = append(s.defined, wanted)
	// This also locks the row, which keeps other streams from replacing the draft until the transaction ends.
	return classify(s.forgetDraft(ctx, wanted))
}

// lockDrafts returns a session outside any transaction, which alone can change a table's drafts
// until it is discarded. That takes a user lock, since DDL would end any other.
func (e *Engine) lockDrafts(ctx context.Context, quotedTable string) (*session, error) {
	s, err := e.connectFrom(ctx, e.ddl)
	if err != nil {
		return nil, err
	}
	if err := s.takeDraftsLock(ctx, quotedTable); err != nil {
		s.discard()
		return nil, err
	}
	return s, nil
}

func (s *session) takeDraftsLock(ctx context.Context, quotedTable string) error {
	// The wait for locks is short, because DDL that waits holds up all the table's readers.
	// wait_timeout ends the lock of a client that froze.
	if _, err := s.ExecContext(ctx, "SET wait_timeout = 15, "+shortLockWait); err != nil {
		return err
	}
	name := s.engine.userLock("drafts\x00" + quotedTable)
	locked, err := backend.ScanValue[bool](s.QueryRowContext(ctx, "SELECT GET_LOCK(?, 5) <=> 1", name))
	if err != nil {
		return err
	}
	if !locked {
		return fmt.Errorf("%w: %s is being defined", backend.ErrLocked, quotedTable)
	}
	return nil
}

// readDrafts returns a table's drafts. rest is SQL that follows the condition on the table, and args are its arguments.
func (s *session) readDrafts(ctx context.Context, quotedTable, rest string, args ...any) ([]draft, error) {
	scan := func(row backend.Scanner) (draft, error) {
		d := draft{table: quotedTable}
		err := row.Scan(&d.column, &d.statement, &d.version)
		return d, err
	}
	query := s.engine.dialect.expand("SELECT column_name, statement, version FROM own.drafts WHERE target = ? " + rest)
	return backend.Collect(ctx, s, scan, query, append([]any{quotedTable}, args...)...)
}

func (s *session) saveDraft(ctx context.Context, d draft) error {
	statement := s.engine.dialect.expand("REPLACE INTO own.drafts VALUES (?, ?, ?, ?)")
	_, err := s.ExecContext(ctx, statement, d.table, d.column, d.statement, d.version)
	return err
}

// forgetDraft deletes a draft's row. For a whole table it also deletes those that an earlier table of its name has left.
func (s *session) forgetDraft(ctx context.Context, d draft) error {
	statement, args := "DELETE FROM own.drafts WHERE target = ?", []any{d.table}
	if d.column != "" {
		statement += " AND column_name = ?"
		args = append(args, d.column)
	}
	_, err := s.ExecContext(ctx, s.engine.dialect.expand(statement), args...)
	return err
}

// makeDraft runs a draft's statement, unless an earlier try has. The session is from lockDrafts.
func (s *session) makeDraft(ctx context.Context, wanted draft) error {
	reused, err := s.reuseOrDrop(ctx, wanted)
	if err != nil || reused {
		return err
	}
	if err := s.saveDraft(ctx, draft{table: wanted.table, column: wanted.column}); err != nil {
		return err
	}
	if _, err := s.ExecContext(ctx, wanted.statement); err != nil {
		reason, objects := objectionToDDL(err)
		if !objects {
			return err
		}
		if err := s.forgetDraft(ctx, wanted); err != nil {
			return err
		}
		return table.Unfit("%s", reason)
	}
	definition, err := s.showCreateTable(ctx, wanted.table)
	if err != nil {
		return err
	}
	wanted.version = versionOf(definition)
	return s.saveDraft(ctx, wanted)
}

// reuseOrDrop reports whether an earlier try has left just the wanted draft. If that left another, it is dropped.
func (s *session) reuseOrDrop(ctx context.Context, wanted draft) (reused bool, err error) {
	// This waits for a transaction that is deleting the row.
	drafts, err := s.readDrafts(ctx, wanted.table, "AND column_name = ? FOR UPDATE", wanted.column)
	if err != nil {
		return false, err
	}
	exists, err := s.hasCreated(ctx, wanted)
	if err != nil || !exists {
		return false, err
	}
	if len(drafts) == 0 {
		return false, wanted.changedError() // Another declaration has made it, and has committed.
	}
	untouched, err := s.isUntouched(ctx, drafts[0])
	switch {
	case err != nil:
		return false, err
	case !untouched:
		return false, wanted.changedError()
	case drafts[0].statement == wanted.statement:
		return true, nil
	}
	return false, s.dropDraft(ctx, drafts[0])
}

// dropDraft drops a table or a column, unless it is no longer untouched. The session is from lockDrafts.
func (s *session) dropDraft(ctx context.Context, d draft) error {
	drop := "DROP TABLE " + d.table
	if d.column != "" {
		drop = "ALTER TABLE " + d.table + " DROP COLUMN " + quote(d.column)
	}
	err := s.execIfUntouched(ctx, d, drop)
	if isDenied(err) {
		return table.Unfit("an unfinished declaration left it with other types, and the database user may not lock and drop it: "+
			"if it is still empty, run %s", drop)
	}
	return err
}

// execIfUntouched checks a draft and runs a statement, both under a lock on its table. Without the lock, the
// check would miss a row that is not yet committed, and a DROP would wait for that commit and then take the row.
func (s *session) execIfUntouched(ctx context.Context, d draft, statement string) error {
	if _, err := s.ExecContext(ctx, "LOCK TABLES "+d.table+" WRITE"); err != nil {
		return err
	}
	// After an error the session is discarded, which ends the lock.
	untouched, err := s.isUntouched(ctx, d)
	if err != nil {
		return err
	}
	if !untouched {
		return d.changedError()
	}
	if _, err := s.ExecContext(ctx, statement); err != nil {
		return err
	}
	_, err = s.ExecContext(ctx, "UNLOCK TABLES")
	return err
}

// undoDraft drops what a transaction has defined, unless it committed, so that a refused declaration leaves nothing.
// The transaction must have ended.
func (e *Engine) undoDraft(d draft) error {
	ctx, cancel := context.WithTimeout(context.Background(), rollbackTimeout)
	defer cancel()
	s, err := e.lockDrafts(ctx, d.table)
	if err != nil {
		return err
	}
	defer s.discard()
	// This waits for another declaration that has taken the draft over, and is deleting the row.
	drafts, err := s.readDrafts(ctx, d.table, "AND column_name = ? FOR UPDATE", d.column)
	if err != nil || len(drafts) == 0 {
		return err
	}
	// Checking first spares the lock on a table that someone is using.
	if untouched, err := s.isUntouched(ctx, drafts[0]); err != nil || !untouched {
		return err
	}
	if err := s.dropDraft(ctx, drafts[0]); err != nil {
		return err
	}
	return s.forgetDraft(ctx, d)
}

// hasCreated reports whether a draft's table or column exists, with the comment that mergeq gives to its columns.
func (s *session) hasCreated(ctx context.Context, d draft) (bool, error) {
	name, _ := parseName(d.table)
	columns, err := backend.Collect(ctx, s, scanColumn, selectColumns, name.database, name.table)
	isCreated := func(c columnInfo) bool {
		return (d.column == "" || c.name == d.column) && strings.HasPrefix(c.comment, typeComment)
	}
	return slices.ContainsFunc(columns, isCreated), err
}

// isUntouched reports whether a draft exists as mergeq made it, and holds nothing.
func (s *session) isUntouched(ctx context.Context, d draft) (bool, error) {
	if exists, err := s.hasCreated(ctx, d); err != nil || !exists {
		return false, err
	}
	holdsValue := "true"
	if d.column != "" {
		holdsValue = quote(d.column) + " IS NOT NULL"
	} else if d.version != "" {
		definition, err := s.showCreateTable(ctx, d.table)
		if err != nil || versionOf(definition) != d.version {
			return false, err
		}
	}
	_, err := backend.ScanValue[int](s.QueryRowContext(ctx, "SELECT 1 FROM "+d.table+" WHERE "+holdsValue+" LIMIT 1"))
	if errors.Is(err, sql.ErrNoRows) {
		return true, nil
	}
	return false, err
}

// withoutDrafts removes the draft columns from a shape, or returns backend.ErrNoTable if the table itself is a draft.
func (s *session) withoutDrafts(ctx context.Context, shape *table.Shape) (*table.Shape, error) {
	drafts, err := s.readDrafts(ctx, shape.QuotedName, "")
	if err == nil && len(drafts) > 0 {
		drafts, err = s.engine.keepUntouchedDrafts(ctx, drafts)
	}
	if err != nil {
		return nil, fmt.Errorf("database: describe %s: %w", shape.QuotedName, classify(err))
	}
	for _, d := range drafts {
		if d.column == "" {
			return nil, backend.ErrNoTable
		}
		shape.Fields = slices.DeleteFunc(shape.Fields, func(f table.Field) bool { return f.Name == d.column })
	}
	return shape, nil
}

// keepUntouchedDrafts returns those of a table's drafts that are untouched, and forgets the others for good.
// It has its own connection, since reading the table in a transaction would lock Define out.
func (e *Engine) keepUntouchedDrafts(ctx context.Context, drafts []draft) ([]draft, error) {
	s, err := e.lockDrafts(ctx, drafts[0].table)
	if err != nil {
		return nil, err
	}
	defer s.discard()
	var kept []draft
	for _, d := range drafts {
		untouched, err := s.isUntouched(ctx, d)
		if err != nil {
			return nil, err
		}
		if untouched {
			kept = append(kept, d)
			continue
		}
		if err := s.forgetDraft(ctx, d); err != nil {
			return nil, err
		}
	}
	return kept, nil
}
