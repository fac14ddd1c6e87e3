// Package postgres is the PostgreSQL engine. It keeps no state on a connection between
// transactions and names no statement, so it works through a transaction pooler.
//
// A transaction takes its stream's advisory lock and its row of mergeq's table "tables", and then locks the
// user's rows (session.go). One for a group of partitions shares the advisory lock (group.go).
//
// Rows travel as one binary array for each column, so a statement has the same text for any number of
// them (statement.go, codec.go). Many new rows go by COPY instead (copy.go).
//
// describe.go and fields.go read a table's shape from the catalog, and dependencies.go its triggers,
// foreign keys and policies. rows.go and page.go move rows, constraints.go checks them without
// storing them, and errors.go decides whether an error is a row's fault. encoding.go serves databases that are not in UTF-8.
package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"mergeq/database/backend"
	"mergeq/database/standardsql"
	"mergeq/migrations"
)

const (
	maxConnections = 16
	// maxRowBytes makes a row that the application grew past all reason an error, not the server's end.
	maxRowBytes = 128 << 20
)

// Engine implements backend.Engine.
type Engine struct {
	db     *sql.DB
	config *pgx.ConnConfig
	// schema holds mergeq's own tables.
	schema  string
	dialect *dialect
}

// Open returns an engine that keeps mergeq's own tables in the schema named namespace. It does not connect.
func Open(url, namespace string) (*Engine, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		// The library's message quotes the URL, and cannot hide a password in one that it cannot parse.
		return nil, errors.New("the database URL is not valid: it looks like postgres://user:password@host:5432/name, " +
			"with special characters percent-encoded")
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
	// A connection that was opened while the database was read-only stays read-only, or stays on the standby.
	// Returning false closes it, so that the pool opens a new one.
	keepsConnection := config.OnPgError
	config.OnPgError = func(conn *pgconn.PgConn, e *pgconn.PgError) bool {
		if e.Code == readOnly && !raised(e) {
			return false
		}
		return keepsConnection(conn, e)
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

// Migrate implements backend.Engine. An open transaction holds the lock while other connections
// migrate, because a lock of the session's would not work through a transaction pooler.
func (e *Engine) Migrate(ctx context.Context) error {
	s, err := e.connect(ctx)
	if err != nil {
		return err
	}
	defer s.Release()
	const lock = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '60s'; SELECT pg_advisory_xact_lock(hashtext(%s))"
	if _, err := s.ExecContext(ctx, fmt.Sprintf(lock, quoteLiteral("mergeq migrations "+e.schema))); err != nil {
		return err
	}
	if err := e.createSchema(ctx); err != nil {
		return err
	}
	db := e.openForMigrations()
	defer func() { _ = db.Close() }() // The migrations have committed or failed by then.
	return migrations.Run(ctx, db, migrations.Config{Folder: "postgres", Dialect: goose.DialectPostgres, Prefix: e.dialect.Prefix})
}

// createSchema looks first, because CREATE SCHEMA IF NOT EXISTS needs a right on the database even when the schema exists.
func (e *Engine) createSchema(ctx context.Context) error {
	const query = "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)"
	exists, err := backend.ScanValue[bool](e.db.QueryRowContext(ctx, query, e.schema))
	if err != nil || exists {
		return err
	}
	if _, err := e.db.ExecContext(ctx, "CREATE SCHEMA "+standardsql.Quote(e.schema)); err != nil {
		return fmt.Errorf("create the schema %s for mergeq's own tables: %w", e.schema, err)
	}
	return nil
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

// Locate returns where a URL and the PG variables lead: each host:port that may be tried,
// some perhaps twice, and the database. The host of a Unix socket is its folder.
func Locate(url string) (servers []string, database string, err error) {
	config, err := pgconn.ParseConfig(url)
	if err != nil {
		return nil, "", errors.New("the database URL is not valid") // The library's message may quote a password.
	}
	servers = append(servers, hostPort(config.Host, config.Port))
	for _, fallback := range config.Fallbacks {
		servers = append(servers, hostPort(fallback.Host, fallback.Port))
	}
	if config.Database == "" {
		return servers, config.User, nil
	}
	return servers, config.Database, nil
}

func hostPort(host string, port uint16) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}
