// Package backend is the contract between package database and one kind of database, as
// database/sql/driver is for database/sql. Services have no need of it.
//
// An [Engine] opens sessions. A [Session] is one connection: it runs statements, describes the
// users' tables ([Schema]) and moves sets of their rows ([Rows]). The engine's [Dialect] supplies
// the text of the statements that package database runs itself, so that has no SQL of its own. The SQL
// that begins a transaction and takes the stream's lock is the Engine's. What only some
// databases can do is in optional interfaces of a Session: [Collator], [ConstraintChecker], [Pipeliner],
// [RejectSplitter], [RowSecurity] and [Surveyor]. An Engine may also be a [GroupConnector].
//
// docs/architecture.md has the steps to add a database, and package migrations lists mergeq's own tables.
package backend

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"mergeq/table"
)

// LockWait is how long a transaction waits for a lock of the application's. It is short
// because the transaction holds other rows meanwhile, which the application may want.
const LockWait = 250 * time.Millisecond

// An Engine is one database. Its methods are safe for concurrent use.
type Engine interface {
	Connector
	Pairable
	// Dialect returns the engine's SQL.
	Dialect() Dialect
	// Migrate creates or upgrades mergeq's own tables, safely when servers start together.
	Migrate(ctx context.Context) error
	Close() error
}

// A Connector opens sessions. The caller must Release each.
type Connector interface {
	// Connect returns a session outside any transaction. Each of its statements sees one moment.
	Connect(ctx context.Context) (Session, error)
	// Snapshot returns a session whose reads all see one moment. It cannot write, and blocks no writer.
	Snapshot(ctx context.Context) (Session, error)
	// Begin returns a session in a transaction that has locked the stream's row of mergeq's table
	// "tables", creating it if need be. A frozen holder of that lock delays Begin for a bounded time.
	// The session sees all that the previous holder committed, and waits only LockWait for further locks.
	Begin(ctx context.Context, stream string) (Session, error)
	// Blocker describes whom the transaction that holds the stream's lock is waiting for, or returns "".
	Blocker(ctx context.Context, stream string) (string, error)
}

// Pairable is what it takes to pair a database with a queue.
type Pairable interface {
	// Name returns the database's name, which a copy beside it cannot share.
	Name(ctx context.Context) (string, error)
	// Write runs one statement as a transaction of its own, and returns how many rows it changed.
	// If the application can lock the whole database, Write waits only LockWait, and then returns ErrLocked.
	Write(ctx context.Context, statement Statement) (int64, error)
}

// A Session is one connection, for one goroutine. Nothing that it sets outlives its transaction.
type Session interface {
	Querier
	Schema
	Dependencies
	Rows
	// Lock locks a second stream's row in a session from Begin, and inserts the row if it is
	// missing. It waits only LockWait, and then returns ErrLocked.
	Lock(ctx context.Context, stream string) error
	// Release rolls back what was not committed, and gives the connection back.
	Release()
}

// A Querier runs the statements of the engine's Dialect. *sql.Conn is one.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Schema reads and changes the shapes of tables.
type Schema interface {
	// Describe reads a table, named as users write it in SQL. It returns ErrNoTable, or a
	// table.DefinitionError for something that cannot be a target, such as one of mergeq's own tables.
	//
	// Rows are merged in Go, so what the shape leaves out can give wrong rows without an error. It must have:
	//   - QuotedName, SchemaVersion, PrimaryKey, Unique, and Fields in the table's order.
	//   - SelfCascading, Routed and Rewritten, wherever they are true.
	//   - Each field's Name, Type, SQL, NotNull, Default, Generated and Identity.
	//   - All that makes the database round, cut or refuse a value: Bits, Precision, Scale,
	//     Significant, Tick, Length, Labels, Element and NumericAffinity.
	//   - All that makes it hold different texts equal: Padded, Folding, Collation, and Opaque for a type that mergeq lacks.
	//
	// Partial, Holds, HoldsInfinity and Network allow more keys, types and values, and may be left out.
	// Inheritable, WithoutRowID and OperatorSchema are for the engine's own statements. A Surveyor sets Spelling.
	Describe(ctx context.Context, name string) (*table.Shape, error)
	// DescribeOwn reads one of mergeq's own tables, named without schema or prefix.
	DescribeOwn(ctx context.Context, name string) (*table.Shape, error)
	// SchemaVersion returns the table's current Shape.SchemaVersion, which then holds until the transaction ends.
	SchemaVersion(ctx context.Context, shape *table.Shape) (string, error)
	// QuotedName returns the Shape.QuotedName that a table created under this name would have.
	QuotedName(ctx context.Context, name string) (string, error)
	// Define runs a statement of TableSQL, or returns a table.DefinitionError if the database will not
	// have such a table. The transaction and its lock must outlast it, so a database whose DDL commits
	// needs another connection. There, a rollback may leave the empty table or column behind.
	Define(ctx context.Context, statement string) error
}

