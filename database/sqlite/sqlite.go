// Package sqlite is the SQLite engine.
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
	"regexp"
	"strings"
	"time"

	"github.com/pressly/goose/v3"

	"mergeq/database/backend"
	"mergeq/database/standardsql"

	"github.com/gofrs/flock"
	"github.com/mattn/go-sqlite3"

	"mergeq/database"
	"mergeq/migrations"
	"mergeq/table"
)

// The driver's defaults can lose a commit on power loss, and leave foreign keys unchecked.
const settings = "_journal_mode=WAL&_synchronous=FULL&_foreign_keys=on&_busy_timeout=5000"

// writerCache is 8 MiB of pages, and readers keep SQLite's 2 MiB. A cache grows with the
// tables until it is full, in memory that Go's limit does not see.
const writerCache = "&_cache_size=-8192"

// Engine implements backend.Engine.
type Engine struct {
	db      *sql.DB
	path    string
	dialect *standardsql.Dialect
	writer  *writeLock
	// writeDB is one connection, so that every transaction finds the pages of the last in its cache.
	writeDB *sql.DB

	// schema belongs to the writer.
	schema schemaFacts

	samples sampleCache
}

// Open opens or creates a database file. The names of mergeq's own tables in it start with "_NAMESPACE_".
func Open(path, namespace string) (*Engine, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// SQLite would let everyone read a file that it creates.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		err = file.Close()
		if err != nil {
			return nil, err
		}
	} else if !errors.Is(err, os.ErrExist) {
		return nil, fmt.Errorf("create the database: %w", err)
	}
	source := (&url.URL{Scheme: "file", Path: path, RawQuery: settings}).String()
	dialect := &standardsql.Dialect{Prefix: "_" + namespace + "_", ParameterMark: "?", ColumnTypes: columnTypes}
	e := &Engine{path: path, dialect: dialect, writer: newWriteLock()}
	if e.db, err = sql.Open("sqlite3", source+"&_query_only=on"); err != nil {
		return nil, err
	}
	e.db.SetMaxOpenConns(4)
	e.writeDB, err = sql.Open("sqlite3", source+writerCache)
	return e, err
}

// Close implements backend.Engine.
func (e *Engine) Close() error { return errors.Join(e.db.Close(), e.writeDB.Close()) }

// Dialect implements backend.Engine.
func (e *Engine) Dialect() backend.Dialect { return e.dialect }

// Migrate implements backend.Engine.
func (e *Engine) Migrate(ctx context.Context) (err error) {
	lock := flock.New(e.path + "-migrate")
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	err = migrations.Run(ctx, e.writeDB, migrations.Config{Folder: "sqlite", Dialect: goose.DialectSQLite3, Prefix: e.dialect.Prefix})
	e.writeDB.SetMaxOpenConns(1)
	return err
}

// Connect implements backend.Engine.
func (e *Engine) Connect(ctx context.Context) (backend.Session, error) {
	conn, err := e.db.Conn(ctx)
	return &session{Conn: conn, engine: e}, err
}

// Snapshot implements backend.Engine.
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

var (
	limitLockWait = fmt.Sprintf("PRAGMA busy_timeout = %d; ", backend.LockWait.Milliseconds())
	begin         = limitLockWait + "BEGIN IMMEDIATE; INSERT OR IGNORE INTO own.tables (name) VALUES ($1)"
)

// Begin implements backend.Engine. SQLite has one lock for all writers.
func (e *Engine) Begin(ctx context.Context, name string) (backend.Session, error) {
	if err := e.writer.acquire(ctx); err != nil {
		return nil, err
	}
	conn, err := e.writeDB.Conn(ctx)
	if err != nil {
		e.writer.release()
		return nil, err
	}
	s := &session{Conn: conn, engine: e, writing: true}
	if _, err := s.ExecContext(ctx, e.dialect.Expand(begin), name); err != nil {
		s.Release()
		return nil, classify(err)
	}
	return s, nil
}

