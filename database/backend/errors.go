package backend

import "errors"

var (
	// ErrNoTable means that the database has no table of that name.
	ErrNoTable = errors.New("the database has no such table")
	// ErrConflict means that a transaction lost to another, and may succeed if run again.
	ErrConflict = errors.New("lost to another transaction")
	// ErrLocked means that another transaction held something for longer than LockWait.
	ErrLocked = errors.New("another transaction holds a lock")
)

// A Fault is what a refused row ran into.
type Fault int

// The faults.
const (
	// OwnValues is a fault that the row has whatever the other rows hold.
	OwnValues Fault = iota
	Uniqueness
	ForeignKey
	// Trigger is an exception raised by users' code, which may depend on anything.
	Trigger
)

// A Refusal is the database refusing a row for its contents. No other error is a write's fault.
// An engine that is in doubt returns a plain error, which stops the update and loses nothing.
type Refusal struct {
	Fault  Fault
	Reason string
	// Table is set if the constraint may be another table's, as when a trigger or a delete
	// breaks it. It is that table's name, without schema or quotes.
	Table string
}

func (r *Refusal) Error() string { return r.Reason }
