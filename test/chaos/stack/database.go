package stack

import (
	"context"
	"database/sql"
	"errors"

	_ "github.com/jackc/pgx/v5/stdlib" // The driver that reads a cluster's database.
)

// A Database is a way into the users' tables that passes by the servers and the proxy. It is safe for concurrent use.
// Each call makes its own connection, so that nothing stays open when the database crashes or its disk goes.
type Database struct {
	driver, readOnly, writable string
}

// Database returns the stack's database.
func (s *Stack) Database() Database {
	if s.Postgres != nil {
		url := s.Postgres.URL(s.Postgres.Addr)
		return Database{driver: "pgx", readOnly: url, writable: url}
	}
	// A connection that can write would tidy up after a killed server, and hide whether the server can.
	file := "file:" + s.Servers[0].databaseFile()
	return Database{driver: "sqlite3", readOnly: file + "?mode=ro", writable: file + "?mode=rw&_busy_timeout=30000"}
}

// QueryRow runs a query, and scans its one row.
func (d Database) QueryRow(ctx context.Context, query string, into ...any) error {
	db, err := sql.Open(d.driver, d.readOnly)
	if err != nil {
		return err
	}
	return errors.Join(db.QueryRowContext(ctx, query).Scan(into...), db.Close())
}

// Exec runs a statement.
func (d Database) Exec(ctx context.Context, statement string) error {
	db, err := sql.Open(d.driver, d.writable)
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, statement)
	return errors.Join(err, db.Close())
}
