// Package database is the database: users' rows, and mergeq's own ledger of definitions,
// checkpoints, rejects and history. It knows no merge rule.
//
// DB and Tx hold all that is the same in every database. An Engine supplies the rest.
package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"mergeq/table"
)

var (
	// ErrNoTable means that the database has no table of that name.
	ErrNoTable = errors.New("the database has no such table")
	// ErrConflict means that a transaction lost to another, and may succeed if run again.
	ErrConflict = errors.New("lost to another transaction")
	// ErrLocked means that another transaction held something for longer than LockWait.
	ErrLocked = errors.New("another transaction holds a lock")
	// ErrMismatch means that a statement changed another number of rows than was planned,
	// as when a cascade or a trigger gets there first.
	ErrMismatch = errors.New("the database changed another number of rows than planned")
	// ErrSkipped is the ErrMismatch of a store that is complete, but for rows that triggers chose to skip.
	ErrSkipped = fmt.Errorf("%w: a trigger skipped some", ErrMismatch)
	// ErrCommitUnknown marks a commit that may or may not have happened.
	ErrCommitUnknown = errors.New("the outcome of the commit is unknown")
)

// LockWait is how long a transaction waits for a lock of the application's. It is short
// because the transaction holds other rows meanwhile, which the application may want.
const LockWait = 250 * time.Millisecond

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
type Refusal struct {
	Fault  Fault
	Reason string
	// Table is set if the constraint may be another table's, as when a trigger or a delete
	// breaks it. It is that table's name, without schema or quotes.
	Table string
}

func (r *Refusal) Error() string { return r.Reason }

// An Engine is one kind of database. Its methods are safe for concurrent use.
type Engine interface {
	Identity
	// Migrate creates or upgrades mergeq's own tables, safely when servers start together.
	Migrate(ctx context.Context) error
	// Spell turns SQL that says "own." before mergeq's tables, and $1 for parameters, into the engine's.
	Spell(query string) string
	// Connect returns a session outside any transaction.
	Connect(ctx context.Context) (Session, error)
	// Begin returns a session in a transaction that has locked the named row of own.tables,
	// creating it if need be. A frozen holder of that lock delays it for a bounded time.
	Begin(ctx context.Context, name string) (Session, error)
	// Snapshot returns a session whose reads all see one moment. It cannot write, and blocks no writer.
	Snapshot(ctx context.Context) (Session, error)
	// Blocker describes whom the transaction that holds the named row is waiting for, or returns "".
	Blocker(ctx context.Context, name string) (string, error)
	Close() error
}

// A Session is one connection. Nothing that it sets outlives its transaction.
type Session interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	Schema
	Rows
	// Release rolls back what was not committed, and gives the connection back.
	Release()
}

// Schema reads and changes the shapes of tables.
type Schema interface {
	// Describe reads a table, named as users spell it. It returns ErrNoTable, or a
	// table.DefinitionError for something that cannot be a target.
	Describe(ctx context.Context, name string) (*table.Shape, error)
	// DescribeOwn reads one of mergeq's own tables.
	DescribeOwn(ctx context.Context, name string) (*table.Shape, error)
	// SchemaVersion returns the table's current Shape.SchemaVersion, which then holds until the transaction ends.
	SchemaVersion(ctx context.Context, shape *table.Shape) (string, error)
	// Triggers says when users' triggers can run during the table's statements, also through a cascade.
	Triggers(ctx context.Context, shape *table.Shape) (TriggerTiming, error)
	// Policies says what row security may hide from this session.
	Policies(ctx context.Context, shape *table.Shape) (Policies, error)
	// Links returns the foreign keys from the table and to it.
	Links(ctx context.Context, shape *table.Shape) ([]Link, error)
	// FullName returns the Shape.QuotedName that a table created under this name would have.
	FullName(ctx context.Context, name string) (string, error)
	// Define runs a CREATE TABLE or ALTER TABLE. It returns a table.DefinitionError if the
	// database will not have such a table.
	Define(ctx context.Context, statement string) error
	// ColumnType returns the SQL type for a new column.
	ColumnType(t table.Type) string
}

// A TriggerTiming is when triggers can change rows without the database noticing a conflict.
type TriggerTiming int

// The timings.
const (
	NoTriggers TriggerTiming = iota
	BetweenStatements
	BetweenRows
)

// Policies says which statements row security may keep from a row, with no error.
type Policies struct{ HideFromLoad, HideFromDelete bool }

// A Link is a foreign key between two tables, each named by its Shape.QuotedName.
type Link struct{ Child, Parent string }

// Rows moves sets of rows. Rows are found by their key columns, and columns index t.Open.
// The methods that write return how many rows they changed, or a *Refusal.
type Rows interface {
	// Load fills in the columns of each row that exists, and passes its index to found.
	// With lock, no other transaction changes those rows until this one ends.
	Load(ctx context.Context, t *table.Table, columns []int, rows []table.Row, lock bool, found func(i int)) error
	// Page visits up to limit rows after a bookmark, in key order or else in a stable one, until visit returns false.
	Page(ctx context.Context, t *table.Table, after Bookmark, limit int, visit func(Bookmark) bool) error
	// ConstraintCheck returns a ConstraintCheck for the table, or nil.
	ConstraintCheck(ctx context.Context, t *table.Table) (*ConstraintCheck, error)
	Delete(ctx context.Context, t *table.Table, rows []table.Row) (int64, error)
	// Update sets the columns, except in the rows where they are absent.
	Update(ctx context.Context, t *table.Table, columns []int, rows []table.Row) (int64, error)
	// Insert adds rows, in order, with just those columns.
	Insert(ctx context.Context, t *table.Table, columns []int, rows []table.Row) (int64, error)
}

// A Bookmark is a row and its place in a table. The zero Bookmark is before the first row.
type Bookmark struct {
	Row table.Row
	// Place locates a row of a table without a key.
	Place []int64
	// StoredKey is the key exactly as it is stored, where Row may not give that back.
	// Each part is an int64, float64, string or []byte.
	StoredKey []any
}
