package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"mergeq/database/backend"
	"mergeq/table"
)

// These are SQLSTATE codes, and classes: the first two characters of a code.
const (
	classConnection    = "08"
	classNotSupported  = "0A"
	classDataException = "22"
	classIntegrity     = "23"
	classInvalidSchema = "3F"
	classSyntaxOrRight = "42"
	classProgramLimit  = "54"
	classPLpgSQL       = "P0"

	sequenceSpent        = "2200H"
	badBinaryValue       = "22P03"
	badCopyFormat        = "22P04"
	untranslatable       = "22P05"
	restrictViolation    = "23001"
	foreignKeyViolation  = "23503"
	uniqueViolation      = "23505"
	exclusionViolation   = "23P01"
	readOnly             = "25006"
	changedByTrigger     = "27000"
	invalidSchema        = "3F000"
	serializationFailure = "40001"
	deadlock             = "40P01"
	noRight              = "42501"
	undefinedColumn      = "42703"
	undefinedTable       = "42P01"
	checkOptionViolation = "44000"
	limitExceeded        = "54000"
	lockNotAvailable     = "55P03"
	internalError        = "XX000"
)

// sqlState returns the code of an error from the database, or "".
func sqlState(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// statementFailed reports whether the server itself gave a statement up. A pooler that has lost
// the server sends an error too, which is fatal or about the connection, and proves nothing.
func statementFailed(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && e.SeverityUnlocalized == "ERROR" && !strings.HasPrefix(e.Code, classConnection)
}

// classify tells a row's fault from the database's. An unknown code is the database's,
// because stopping loses nothing.
func classify(err error) error {
	e, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	// A RAISE is the row's fault, whatever its code. One with a constraint's code counts as that constraint.
	if raised(e) && !strings.HasPrefix(e.Code, classIntegrity) {
		return refusal(backend.Trigger, e)
	}
	switch e.Code {
	case lockNotAvailable:
		return fmt.Errorf("%w: %w", backend.ErrLocked, err)
	case serializationFailure, deadlock:
		return fmt.Errorf("%w: %w", backend.ErrConflict, err)
	case undefinedTable, undefinedColumn:
		return fmt.Errorf("%w: %w", table.ErrSchemaChanged, err)
	case foreignKeyViolation, restrictViolation:
		return refusal(backend.ForeignKey, e)
	case uniqueViolation, exclusionViolation:
		return refusal(backend.Uniqueness, e)
	}
	if e.Code == changedByTrigger || strings.HasPrefix(e.Code, classPLpgSQL) {
		return refusal(backend.Trigger, e)
	}
	if isAboutOwnValues(e) {
		return refusal(backend.OwnValues, e)
	}
	return err
}

// isAboutOwnValues reports whether a row's values caused an error. Some codes have other
// causes too, which only the function of the server that raised the error tells apart.
func isAboutOwnValues(e *pgconn.PgError) bool {
	switch e.Code {
	case badBinaryValue, badCopyFormat:
		return false // That is mergeq's fault.
	case sequenceSpent:
		return false // Every row would fail alike.
	case checkOptionViolation:
		return true
	case limitExceeded:
		// A key may be too large for its index, but the database may also have run out of transaction IDs.
		return e.Routine != "GetNewTransactionId" && e.Routine != "GetNewMultiXactId"
	case noRight:
		return e.Routine == "ExecWithCheckOptions" // A policy refused this row, and no right is missing.
	default:
		return strings.HasPrefix(e.Code, classDataException) || strings.HasPrefix(e.Code, classIntegrity)
	}
}

// raised reports whether an error comes from a RAISE statement, whose author may choose any code.
// An error that a handler only passes on keeps the routine that it first came from.
func raised(e *pgconn.PgError) bool { return e.Routine == "exec_stmt_raise" }

// objection returns the database's error if it is about what a statement says or is given,
// rather than about the database's state.
func objection(err error) *pgconn.PgError {
	e, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return nil
	}
	classes := []string{classNotSupported, classInvalidSchema, classSyntaxOrRight, classProgramLimit}
	if e.Code == internalError || slices.Contains(classes, e.Code[:2]) {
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
