// Package database holds users' rows, and mergeq's own ledger of declarations, checkpoints,
// rejects, history and dedup entries. It knows no merge rule, and has no SQL: an [Engine] supplies
// that, under the contract in package backend.
//
// A stream and its rows change only in a [Tx], which locks the stream's entry before anything else.
// That lock is the only fence between servers. A Tx has two halves that commit together: its
// [Ledger] and its [Rows]. The methods of [DB] itself take no lock, and a [View] makes several such
// reads see one moment. Where the engine can, a Tx may lock only a group of partitions (group.go).
//
// The ledger is in ledger.go (entries, revisions), history.go, checkpoint.go, fill.go, rejects.go, rejecttails.go,
// settled.go, dedup.go and dedupruns.go.
// The rows are in rows.go (reading), collation.go, schema.go, store.go and triggers.go.
package database

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"mergeq/database/backend"
	"mergeq/table"
)

const (
	readTimeout    = 30 * time.Second
	migrateTimeout = time.Minute
)

// An Engine is one kind of database, such as postgres.Engine.
type Engine = backend.Engine

// A DB is a database with mergeq's own tables in it. Its methods are safe for concurrent use.
type DB struct {
	engine Engine
	// own is nil until the migrations have run.
	own atomic.Pointer[ownTables]
	// migrating is a lock that a waiter can give up on. It is held while the migrations run.
	migrating chan struct{}
}

// ownTables are those of mergeq's tables that are read and written in bulk, like users' tables.
type ownTables struct{ dedupEntries, dedupPages, rejects, settled *table.Table }

// withoutTriggers returns what Rows knows of these tables without asking the database: none has a trigger.
func (o *ownTables) withoutTriggers() map[string]backend.TriggerTiming {
	known := map[string]backend.TriggerTiming{}
	for _, t := range []*table.Table{o.dedupEntries, o.dedupPages, o.rejects, o.settled} {
		known[t.Shape.QuotedName] = backend.NoTriggers
	}
	return known
}

// New returns a DB that migrates on first use, so that a server can start during an outage.
func New(engine Engine) *DB { return &DB{engine: engine, migrating: make(chan struct{}, 1)} }

// Close closes the engine.
func (db *DB) Close() error { return db.engine.Close() }

// migrate runs the migrations, unless they have already succeeded.
func (db *DB) migrate(ctx context.Context) error {
	if db.own.Load() != nil {
		return nil
	}
	select {
	case db.migrating <- struct{}{}:
		defer func() { <-db.migrating }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if db.own.Load() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, migrateTimeout)
	defer cancel()
	if err := db.engine.Migrate(ctx); err != nil {
		return err
	}
	return db.bindOwnTables(ctx)
}

func (db *DB) bindOwnTables(ctx context.Context) error {
	s, err := db.engine.Connect(ctx)
	if err != nil {
		return err
	}
	defer s.Release()
	dedupEntries, err := bindOwnTable(ctx, s, backend.DedupEntries)
	if err != nil {
		return err
	}
	dedupPages, err := bindOwnTable(ctx, s, backend.DedupPages)
	if err != nil {
		return err
	}
	rejects, err := bindOwnTable(ctx, s, backend.Rejects)
	if err != nil {
		return err
	}
	settled, err := bindOwnTable(ctx, s, backend.SettledRejects)
	if err != nil {
		return err
	}
	db.own.Store(&ownTables{settled: settled, dedupEntries: dedupEntries, dedupPages: dedupPages, rejects: rejects})
	return nil
}

// bindOwnTable opens every column of one of mergeq's tables, in the database's order.
func bindOwnTable(ctx context.Context, s backend.Schema, name backend.OwnTable) (*table.Table, error) {
	shape, err := s.DescribeOwn(ctx, string(name))
	if err != nil {
		return nil, err
	}
	d := table.Definition{Name: string(name)}
	for _, f := range shape.Fields {
		d.Columns = append(d.Columns, table.ColumnDefinition{Name: f.Name})
	}
	return table.Bind(d, shape, table.NoRules)
}

// A session is a connection to a migrated database, with the dialect to speak to it in.
type session struct {
	backend.Session
	sql backend.Dialect
	own *ownTables
	// atCommit are the statements that wait to be sent with the COMMIT.
	atCommit []backend.Statement
}

func (db *DB) newSession(s backend.Session) *session {
	return &session{Session: s, sql: db.engine.Dialect(), own: db.own.Load()}
}

// exec runs statements in order, until one fails.
func (s *session) exec(ctx context.Context, statements ...backend.Statement) error {
	for _, statement := range statements {
		if _, err := s.ExecContext(ctx, statement.SQL, statement.Args...); err != nil {
			return err
		}
	}
	return nil
}

