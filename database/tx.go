package database

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"mergeq/internal/crashpoint"
)

// A Tx is a transaction that holds one table's entry locked. That lock is the only fence
// between servers. Changes to Entry are stored by Commit.
type Tx struct {
	View
	declared bool
	// timings and policies hold what the database has said of each target during this transaction.
	timings  map[string]TriggerTiming
	policies map[string]Policies
}

// Begin locks a table's entry. The caller must Release the Tx.
func (db *DB) Begin(ctx context.Context, name string) (*Tx, error) {
	if err := db.migrate(ctx); err != nil {
		return nil, fmt.Errorf("database: %w", err)
	}
	session, err := db.engine.Begin(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("database: lock the checkpoint: %w", err)
	}
	view, err := db.view(ctx, session, name)
	if err != nil {
		session.Release()
		return nil, err
	}
	return &Tx{View: view, timings: map[string]TriggerTiming{}, policies: map[string]Policies{}}, nil
}

// Release rolls back, unless Commit succeeded.
func (tx *Tx) Release() { tx.session.Release() }

// Declare replaces the table's declaration.
func (tx *Tx) Declare(d Declaration) error {
	text, err := json.Marshal(d)
	tx.declaration, tx.declared = string(text), true
	// A count alone would repeat after a restore, and a server could keep the definition that was lost.
	tx.Generation = max(tx.Generation+1, time.Now().UnixMilli())
	return err
}

// Commit stores the entry and commits. It wraps ErrCommitUnknown if that may have happened despite the error.
func (tx *Tx) Commit(ctx context.Context) error {
	tx.Checkpoint.Serial++
	checkpoint, err := json.Marshal(tx.Checkpoint)
	if err == nil && tx.declared {
		err = tx.exec(ctx, "UPDATE own.tables SET revision = $1, declaration = $2 WHERE name = $3", tx.Generation, tx.declaration, tx.Name)
	}
	if err == nil {
		err = tx.exec(ctx, "UPDATE own.tables SET progress = $1 WHERE name = $2", string(checkpoint), tx.Name)
	}
	if err != nil {
		return fmt.Errorf("database: store the checkpoint: %w", err)
	}
	crashpoint.Reach(crashpoint.BeforeCommit)
	if err := tx.exec(ctx, "COMMIT"); err != nil {
		return fmt.Errorf("database: %w: %w", ErrCommitUnknown, err)
	}
	crashpoint.Reach(crashpoint.AfterCommit)
	return nil
}

// Try runs fn, and undoes its changes to the database if it returns a *Refusal or
// ErrMismatch. After any other error the transaction is lost.
func (tx *Tx) Try(ctx context.Context, fn func() error) error {
	progress(ctx)
	if err := tx.exec(ctx, "SAVEPOINT attempt"); err != nil {
		return err
	}
	rejects, lastRejectID := tx.Checkpoint.Rejects, tx.Checkpoint.LastRejectID
	err := fn()
	if err == nil {
		return tx.exec(ctx, "RELEASE attempt")
	}
	if IsRowFault(err) {
		tx.Checkpoint.Rejects, tx.Checkpoint.LastRejectID = rejects, lastRejectID
		return cmp.Or(tx.exec(ctx, "ROLLBACK TO attempt; RELEASE attempt"), err)
	}
	return err
}

// IsRowFault reports whether err is about the rows that were stored, and not about the database.
func IsRowFault(err error) bool {
	_, refused := errors.AsType[*Refusal](err)
	return refused || errors.Is(err, ErrMismatch)
}

func (tx *Tx) exec(ctx context.Context, query string, args ...any) error {
	_, err := tx.session.ExecContext(ctx, tx.db.engine.Spell(query), args...)
	return err
}
