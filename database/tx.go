package database

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"mergeq/database/backend"
	"mergeq/internal/crashpoint"
)

const (
	// LockWait is how long a transaction waits for a lock of the application's, before it fails with ErrLocked.
	LockWait = backend.LockWait
	// stallTimeout is how long a transaction may go without progress. Batches aim at a few seconds.
	stallTimeout = 2 * time.Minute
)

// A Tx is a transaction that holds one stream's entry locked. It belongs to one goroutine.
// Code that needs only one of its halves should be given only that.
type Tx struct {
	*Ledger
	*Rows
	session  *session
	watchdog *watchdog
	// savepoints counts the calls of Try that are running.
	savepoints int
}

// Begin locks a stream's entry, and creates it if the name is new. The caller must Release the Tx.
func (db *DB) Begin(ctx context.Context, name string) (*Tx, error) {
	return db.begin(ctx, name, db.engine.Begin)
}

// A beginFunc starts a transaction that holds all of a stream, or some of its partitions.
type beginFunc func(ctx context.Context, name string) (backend.Session, error)

func (db *DB) begin(ctx context.Context, name string, start beginFunc) (*Tx, error) {
	dog := startWatchdog(ctx)
	reader, err := db.lock(dog.ctx, name, start)
	if err != nil {
		dog.stop()
		return nil, err
	}
	rows := newRows(reader.session, dog)
	ledger := &Ledger{LedgerReader: reader, rows: rows, watchdog: dog}
	return &Tx{Ledger: ledger, Rows: rows, session: reader.session, watchdog: dog}, nil
}

// lock starts a transaction, and reads the entry that it has locked.
func (db *DB) lock(ctx context.Context, name string, start beginFunc) (LedgerReader, error) {
	if err := db.migrate(ctx); err != nil {
		return LedgerReader{}, fmt.Errorf("database: %w", err)
	}
	s, err := start(ctx, name)
	if err != nil {
		return LedgerReader{}, fmt.Errorf("database: lock the checkpoint: %w", err)
	}
	reader, err := openLedger(ctx, db.newSession(s), name)
	if err != nil {
		s.Release()
		return LedgerReader{}, err
	}
	return reader, nil
}

// Context returns the context for the transaction's work. It ends with that of Begin,
// at Release, or when the transaction has made no progress for two minutes.
func (tx *Tx) Context() context.Context { return tx.watchdog.ctx }

// Release rolls back, unless Commit succeeded.
func (tx *Tx) Release() {
	tx.session.Release()
	tx.watchdog.stop()
}

// Commit stores the entry and commits. It wraps ErrCommitUnknown if that may have happened despite the error.
func (tx *Tx) Commit(ctx context.Context) error {
	tx.Checkpoint.Serial++
	if err := tx.saveEntry(); err != nil {
		return fmt.Errorf("database: store the checkpoint: %w", err)
	}
	crashpoint.Reach(crashpoint.BeforeCommit)
	if err := tx.session.commit(ctx); err != nil {
		return err
	}
	crashpoint.Reach(crashpoint.AfterCommit)
	return nil
}

// Try runs fn, and undoes its changes to the database if it returns a *Refusal or
// ErrMismatch. After any other error the transaction is lost. Calls may nest.
func (tx *Tx) Try(ctx context.Context, fn func() error) error {
	tx.watchdog.noteProgress()
	s := tx.session
	// Nested savepoints need different names, since MySQL replaces one whose name is used again.
	savepoint := "SAVEPOINT attempt" + strconv.Itoa(tx.savepoints)
	tx.savepoints++
	defer func() { tx.savepoints-- }()
	if err := s.exec(ctx, backend.Statement{SQL: savepoint}); err != nil {
		return err
	}
	before := tx.Checkpoint
	dropDeferredRejects := tx.group.savepoint()
	failure := fn()
	if failure == nil {
		return s.exec(ctx, backend.Statement{SQL: "RELEASE " + savepoint})
	}
	if !IsRowFault(failure) {
		return failure
	}
	// The checkpoint counts the rejects, so it goes back with them.
	tx.Checkpoint.Rejects = before.Rejects
	tx.Checkpoint.LastRejectID = before.LastRejectID
	dropDeferredRejects()
	if err := s.exec(ctx, backend.Statement{SQL: "ROLLBACK TO " + savepoint + "; RELEASE " + savepoint}); err != nil {
		return err
	}
	return failure
}

// A watchdog cancels a transaction's context once stallTimeout has passed without progress.
// A fixed deadline would not do. A direct request cannot be split into batches, and each of its
// refused writes is tried alone, so one with many of those could never be applied in time.
type watchdog struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
}

func startWatchdog(ctx context.Context) *watchdog {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(stallTimeout, func() { cancel(context.DeadlineExceeded) })
	return &watchdog{ctx: ctx, cancel: cancel, timer: timer}
}

// noteProgress restarts the timeout. Each step that a long transaction repeats calls it, such as a Try or a page of rejects.
func (w *watchdog) noteProgress() { w.timer.Reset(stallTimeout) }

func (w *watchdog) stop() {
	w.timer.Stop()
	w.cancel(nil)
}
