// Package sqlite is the SQLite engine. The file may be the application's own, so mergeq holds its
// write lock only briefly, and stores values the way that the application does.
//
// SQLite has one lock for all writers. A transaction first takes this process's writeLock, and then
// the file's. Readers have connections of their own, and wait for neither.
//
// describe.go and keys.go read a table's shape, and dependencies.go its triggers and foreign keys.
// rows.go moves rows as VALUES lists (statement.go, values.go), and page.go reads them in order.
// constraints.go makes a broken constraint fail its own statement. SQLite has no types for times and UUIDs, so survey.go
// reads each column's values, guess.go works out their spelling, and spelling.go writes in it.
package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/mattn/go-sqlite3"
	"github.com/pressly/goose/v3"

	"mergeq/database/backend"
	"mergeq/database/standardsql"
	"mergeq/migrations"
)

// settings apply to every connection. The driver's defaults can lose a commit on power loss, and leave foreign keys unchecked.
const settings = "_journal_mode=WAL&_synchronous=FULL&_foreign_keys=on&_busy_timeout=5000"

// writerCache is 8 MiB of pages, and readers keep SQLite's 2 MiB. A cache grows with the
// tables until it is full, in memory that Go's limit does not see.
const writerCache = "&_cache_size=-8192"

const maxReaders = 4

// Engine implements backend.Engine.
type Engine struct {
	path    string
	dialect *standardsql.Dialect
	// readDB has the connections that cannot write.
	readDB *sql.DB
	// writeDB is one connection, so that every transaction finds the pages of the last in its cache.
	writeDB *sql.DB

	// writer guards writeDB and schema.
	writer *writeLock
	schema schemaFacts

	samples sampleCache
}

// Open opens or creates a database file. The names of mergeq's own tables in it start with "_NAMESPACE_".
func Open(path, namespace string) (*Engine, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := createPrivate(path); err != nil {
		return nil, err
	}
	source := (&url.URL{Scheme: "file", Path: path, RawQuery: settings}).String()
	readDB, err := sql.Open("sqlite3", source+"&_query_only=on")
	if err != nil {
		return nil, err
	}
	readDB.SetMaxOpenConns(maxReaders)
	writeDB, err := sql.Open("sqlite3", source+writerCache)
	if err != nil {
		return nil, errors.Join(err, readDB.Close())
	}
	writeDB.SetMaxOpenConns(1)
	dialect := standardsql.NewDialect("_"+namespace+"_", "?", columnTypes)
	return &Engine{path: path, dialect: dialect, readDB: readDB, writeDB: writeDB, writer: newWriteLock()}, nil
}

// createPrivate creates the file unless it exists. SQLite would let everyone read one that it creates.
func createPrivate(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, os.ErrExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("create the database: %w", err)
	}
	return file.Close()
}

// Close implements backend.Engine.
func (e *Engine) Close() error { return errors.Join(e.readDB.Close(), e.writeDB.Close()) }

// Dialect implements backend.Engine.
func (e *Engine) Dialect() backend.Dialect { return e.dialect }

// Migrate implements backend.Engine. A lock on a file beside the database keeps other processes out.
func (e *Engine) Migrate(ctx context.Context) (err error) {
	lock := flock.New(e.path + "-migrate")
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	return migrations.Run(ctx, e.writeDB, migrations.Config{Folder: "sqlite", Dialect: goose.DialectSQLite3, Prefix: e.dialect.Prefix})
}

// Connect implements backend.Connector.
func (e *Engine) Connect(ctx context.Context) (backend.Session, error) {
	conn, err := e.readDB.Conn(ctx)
	if err != nil {
		return nil, err
	}
	return &session{Conn: conn, engine: e}, nil
}

// Snapshot implements backend.Connector.
func (e *Engine) Snapshot(ctx context.Context) (backend.Session, error) {
	s, err := e.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := s.ExecContext(ctx, "BEGIN"); err != nil {
		s.Release()
		return nil, err
	}
	return s, nil
}

const insertEntry = "INSERT OR IGNORE INTO own.tables (name) VALUES ($1)"

var (
	limitLockWait = fmt.Sprintf("PRAGMA busy_timeout = %d; ", backend.LockWait.Milliseconds())
	begin         = limitLockWait + "BEGIN IMMEDIATE; " + insertEntry
)

// Begin implements backend.Connector. SQLite has one lock for all writers.
func (e *Engine) Begin(ctx context.Context, stream string) (backend.Session, error) {
	if err := e.writer.acquire(ctx); err != nil {
		return nil, err
	}
	conn, err := e.writeDB.Conn(ctx)
	if err != nil {
		e.writer.release()
		return nil, err
	}
	s := &session{Conn: conn, engine: e, writing: true}
	if _, err := s.ExecContext(ctx, e.dialect.Expand(begin), stream); err != nil {
		s.Release()
		return nil, classify(err)
	}
	return s, nil
}

// Lock implements backend.Session. The transaction has the whole file's lock already.
func (s *session) Lock(ctx context.Context, stream string) error {
	_, err := s.ExecContext(ctx, s.engine.dialect.Expand(insertEntry), stream)
	return classify(err)
}

// Blocker implements backend.Connector. SQLite does not say who holds its lock.
func (e *Engine) Blocker(context.Context, string) (string, error) {
	return "another connection that is writing to the database file", nil
}

// Name implements backend.Pairable. It leaves out the folder, which may be moved or mounted elsewhere.
func (e *Engine) Name(context.Context) (string, error) { return filepath.Base(e.path), nil }

// Write implements backend.Pairable. It takes its turn among this process's transactions.
func (e *Engine) Write(ctx context.Context, statement backend.Statement) (int64, error) {
	if err := e.writer.acquire(ctx); err != nil {
		return 0, err
	}
	defer e.writer.release()
	result, err := e.writeDB.ExecContext(ctx, limitLockWait+statement.SQL, statement.Args...)
	if err != nil {
		return 0, classify(err)
	}
	return result.RowsAffected()
}

// A session is one connection.
type session struct {
	*sql.Conn
	engine *Engine
	// writing is set if the session holds the engine's write lock, which Release gives back.
	writing bool
}

var _ backend.Surveyor = (*session)(nil)

// ExecContext is not cancelled, because the driver spends a goroutine on each call that can be.
func (s *session) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return s.Conn.ExecContext(context.WithoutCancel(ctx), query, args...)
}

func (s *session) Release() {
	// A connection that cannot roll back is closed, which does.
	_ = s.Raw(func(raw any) error {
		conn := raw.(*sqlite3.SQLiteConn)
		if conn.AutoCommit() {
			return nil
		}
		if _, err := conn.Exec("ROLLBACK", nil); err != nil {
			return driver.ErrBadConn
		}
		return nil
	})
	_ = s.Close()
	if s.writing {
		s.engine.writer.release()
	}
}
