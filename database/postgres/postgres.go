// Package postgres is the PostgreSQL engine. It keeps no state on a connection between
// transactions and names no statement, so it works through a transaction pooler.
package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/pressly/goose/v3"

	"mergeq/database/backend"
	"mergeq/database/standardsql"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"mergeq/migrations"
)

const (
	maxConnections = 16
	// maxRowBytes makes a row that the application grew past all reason an error, not the server's end.
	maxRowBytes = 128 << 20
	// frozenAfter is how long a transaction may wait on its own client before others end it.
	frozenAfter = "15s"

	// Keys come sorted, so an index is read almost in order. The default page cost would scan a small table for ten of them.
	begin = `BEGIN ISOLATION LEVEL READ COMMITTED;
		SELECT set_config('lock_timeout', '5s', true), set_config('statement_timeout', '60s', true),
			set_config('idle_in_transaction_session_timeout', '` + frozenAfter + `', true), set_config('jit', 'off', true),
			set_config('random_page_cost', least(current_setting('random_page_cost')::float, 1.1)::text, true),
			CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END;
		` + pinFormats + `;
		SET CONSTRAINTS ALL IMMEDIATE;`
)

// Engine implements backend.Engine.
type Engine struct {
	db      *sql.DB
	config  *pgx.ConnConfig
	schema  string
	dialect *dialect
}

// Open returns an engine that keeps mergeq's own tables in the schema named namespace. It does not connect.
func Open(url, namespace string) (*Engine, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		// The library's message quotes the URL, and cannot hide a password in one that it cannot parse.
		return nil, errors.New("the database URL is not valid: it looks like postgres://user:password@host:5432/name, with special characters percent-encoded")
	}
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	config.MaxProtocolMessageBodyLen = maxRowBytes
	config.RuntimeParams["client_encoding"] = "UTF8"
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "mergeq"
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 5 * time.Second
	}
	// A connection that was opened during a read-only spell stays read-only, or stays on the standby.
	// Returning false closes it, so that the pool opens a new one.
	keepsConnection := config.OnPgError
	config.OnPgError = func(conn *pgconn.PgConn, e *pgconn.PgError) bool {
		return (e.Code != readOnly || raised(e)) && keepsConnection(conn, e)
	}
	db := stdlib.OpenDB(*config)
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	db.SetConnMaxIdleTime(time.Minute)
	return &Engine{db: db, config: config, schema: namespace, dialect: newDialect(namespace)}, nil
}

// Close implements backend.Engine.
func (e *Engine) Close() error { return e.db.Close() }

// Dialect implements backend.Engine.
func (e *Engine) Dialect() backend.Dialect { return e.dialect }

// Migrate implements backend.Engine. An open transaction holds the lock while other connections migrate.
func (e *Engine) Migrate(ctx context.Context) error {
	s, err := e.connect(ctx)
	if err != nil {
		return err
	}
	defer s.Release()
	lock := "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '60s'; SELECT pg_advisory_xact_lock(hashtext(%s))"
	if _, err := s.ExecContext(ctx, fmt.Sprintf(lock, quoteLiteral("mergeq migrations "+e.schema))); err != nil {
		return err
	}
	// CREATE SCHEMA IF NOT EXISTS needs a right on the database even when the schema exists.
	var missing bool
	if err := e.db.QueryRowContext(ctx, "SELECT NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)", e.schema).Scan(&missing); err != nil {
		return err
	}
	if missing {
		if _, err := e.db.ExecContext(ctx, "CREATE SCHEMA "+standardsql.Quote(e.schema)); err != nil {
			return fmt.Errorf("create the schema %s for mergeq's own tables: %w", e.schema, err)
		}
	}
	db := e.openForMigrations()
	defer func() { _ = db.Close() }() // The migrations have committed or failed by then.
	return migrations.Run(ctx, db, migrations.Config{Folder: "postgres", Dialect: goose.DialectPostgres, Prefix: e.dialect.Prefix})
}

// openForMigrations returns a pool whose connections start with the ISO DateStyle, because the
// migration library reads times outside a transaction. The main pool must not start that way:
// it would lose the database's order of day and month.
func (e *Engine) openForMigrations() *sql.DB {
	config := e.config.Copy()
	maps.DeleteFunc(config.RuntimeParams, func(name, _ string) bool { return strings.EqualFold(name, "DateStyle") })
	config.RuntimeParams["DateStyle"] = "ISO"
	return stdlib.OpenDB(*config)
}

