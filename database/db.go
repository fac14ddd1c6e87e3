package database

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"mergeq/table"
)

const (
	readTimeout    = 30 * time.Second
	migrateTimeout = time.Minute
)

// A DB is a database with mergeq's own tables in it. Its methods are safe for concurrent use.
type DB struct {
	engine    Engine
	own       atomic.Pointer[ownTables]
	migrating chan struct{}
}

// ownTables are those of mergeq's tables that are read and written in bulk, like users' tables.
type ownTables struct{ memos, rejects *table.Table }

// New returns a DB that migrates on first use, so that a server can start during an outage.
func New(engine Engine) *DB { return &DB{engine: engine, migrating: make(chan struct{}, 1)} }

// Close closes the engine.
func (db *DB) Close() error { return db.engine.Close() }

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
	return db.bindOwn(ctx)
}

func (db *DB) bindOwn(ctx context.Context) error {
	s, err := db.engine.Connect(ctx)
	if err != nil {
		return err
	}
	defer s.Release()
	var own ownTables
	for name, bound := range map[string]**table.Table{"memos": &own.memos, "rejects": &own.rejects} {
		shape, err := s.DescribeOwn(ctx, name)
		if err != nil {
			return err
		}
		d := table.Definition{Name: name}
		for _, f := range shape.Fields {
			d.Columns = append(d.Columns, table.ColumnDefinition{Name: f.Name})
		}
		if *bound, err = table.Bind(d, shape, table.NoRules); err != nil {
			return err
		}
	}
	db.own.Store(&own)
	return nil
}

// read runs fn outside any transaction.
func (db *DB) read(ctx context.Context, fn func(context.Context, Session) error) error {
	return db.readIn(ctx, db.engine.Connect, fn)
}

// readIn runs fn in a session that open returns.
func (db *DB) readIn(ctx context.Context, open func(context.Context) (Session, error), fn func(context.Context, Session) error) error {
	if err := db.migrate(ctx); err != nil {
		return fmt.Errorf("database: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	s, err := open(ctx)
	if err != nil {
		return fmt.Errorf("database: %w", err)
	}
	defer s.Release()
	return fn(ctx, s)
}

// list runs a query on mergeq's own tables.
func list[T any](ctx context.Context, db *DB, scan func(func(...any) error) (T, error), query string, args ...any) (items []T, err error) {
	err = db.read(ctx, func(ctx context.Context, s Session) error {
		items, err = Collect(ctx, s, scan, db.engine.Spell(query), args...)
		return err
	})
	return items, err
}

// Collect runs a query and scans each of its rows.
func Collect[T any](ctx context.Context, s Session, scan func(func(...any) error) (T, error), query string, args ...any) ([]T, error) {
	rows, err := s.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var items []T
	for rows.Next() {
		item, err := scan(rows.Scan)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, rows.Err()
}

// One scans a row of one column.
func One[T any](scan func(...any) error) (value T, err error) {
	err = scan(&value)
	return value, err
}

// Entries returns every entry. Like all of DB's methods, it takes no lock.
func (db *DB) Entries(ctx context.Context) ([]Entry, error) {
	return list(ctx, db, scanEntry, selectEntries)
}

// Entry returns one table's entry, or ErrNoTable.
func (db *DB) Entry(ctx context.Context, name string) (Entry, error) {
	entries, err := list(ctx, db, scanEntry, selectEntries+" WHERE name = $1", name)
	if len(entries) == 0 {
		return Entry{}, cmp.Or(err, ErrNoTable)
	}
	return entries[0], nil
}

// Checkpoints returns the checkpoints of at least the named tables that have one.
func (db *DB) Checkpoints(ctx context.Context, names ...string) (map[string]*Checkpoint, error) {
	query, args := "SELECT name, revision, '', progress FROM own.tables", []any{}
	if len(names) == 1 {
		query, args = query+" WHERE name = $1", append(args, names[0])
	}
	entries, err := list(ctx, db, scanEntry, query, args...)
	checkpoints := make(map[string]*Checkpoint, len(entries))
	for i := range entries {
		checkpoints[entries[i].Name] = &entries[i].Checkpoint
	}
	return checkpoints, err
}

// Generation returns a number that changes whenever a declaration does.
func (db *DB) Generation(ctx context.Context) (int64, error) {
	sums, err := list(ctx, db, One[int64], "SELECT coalesce(sum(revision), 0) FROM own.tables")
	if err != nil {
		return 0, err
	}
	return sums[0], nil
}

// Links returns the foreign keys from a table and to it.
func (db *DB) Links(ctx context.Context, shape *table.Shape) (links []Link, err error) {
	err = db.read(ctx, func(ctx context.Context, s Session) error {
		links, err = s.Links(ctx, shape)
		return err
	})
	return links, err
}

// Blocker describes whom a table's running transaction is waiting for, or returns "".
func (db *DB) Blocker(ctx context.Context, name string) (string, error) {
	return db.engine.Blocker(ctx, name)
}
