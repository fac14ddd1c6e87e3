package database

import (
	"errors"
	"fmt"

	"mergeq/database/backend"
	"mergeq/table"
)

var (
	// ErrNoTable means that the database has no table of that name, or the ledger no such stream.
	ErrNoTable = backend.ErrNoTable
	// ErrNoRevision means that the ledger does not know a revision of a table.
	ErrNoRevision = errors.New("the database does not know that one, as can happen after a restore")
	// ErrConflict means that a transaction lost to another, and may succeed if run again.
	ErrConflict = backend.ErrConflict
	// ErrLocked means that another transaction held something for longer than LockWait.
	ErrLocked = backend.ErrLocked
	// ErrMismatch means that a statement changed another number of rows than was planned,
	// as when a cascade or a trigger gets there first.
	ErrMismatch = errors.New("the database changed another number of rows than planned")
	// ErrSkipped is the ErrMismatch of a store that is complete, but for rows that triggers chose to skip.
	ErrSkipped = fmt.Errorf("%w: a trigger skipped some", ErrMismatch)
	// ErrCommitUnknown marks a commit that may or may not have happened.
	ErrCommitUnknown = errors.New("the outcome of the commit is unknown")
)

// A Refusal is the database refusing a row for its contents. No other error is a write's fault.
type Refusal = backend.Refusal

// A Fault is what a refused row ran into.
type Fault = backend.Fault

// The faults, which package backend describes.
const (
	OwnValues  = backend.OwnValues
	Uniqueness = backend.Uniqueness
	ForeignKey = backend.ForeignKey
	Trigger    = backend.Trigger
)

// IsRowFault reports whether err is about the rows that were stored, and not about the database.
func IsRowFault(err error) bool {
	_, refused := errors.AsType[*Refusal](err)
	return refused || errors.Is(err, ErrMismatch)
}

// IsGone reports whether an error of Describe means that the name is no longer a table's.
func IsGone(err error) bool {
	_, unfit := errors.AsType[*table.DefinitionError](err)
	return unfit || errors.Is(err, ErrNoTable)
}