// Dependencies tells how a table's statements can reach other rows than they name.
type Dependencies interface {
	// Triggers says when users' triggers can run during the table's statements, also through a cascade.
	Triggers(ctx context.Context, shape *table.Shape) (TriggerTiming, error)
	// Links returns the foreign keys from the table and to it.
	Links(ctx context.Context, shape *table.Shape) ([]Link, error)
}

// A TriggerTiming is when triggers can change rows without the database noticing a conflict.
type TriggerTiming int

// The timings.
const (
	NoTriggers TriggerTiming = iota
	BetweenStatements
	BetweenRows
)

// A Link is a foreign key between two tables, each named by its Shape.QuotedName.
type Link struct{ Child, Parent string }

// Rows moves sets of rows. Rows are found by their key columns, and columns index t.Open.
//
// The methods that write return how many rows they found, whether or not a value differed, or
// a *Refusal. They check every constraint at once, deferred ones too. After a Refusal the caller
// rolls back to a savepoint, and the transaction must then be able to go on.
//
// Any method wraps ErrLocked if it waited LockWait for a lock in vain, and ErrConflict if the database
// gave the transaction up for another's sake, as in a deadlock. Callers retry on those two.
//
// Rejects and dedup entries are stored through Rows too, in the tables that DescribeOwn describes.
type Rows interface {
	// Load fills in the columns of each row that exists, and passes its index to found.
	// With lock, no other transaction changes those rows until this one ends.
	Load(ctx context.Context, t *table.Table, columns []int, rows []table.Row, lock bool, found func(i int)) error
	// Page visits the rows of a query, in key order or else in a stable one, until visit returns false.
	Page(ctx context.Context, t *table.Table, query PageQuery, visit func(Bookmark) bool) error
	// Delete removes the rows.
	Delete(ctx context.Context, t *table.Table, rows []table.Row) (int64, error)
	// Update sets the columns, except in the rows where they are absent.
	Update(ctx context.Context, t *table.Table, columns []int, rows []table.Row) (int64, error)
	// Insert adds rows, in order, with just those columns.
	Insert(ctx context.Context, t *table.Table, columns []int, rows []table.Row) (int64, error)
}

// A PageQuery chooses the rows of a page.
type PageQuery struct {
	// Prefix, unless it is nil, has values for the key's first columns but not for all, and chooses the rows with those.
	Prefix table.Row
	// After is a row that an earlier page of the same Prefix had. This one begins after it.
	// If the last columns of its key are absent, the page begins after all the rows that share the others.
	After Bookmark
	Limit int
	// Columns are those to read besides the key's. Nil reads all.
	Columns []int
}

// SplitKey returns the key's columns that the prefix fixes, and the rest, which order the page. Comparing only
// those with the bookmark lets an index seek to it, where the whole key would scan from the start of the prefix.
func (q *PageQuery) SplitKey(t *table.Table) (fixed, rest []int) {
	n := 0
	for q.Prefix != nil && q.Prefix[t.KeyColumns[n]].State != table.Absent {
		n++
	}
	return t.KeyColumns[:n], t.KeyColumns[n:]
}