// Connect implements backend.Engine.
func (e *Engine) Connect(ctx context.Context) (backend.Session, error) { return e.connect(ctx) }

func (e *Engine) connect(ctx context.Context) (*session, error) {
	conn, err := e.db.Conn(ctx)
	return &session{Conn: conn, engine: e}, err
}

// Snapshot implements backend.Engine.
func (e *Engine) Snapshot(ctx context.Context) (backend.Session, error) {
	s, err := e.connect(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := s.ExecContext(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; "+pinFormats); err != nil {
		s.Release()
		return nil, err
	}
	return s, nil
}

// Begin implements backend.Engine. It waits long for the checkpoint, while it holds nothing,
// and only briefly for any lock after that.
func (e *Engine) Begin(ctx context.Context, name string) (backend.Session, error) {
	lock := begin + fmt.Sprintf(e.dialect.Expand(`INSERT INTO own.tables (name) VALUES (%[1]s) ON CONFLICT DO NOTHING;
		SELECT FROM own.tables WHERE name = %[1]s FOR UPDATE;
		SET LOCAL lock_timeout = %[2]d`), quoteLiteral(name), backend.LockWait.Milliseconds())
	pooled := e.db.Stats().Idle
	for stale := 0; ; {
		s, err := e.connect(ctx)
		if err != nil {
			return nil, err
		}
		if _, err = s.ExecContext(ctx, lock); err == nil {
			return s, nil
		}
		broken := s.release()
		switch {
		case code(err) == lockNotAvailable:
			if err := e.evictFrozen(ctx, name); err != nil {
				return nil, err
			}
		case code(err) == readOnly && stale >= pooled:
			return nil, err // A new connection is read-only too.
		case broken && ctx.Err() == nil && stale < maxConnections:
			stale++ // The database may have restarted under the pool's connections.
		default:
			return nil, err
		}
	}
}

// evictFrozen ends a transaction that holds a table's lock while its client does nothing.
// No timeout covers a client that froze in the middle of sending or receiving.
func (e *Engine) evictFrozen(ctx context.Context, name string) error {
	_, err := e.db.ExecContext(ctx, e.dialect.Expand(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE backend_xid = (SELECT xmax FROM own.tables WHERE name = $1)
			AND wait_event_type = 'Client' AND state_change < now() - $2::interval`), name, frozenAfter)
	return err
}

// Blocker implements backend.Engine. It leaves out the blocker's query, which may hold users' data.
func (e *Engine) Blocker(ctx context.Context, name string) (blocker string, err error) {
	err = e.db.QueryRowContext(ctx, e.dialect.Expand(`
		SELECT coalesce(string_agg(format('process %s (user %L, application %L)', b.pid, b.usename, b.application_name), ' and '), '')
		FROM pg_stat_activity waiter, pg_stat_activity b
		WHERE waiter.backend_xid = (SELECT xmax FROM own.tables WHERE name = $1) AND b.pid = ANY (pg_blocking_pids(waiter.pid))`), name).Scan(&blocker)
	return blocker, err
}

type session struct {
	*sql.Conn
	engine *Engine
}

// wire runs fn on the connection's protocol layer, and classifies its error.
func (s *session) wire(fn func(*pgconn.PgConn) error) error {
	return classify(s.Raw(func(conn any) error { return fn(conn.(*stdlib.Conn).Conn().PgConn()) }))
}

func (s *session) Release() { s.release() }

// release reports whether the connection was broken.
func (s *session) release() (broken bool) {
	err := s.wire(func(conn *pgconn.PgConn) error {
		if conn.IsClosed() {
			return driver.ErrBadConn
		}
		if conn.TxStatus() == 'I' {
			return nil
		}
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		if conn.Exec(ctx, "ROLLBACK").Close() != nil {
			return driver.ErrBadConn
		}
		return nil
	})
	return errors.Join(err, s.Close()) != nil
}

func quoteLiteral(text string) string {
	return "E'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(text) + "'"
}
