// Package database holds users' rows, and mergeq's own ledger of declarations, checkpoints,
// rejects, history and dedup entries. It knows no merge rule, and has no SQL: an [Engine] supplies
// that, under the contract in package backend.
//
// A stream and its rows change only in a [Tx], which locks the stream's entry before anything else.
// That lock is the only fence between servers. A Tx has two halves that commit together: its
// [Ledger] and its [Rows]. The methods of [DB] itself take no lock, and a [View] makes several such
// reads see one moment. Where the engine can, a Tx may lock only a group of partitions (group.go).
//
// The ledger is in ledger.go (entries), declaration.go, checkpoint.go, fill.go, history.go, rejects.go, rejecttails.go,
// settled.go, dedup.go, dedupruns.go, erase.go and pairing.go. The rows are in rows.go (reading), collation.go,
// schema.go, store.go and triggers.go. Both halves run their statements through a session (session.go).
package database

import (
	"context"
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
