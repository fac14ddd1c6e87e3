package sqlite

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/mattn/go-sqlite3"

	"mergeq/database/backend"
	"mergeq/table"
)

// tableInMessage finds the table in the messages that name one. A trigger's statements give them too.
var tableInMessage = regexp.MustCompile(`^(?:NOT NULL|UNIQUE) constraint failed: ([^.]+)\.`)

// classify tells a row's fault from the database's. Some errors have no code of their own, so it has to read their text.
func classify(err error) error {
	e, ok := errors.AsType[sqlite3.Error](err)
	if !ok {
		return err
	}
	if e.Code == sqlite3.ErrBusy {
		return fmt.Errorf("%w: %w", backend.ErrLocked, err)
	}
	message := e.Error()
	if fault, ok := faultOf(e); ok {
		refusal := &backend.Refusal{Fault: fault, Reason: message}
		if match := tableInMessage.FindStringSubmatch(message); match != nil {
			refusal.Table = match[1]
		}
		return refusal
	}
	if strings.HasPrefix(message, "no such table") || strings.HasPrefix(message, "no such column") {
		return fmt.Errorf("%w: %w", table.ErrSchemaChanged, err)
	}
	return err
}

// faultOf returns what a row ran into, or false if the error is no row's fault.
func faultOf(e sqlite3.Error) (backend.Fault, bool) {
	message := e.Error()
	if strings.HasPrefix(message, "FOREIGN KEY") {
		return backend.ForeignKey, true // ON DELETE RESTRICT has a trigger's code.
	}
	switch e.ExtendedCode {
	case sqlite3.ErrConstraintForeignKey:
		return backend.ForeignKey, true
	case sqlite3.ErrConstraintUnique, sqlite3.ErrConstraintPrimaryKey, sqlite3.ErrConstraintRowID:
		return backend.Uniqueness, true
	case sqlite3.ErrConstraintTrigger:
		return backend.Trigger, true
	}
	switch e.Code {
	case sqlite3.ErrConstraint, sqlite3.ErrMismatch, sqlite3.ErrTooBig:
		return backend.OwnValues, true
	}
	// These two come from a function in a constraint, index or generated column.
	return backend.OwnValues, message == "malformed JSON" || message == "integer overflow"
}

// classifyChange is classify for a statement that changes t's rows.
func (s *session) classifyChange(ctx context.Context, t *table.Table, err error) error {
	classified := classify(err)
	refusal, ok := errors.AsType[*backend.Refusal](classified)
	if !ok {
		return classified
	}
	if s.transactionEnded() {
		return fmt.Errorf("a trigger rolled back the whole transaction, so no write can be set aside: make it RAISE(ABORT): %w", err)
	}
	return s.hideOtherCheck(ctx, t, refusal)
}

func (s *session) transactionEnded() bool {
	var ended bool
	_ = s.Raw(func(raw any) error { // If the connection is gone, the next statement says so.
		ended = raw.(*sqlite3.SQLiteConn).AutoCommit()
		return nil
	})
	return ended
}

// hideOtherCheck rewords the refusal of a CHECK that is not t's own, which a trigger has met.
// SQLite quotes the constraint, and so another table's columns, without saying whose it is.
func (s *session) hideOtherCheck(ctx context.Context, t *table.Table, refusal *backend.Refusal) error {
	check, ok := strings.CutPrefix(refusal.Reason, "CHECK constraint failed: ")
	if !ok {
		return refusal
	}
	const ownsCheck = `SELECT EXISTS (SELECT 1 FROM sqlite_schema
		WHERE type = 'table' AND '"' || replace(name, '"', '""') || '"' = ?1 AND instr(sql, ?2))`
	var own bool
	if err := s.QueryRowContext(ctx, ownsCheck, t.Shape.QuotedName, check).Scan(&own); err != nil {
		return err
	}
	if !own {
		refusal.Reason = "the write breaks a constraint of another table"
	}
	return refusal
}