// execAtCommit puts statements off until commit, which may send them in the same round trip.
// The transaction cannot read what they write, and a rollback to a savepoint does not drop them.
func (s *session) execAtCommit(statements ...backend.Statement) {
	s.atCommit = append(s.atCommit, statements...)
}

// commit runs the statements that were put off, and commits. It wraps ErrCommitUnknown unless one of those certainly failed.
func (s *session) commit(ctx context.Context) error {
	last, err := s.pipeline(ctx, append(s.atCommit, backend.Statement{SQL: "COMMIT"}))
	switch {
	case err == nil:
		return nil
	case last < len(s.atCommit):
		return fmt.Errorf("database: store the checkpoint: %w", err)
	default:
		return fmt.Errorf("database: %w: %w", ErrCommitUnknown, err)
	}
}

// pipeline is backend.Pipeliner's method, for any session.
func (s *session) pipeline(ctx context.Context, statements []backend.Statement) (last int, err error) {
	if pipeliner, ok := s.Session.(backend.Pipeliner); ok {
		return pipeliner.Pipeline(ctx, statements)
	}
	for i, statement := range statements {
		if err := s.exec(ctx, statement); err != nil {
			return i, err
		}
	}
	return len(statements) - 1, nil
}

// execCount runs a statement, and returns how many rows it changed.
func (s *session) execCount(ctx context.Context, statement backend.Statement) (int64, error) {
	result, err := s.ExecContext(ctx, statement.SQL, statement.Args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// scanRow runs a query that gives one row.
func (s *session) scanRow(ctx context.Context, query backend.Statement, dest ...any) error {
	return s.QueryRowContext(ctx, query.SQL, query.Args...).Scan(dest...)
}

// A readFunc reads from a session, which it must not keep.
type readFunc[T any] func(context.Context, *session) (T, error)

// read runs fn in a session that open returns, for at most readTimeout. open is the engine's
// Connect, or its Snapshot, which costs two more round trips.
func read[T any](ctx context.Context, db *DB, open func(context.Context) (backend.Session, error), fn readFunc[T]) (T, error) {
	var none T
	if err := db.migrate(ctx); err != nil {
		return none, fmt.Errorf("database: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	s, err := open(ctx)
	if err != nil {
		return none, fmt.Errorf("database: %w", err)
	}
	defer s.Release()
	return fn(ctx, db.newSession(s))
}

// readColumn runs a query of one column, outside any transaction.
func readColumn[T any](ctx context.Context, db *DB, query backend.Statement) ([]T, error) {
	return read(ctx, db, db.engine.Connect, func(ctx context.Context, s *session) ([]T, error) {
		return backend.Collect(ctx, s, backend.ScanValue[T], query.SQL, query.Args...)
	})
}

// A View reads one stream's ledger and rows as they were at one moment.
type View struct {
	LedgerReader
}

// Snapshot runs fn with a View of a stream. It takes no lock that a writer could
// wait for. It returns ErrNoTable if the name was never declared.
func (db *DB) Snapshot(ctx context.Context, name string, fn func(context.Context, *View) error) error {
	_, err := read(ctx, db, db.engine.Snapshot, func(ctx context.Context, s *session) (struct{}, error) {
		ledger, err := openLedger(ctx, s, name)
		if err != nil {
			return struct{}{}, err
		}
		return struct{}{}, fn(ctx, &View{ledger})
	})
	return err
}

// Blocker describes whom a stream's running transaction is waiting for, or returns "".
func (db *DB) Blocker(ctx context.Context, name string) (string, error) {
	return db.engine.Blocker(ctx, name)
}

// Pairing returns the database's name, and the text that says which queue it belongs with.
// The text is empty until SwapPairing first replaces it.
func (db *DB) Pairing(ctx context.Context) (name, text string, err error) {
	texts, err := readColumn[string](ctx, db, db.engine.Dialect().SelectPairing())
	if err != nil {
		return "", "", err
	}
	if len(texts) != 1 {
		return "", "", errors.New("database: mergeq's table \"pairing\" must have one row, whose state may be ''")
	}
	name, err = db.engine.Name(ctx)
	if err != nil {
		return "", "", fmt.Errorf("database: read its name: %w", err)
	}
	return name, texts[0], nil
}

// SwapPairing replaces the text if it is still old, and reports whether it was. It may return ErrLocked.
func (db *DB) SwapPairing(ctx context.Context, old, text string) (bool, error) {
	if err := db.migrate(ctx); err != nil {
		return false, fmt.Errorf("database: %w", err)
	}
	changed, err := db.engine.Write(ctx, db.engine.Dialect().SwapPairing(old, text))
	if err != nil {
		return false, fmt.Errorf("database: store the pairing: %w", err)
	}
	return changed == 1, nil
}