// Blocker implements backend.Engine. SQLite does not say who holds its lock.
func (e *Engine) Blocker(context.Context, string) (string, error) {
	return "another connection that is writing to the database file", nil
}

type session struct {
	*sql.Conn
	engine  *Engine
	writing bool
}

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
		if conn := raw.(*sqlite3.SQLiteConn); !conn.AutoCommit() {
			if _, err := conn.Exec("ROLLBACK", nil); err != nil {
				return driver.ErrBadConn
			}
		}
		return nil
	})
	_ = s.Close()
	if s.writing {
		s.engine.writer.release()
	}
}

// refuse classifies the error of a statement that changes rows.
func (s *session) refuse(err error) error {
	var ended bool
	_ = s.Raw(func(raw any) error { // If the connection is gone, err says so.
		ended = raw.(*sqlite3.SQLiteConn).AutoCommit()
		return nil
	})
	if ended && database.IsRowFault(classify(err)) {
		return fmt.Errorf("a trigger rolled back the whole transaction, so no write can be set aside: make it RAISE(ABORT): %w", err)
	}
	return classify(err)
}

// hideOtherCheck rewords the refusal of a CHECK that is not t's own, which a trigger has met.
// SQLite quotes the constraint, and so another table's columns, without saying whose it is.
func (s *session) hideOtherCheck(ctx context.Context, t *table.Table, err error) error {
	refusal, ok := errors.AsType[*backend.Refusal](err)
	if !ok {
		return err
	}
	check, ok := strings.CutPrefix(refusal.Reason, "CHECK constraint failed: ")
	if !ok {
		return err
	}
	const ownsCheck = `SELECT EXISTS (SELECT 1 FROM sqlite_schema
		WHERE type = 'table' AND '"' || replace(name, '"', '""') || '"' = ?1 AND instr(sql, ?2))`
	var own bool
	if err := s.QueryRowContext(ctx, ownsCheck, t.Shape.QuotedName, check).Scan(&own); err != nil {
		return err
	}
	if !own {
		refusal.Reason = "the write breaks a constraint of another table"
	}
	return refusal
}

// namesTable finds the table in the messages that name one. A trigger's statements give them too.
var namesTable = regexp.MustCompile(`^(?:NOT NULL|UNIQUE) constraint failed: ([^.]+)\.`)

// classify tells a row's fault from the database's.
func classify(err error) error {
	e, ok := errors.AsType[sqlite3.Error](err)
	if !ok {
		return err
	}
	refusal := &backend.Refusal{Reason: e.Error()}
	if match := namesTable.FindStringSubmatch(refusal.Reason); match != nil {
		refusal.Table = match[1]
	}
	switch {
	case e.Code == sqlite3.ErrBusy:
		return fmt.Errorf("%w: %w", backend.ErrLocked, err)
	// ON DELETE RESTRICT is reported as a trigger's.
	case e.ExtendedCode == sqlite3.ErrConstraintForeignKey, strings.HasPrefix(refusal.Reason, "FOREIGN KEY"):
		refusal.Fault = backend.ForeignKey
	case e.ExtendedCode == sqlite3.ErrConstraintUnique, e.ExtendedCode == sqlite3.ErrConstraintPrimaryKey, e.ExtendedCode == sqlite3.ErrConstraintRowID:
		refusal.Fault = backend.Uniqueness
	case e.ExtendedCode == sqlite3.ErrConstraintTrigger:
		refusal.Fault = backend.Trigger
	case e.Code == sqlite3.ErrConstraint, e.Code == sqlite3.ErrMismatch, e.Code == sqlite3.ErrTooBig:
	// The rest have no code of their own. These two come from a function in a constraint, index or generated column.
	case refusal.Reason == "malformed JSON", refusal.Reason == "integer overflow":
	case strings.HasPrefix(refusal.Reason, "no such table"), strings.HasPrefix(refusal.Reason, "no such column"):
		return fmt.Errorf("%w: %w", table.ErrSchemaChanged, err)
	default:
		return err
	}
	return refusal
}