// ReadColumns returns the columns to read: those of the key, in its order, and then the others.
func (q *PageQuery) ReadColumns(t *table.Table) []int {
	chosen := q.Columns
	if chosen == nil {
		chosen = AllColumns(t)
	}
	columns := slices.Clone(t.KeyColumns)
	for _, index := range chosen {
		if !t.Open[index].IsKey {
			columns = append(columns, index)
		}
	}
	return columns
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

// KnownColumns returns some key columns up to the first for which the bookmark has no value. A page must compare
// only those. With a null for each of the others, an index could not seek past the rows that share them.
func (b Bookmark) KnownColumns(columns []int) []int {
	if b.Row == nil || b.StoredKey != nil {
		return columns
	}
	for i, index := range columns {
		if b.Row[index].State == table.Absent {
			return columns[:i]
		}
	}
	return columns
}

// A Collator is a Session that describes fields as table.FoldCollated, and so must say which of their texts are equal.
type Collator interface {
	// CollationKeys is a table.CollateFunc. It reads no table, and bounds the size of its statements itself.
	CollationKeys(ctx context.Context, collation string, texts []string) ([]string, error)
}

// A ConstraintChecker is a Session that can evaluate constraints as expressions. Without it,
// the write that breaks one is found by storing ever smaller sets of rows.
type ConstraintChecker interface {
	// ConstraintCheck returns a check that lasts until the transaction ends, or nil if no constraint can be evaluated.
	ConstraintCheck(ctx context.Context, t *table.Table) (*ConstraintCheck, error)
}

// A ConstraintCheck asks the database which rows some of a table's constraints would refuse, without
// storing them. It never refuses a row that could be stored, and may pass one that cannot.
type ConstraintCheck struct {
	// Columns are those that the rows must have.
	Columns []int
	// Ask passes the index of each refused row to refused.
	Ask func(ctx context.Context, rows []table.Row, refused func(i int, reason string)) error
}

// A Pipeliner is a Session that can send several statements in one round trip.
type Pipeliner interface {
	// Pipeline runs statements in order, until one fails. It returns the index of the last that may
	// have run. After a lost connection or the end of ctx, that is the last of them all.
	Pipeline(ctx context.Context, statements []Statement) (last int, err error)
}

// RejectHeadBytes is how much of its write a reject's row holds, if the Session is a RejectSplitter. The rest is its tail.
const RejectHeadBytes = 1 << 20

// A RejectSplitter is a Session that may be unable to store a value as large as a record of the queue.
// It keeps the tails of open rejects apart from their rows, and its Dialect counts them in a page's size.
type RejectSplitter interface {
	AddRejectTail(ctx context.Context, stream string, id int64, tail string) error
	// RejectTail returns "" if the reject has none.
	RejectTail(ctx context.Context, stream string, id int64) (string, error)
	// PruneRejectTails deletes the tails of the stream's rejects that have been deleted.
	PruneRejectTails(ctx context.Context, stream string) error
}

// RowSecurity is a Session whose database can hide rows from its user, with no error.
type RowSecurity interface {
	// Policies says what may be hidden from this session. It is asked only if shape.Rewritten is set.
	Policies(ctx context.Context, shape *table.Shape) (Policies, error)
}

// Policies says which statements row security may keep from a row.
type Policies struct{ HideFromLoad, HideFromDelete bool }

// A Surveyor is a Session whose schema does not say how times and UUIDs are spelled, so that it
// has to look at the rows. Its methods return t.Shape itself if they learn nothing new.
type Surveyor interface {
	// Survey reads every row, and returns t's shape with the spellings of its open columns.
	// It returns a table.DefinitionError if mergeq could not write to the table correctly.
	Survey(ctx context.Context, t *table.Table) (*table.Shape, error)
	// Sample is a Survey of a few rows. Unless all is set, it looks only at the key and at
	// columns of no known spelling. A transaction that writes gets table.ErrSchemaChanged for a mixed key.
	Sample(ctx context.Context, t *table.Table, all bool) (*table.Shape, error)
}
