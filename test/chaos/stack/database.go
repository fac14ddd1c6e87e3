package stack

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"time"

	"mergeq/internal/ctxtime"
	"mergeq/test/harness"
)

// A privateDatabase is what harness.Postgres and harness.MySQL have in common.
type privateDatabase interface {
	URL(addr string) string
	Start(context.Context) error
	Alive() bool
	Signal(os.Signal) error
	Crash()
	Backup(context.Context) error
	Restore(context.Context) error
	Close() error
}

// A DatabaseServer is a private server of any Engine.
type DatabaseServer struct {
	privateDatabase
	addr    string
	dialect *dialect
	// clone returns a server on a physical copy of the data. It is not started, and the caller closes it.
	clone func(ctx context.Context, logPath string) (*DatabaseServer, error)
}

// urlAt returns the database's URL at an address: the server's own, or that of a proxy.
func (d *DatabaseServer) urlAt(addr string) string { return d.URL(addr) + d.dialect.urlSuffix }

// ShutDown ends the server in good order. Unlike a crash, that answers the running statements with errors.
func (d *DatabaseServer) ShutDown(ctx context.Context) error {
	if err := d.Signal(d.dialect.shutdown); err != nil {
		return err
	}
	return harness.Until(ctx, "the database to shut down", func() bool { return !d.Alive() })
}

// AwaitStalledInsert waits until the database is waiting for the rest of an insert that is held at InsideInsert.
func (s *Stack) AwaitStalledInsert(ctx context.Context) error {
	return s.awaitAny(ctx, "a stalled insert", s.DatabaseServer.dialect.stalledInserts)
}

// AwaitLockWaiter waits until one of the database's transactions is blocked by another.
func (s *Stack) AwaitLockWaiter(ctx context.Context) error {
	return s.awaitAny(ctx, "a wait for a lock", s.DatabaseServer.dialect.lockWaiters)
}

// transactionListPause lets InnoDB refresh its list of transactions, which it does only if nobody has read it for 100 ms.
const transactionListPause = 150 * time.Millisecond

// awaitAny waits until a query counts at least one session or transaction.
func (s *Stack) awaitAny(ctx context.Context, what, query string) error {
	return harness.Await(ctx, what, func(ctx context.Context) error {
		if err := ctxtime.Sleep(ctx, transactionListPause); err != nil {
			return err
		}
		var count int
		if err := s.Database().QueryRow(ctx, query, &count); err != nil {
			return err
		}
		if count == 0 {
			return errors.New("there is none")
		}
		return nil
	})
}

// A Database gives direct access to the users' tables, without mergeq or the proxy. It is safe for concurrent use.
// Each call makes its own connection, so that nothing stays open when the database crashes or its disk goes.
type Database struct {
	open               func(address string) (*sql.DB, error)
	readOnly, writable string
}

// Database returns the stack's database.
func (s *Stack) Database() Database {
	if server := s.DatabaseServer; server != nil {
		url := server.urlAt(server.addr)
		return Database{open: server.dialect.open, readOnly: url, writable: url}
	}
	// A connection that can write would tidy up after a killed server, and hide whether the server can.
	file := "file:" + s.Servers[0].databaseFile()
	return Database{open: openSQLite, readOnly: file + "?mode=ro", writable: file + "?mode=rw&_busy_timeout=30000"}
}

func openSQLite(address string) (*sql.DB, error) { return sql.Open("sqlite3", address) }

// QueryRow runs a query, and scans its one row.
func (d Database) QueryRow(ctx context.Context, query string, into ...any) error {
	db, err := d.open(d.readOnly)
	if err != nil {
		return err
	}
	return errors.Join(db.QueryRowContext(ctx, query).Scan(into...), db.Close())
}

// Exec runs a statement.
func (d Database) Exec(ctx context.Context, statement string) error {
	db, err := d.open(d.writable)
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, statement)
	return errors.Join(err, db.Close())
}
