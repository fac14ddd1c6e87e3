// Package mysql is the engine for MySQL and MariaDB. What differs between the two is in a flavor (flavor.go).
//
// Both servers can be set up to cut, clamp or zero values without an error, so each connection first fixes its own
// settings. It also guards against two habits of theirs: a deadlock ends the transaction but lets later statements
// run, and a statement goes on, with its locks, after its client has left (connection.go).
//
// A transaction locks its stream's row of mergeq's table "fences", then its row of "tables", and then the
// user's rows (session.go). One for a group of partitions shares the fence (group.go). Settings and user
// locks last as long as a connection, so a proxy must not share one between clients.
//
// describe.go, fields.go and collation.go read a table's shape, and dependencies.go its triggers and foreign keys.
// rows.go and page.go move rows, as literals (join.go, codec.go). define.go has the DDL, and drafts.go cleans up after
// a declaration whose DDL has committed without it.
//
// Package mysqlurl reads the URL and its TLS options, dialect.go and delete.go have the statements on mergeq's own
// tables, and errors.go decides whether an error is a row's fault. rejecttails.go stores writes that are longer than
// a packet, and durability.go warns of a server that can lose commits.
package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"time"

	gomysql "github.com/go-sql-driver/mysql"
	"github.com/pressly/goose/v3"
	"github.com/zeebo/xxh3"

	"mergeq/database/backend"
	"mergeq/database/mysql/mysqlurl"
	"mergeq/migrations"
)

const (
	maxConnections = 16
	// maxNamespace keeps the longest name of mergeq's own tables within the servers' 64 characters.
	maxNamespace = 64 - len("__partition_checkpoints")
)

// Engine implements backend.Engine.
type Engine struct {
	db *sql.DB
	// ddl has the connections on which Define works. A transaction waits for one, so in its own pool it could wait for ever.
	ddl    *sql.DB
	config *gomysql.Config
	// database is the one that the URL names. It holds mergeq's own tables.
	database string
	dialect  *dialect
	// collations holds each *collation that has been probed, by name.
	collations sync.Map
	// warned has a key for each risk to durability that has been logged.
	warned sync.Map
}

// Open returns an engine whose own tables have names that start with _namespace_. It does not connect.
func Open(url, namespace string) (*Engine, error) {
	if len(namespace) > maxNamespace {
		return nil, fmt.Errorf("the namespace starts the names of tables, so on MySQL and MariaDB it can have at most %d characters", maxNamespace)
	}
	config, err := driverConfig(url)
	if err != nil {
		return nil, err
	}
	db, err := openPool(config)
	if err != nil {
		return nil, err
	}
	ddl, err := openPool(config)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	ddl.SetMaxIdleConns(0)
	return &Engine{db: db, ddl: ddl, config: config, database: config.DBName, dialect: newDialect(namespace)}, nil
}

// driverConfig adds what the engine relies on to what the URL says.
func driverConfig(url string) (*gomysql.Config, error) {
	config, err := mysqlurl.DriverConfig(url)
	if err != nil {
		return nil, err
	}
	config.ConnectionAttributes = "program_name:mergeq"
	config.Logger = &gomysql.NopLogger{} // What fails is returned too.
	config.MaxAllowedPacket = 0          // The driver asks the server.
	config.ClientFoundRows = true
	config.InterpolateParams = true
	config.MultiStatements = true
	return config, nil
}

func openPool(config *gomysql.Config) (*sql.DB, error) {
	plain, err := gomysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(&connector{Connector: plain, timeout: config.Timeout})
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	db.SetConnMaxIdleTime(time.Minute)
	return db, nil
}

// Close implements backend.Engine.
func (e *Engine) Close() error { return errors.Join(e.db.Close(), e.ddl.Close()) }

// Dialect implements backend.Engine.
func (e *Engine) Dialect() backend.Dialect { return e.dialect }

// Name implements backend.Pairable. It asks the server, which may ignore the letter case of the URL's name.
func (e *Engine) Name(ctx context.Context) (string, error) {
	return backend.ScanValue[string](e.db.QueryRowContext(ctx, "SELECT database()"))
}

// userLock returns the name for GET_LOCK of something in this database and namespace.
// Such names are short, and the whole server's. Servers of different releases must agree on them.
func (e *Engine) userLock(subject string) string {
	return fmt.Sprintf("mergeq %016x", xxh3.HashString(e.database+"\x00"+e.dialect.prefix+"\x00"+subject))
}

// Migrate implements backend.Engine. DDL commits, so the lock that keeps other servers out is
// a connection's and not a transaction's. If its holder freezes, wait_timeout ends it.
func (e *Engine) Migrate(ctx context.Context) error {
	s, err := e.connect(ctx)
	if err != nil {
		return err
	}
	defer s.discard()
	const lock = "SET wait_timeout = 45; SELECT GET_LOCK(?, 60) <=> 1"
	locked, err := backend.ScanValue[bool](s.QueryRowContext(ctx, lock, e.userLock("migrations")))
	if err != nil {
		return err
	}
	if !locked {
		return errors.New("another server is still creating mergeq's own tables")
	}

	config := e.config.Clone()
	config.ParseTime = true // The migration library scans times.
	db, err := openPool(config)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }() // The migrations have committed or failed by then.
	return migrations.Run(ctx, db, migrations.Config{
		Folder: "mysql", Dialect: goose.DialectMySQL, Prefix: e.dialect.prefix,
		Replacements: []string{"binary_collation", s.flavor.binaryCollation}, DDLCommits: true,
	})
}
