package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"mergeq/database/backend"

	"github.com/jackc/pgx/v5/pgconn"

	"mergeq/table"
)

const (
	lockNotAvailable = "55P03"
	undefinedTable   = "42P01"
	undefinedColumn  = "42703"
	invalidSchema    = "3F000"
	noRight          = "42501"
	sequenceSpent    = "2200H"
	internalError    = "XX000"
	readOnly         = "25006"
	untranslatable   = "22P05"
)

func code(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// classify tells a row's fault from the database's. An unknown code is the database's,
// because stopping loses nothing.
func classify(err error) error {
	e, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	switch code := e.Code; {
	// A RAISE is the row's fault. One with a constraint's code goes on to that constraint's case.
	case raised(e) && !strings.HasPrefix(code, "23"):
		return refusal(backend.Trigger, e)
	case code == lockNotAvailable:
		return fmt.Errorf("%w: %w", backend.ErrLocked, err)
	case code == "40001", code == "40P01":
		return fmt.Errorf("%w: %w", backend.ErrConflict, err)
	case code == undefinedTable, code == undefinedColumn:
		return fmt.Errorf("%w: %w", table.ErrSchemaChanged, err)
	case code == "23503", code == "23001":
		return refusal(backend.ForeignKey, e)
	case code == "23505", code == "23P01":
		return refusal(backend.Uniqueness, e)
	case code == "22P03", code == "22P04", // Binary data that does not parse is mergeq's fault.
		code == sequenceSpent:
		return err
	case strings.HasPrefix(code, "P0"), code == "27000": // 27000: a trigger changed a row before the statement reached it.
		return refusal(backend.Trigger, e)
	case strings.HasPrefix(code, "22"), strings.HasPrefix(code, "23"), code == "44000",
		code == "54000" && e.Routine != "GetNewTransactionId" && e.Routine != "GetNewMultiXactId",
		code == noRight && e.Routine == "ExecWithCheckOptions": // A policy refused this row, and no right is missing.
		return refusal(backend.OwnValues, e)
	}
	return err
}

// raised reports whether an error comes from a RAISE statement, whose author may choose any code.
// An error that a handler only passes on keeps the routine that it first came from.
func raised(e *pgconn.PgError) bool { return e.Routine == "exec_stmt_raise" }

// objection returns the database's error if it is about what a statement says or is given,
// rather than about the database's state.
func objection(err error) *pgconn.PgError {
	e, ok := errors.AsType[*pgconn.PgError](err)
	if ok && (e.Code == internalError || slices.Contains([]string{"0A", "3F", "42", "54"}, e.Code[:2])) {
		return e
	}
	return nil
}

// refusal leaves out the error's detail, which can show columns that are not declared.
func refusal(fault backend.Fault, e *pgconn.PgError) error {
	refusal := &backend.Refusal{Fault: fault, Reason: fmt.Sprintf("%s (SQLSTATE %s)", e.Message, e.Code)}
	// Where is set inside a trigger or a cascade. Outside those, another name is only a partition's.
	if fault == backend.ForeignKey || e.Where != "" {
		refusal.Table = e.TableName
	}
	return refusal
}
