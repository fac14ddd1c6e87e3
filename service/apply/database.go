package apply

import (
	"context"

	"mergeq/database"
	"mergeq/service/dedup"
	"mergeq/table"
)

// A Database is what a job needs of one transaction. Run calls it from one goroutine.
type Database struct {
	Rows   Rows
	Ledger Ledger
	// Dedup has the ids and idempotency keys that came before. If it is zero, none did.
	Dedup dedup.Storage
	// Collator may be nil unless a table has a collated key.
	Collator Collator
	// Savepoints may be nil if Rows never refuses a change.
	Savepoints Savepoints
}

// InTx returns the Database of a real transaction.
func InTx(tx *database.Tx) Database {
	return Database{Rows: tx.Rows, Ledger: tx.Ledger, Dedup: dedup.Storage{Ledger: tx.Ledger}, Collator: tx.Rows, Savepoints: tx}
}

// Rows are the users' tables.
type Rows interface {
	// Load locks those of the rows that exist, fills in their columns, and passes the index of each to found.
	Load(ctx context.Context, t *table.Table, columns []int, rows []table.Row, found func(i int)) error
	// Store makes the changes and counts them. If the rows are at fault, database.IsRowFault holds for its error.
	Store(ctx context.Context, t *table.Table, changes table.Changes) (table.RowCounts, error)
}

// A Ledger holds a stream's remembered deletes and rejects. Each method may be given an empty slice.
type Ledger interface {
	// LoadDedupEntries fills in those of the entries that are stored. It may reorder the slice.
	LoadDedupEntries(ctx context.Context, entries []*database.DedupEntry) error
	// StoreDedupEntries stores entries that were loaded before. It may reorder the slice.
	StoreDedupEntries(ctx context.Context, entries []*database.DedupEntry) error
	AddRejects(ctx context.Context, rejects []database.Reject) error
}

// Savepoints undo part of a transaction.
type Savepoints interface {
	// Try runs fn, and undoes its changes to both the rows and the ledger if it fails with a row fault.
	Try(ctx context.Context, fn func() error) error
}

// Rows may have these abilities too. Rows that are only worked out in memory have none of them.
type (
	constraintChecker interface {
		// ConstraintCheck returns nil if none of the table's constraints can be evaluated without storing a row.
		ConstraintCheck(ctx context.Context, t *table.Table) (*database.ConstraintCheck, error)
	}
	triggerReporter interface {
		HasTriggers(ctx context.Context, t *table.Table) (bool, error)
	}
	rowHider interface {
		// HidesRows reports whether a row that Load does not find may exist all the same.
		HidesRows(ctx context.Context, t *table.Table) (bool, error)
	}
)

// The real rows must not lose one of the abilities unnoticed.
var _ interface {
	constraintChecker
	triggerReporter
	rowHider
} = (*database.Rows)(nil)

func (db Database) try(ctx context.Context, fn func() error) error {
	if db.Savepoints == nil {
		return fn()
	}
	return db.Savepoints.Try(ctx, fn)
}

func (db Database) constraintCheck(ctx context.Context, t *table.Table) (*database.ConstraintCheck, error) {
	if rows, ok := db.Rows.(constraintChecker); ok {
		return rows.ConstraintCheck(ctx, t)
	}
	return nil, nil
}

func (db Database) hasTriggers(ctx context.Context, t *table.Table) (bool, error) {
	if rows, ok := db.Rows.(triggerReporter); ok {
		return rows.HasTriggers(ctx, t)
	}
	return false, nil
}

func (db Database) hidesRows(ctx context.Context, t *table.Table) (bool, error) {
	if rows, ok := db.Rows.(rowHider); ok {
		return rows.HidesRows(ctx, t)
	}
	return false, nil
}
