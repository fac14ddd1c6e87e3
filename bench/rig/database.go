package rig

import (
	"context"
	"database/sql"
	"errors"
	"net/url"
	"path/filepath"

	"github.com/jackc/pgx/v5"
	_ "github.com/jackc/pgx/v5/stdlib" // Registers the pgx driver.
	_ "github.com/mattn/go-sqlite3"    // Registers the sqlite3 driver.

	"mergeq/bench/workload"
)

// A Database is the harness's own way into a contender's tables.
type Database struct {
	*sql.DB
	URL string
}

// Postgres creates a database with an empty table for each workload, so that
// every contender writes to the same schema.
func (r *Rig) Postgres(ctx context.Context, tables ...workload.Workload) (Database, error) {
	address, err := url.Parse(r.Database)
	if err != nil {
		return Database{}, err
	}
	name := Name()
	r.Defer(func(ctx context.Context) error {
		return r.administer(ctx, "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)")
	})
	if err := r.administer(ctx, "CREATE DATABASE "+name); err != nil {
		return Database{}, err
	}
	address.Path = name
	db, err := r.open("pgx", address.String())
	for i := 0; i < len(tables) && err == nil; i++ {
		_, err = db.ExecContext(ctx, "CREATE TABLE "+tables[i].Table+" "+tables[i].Schema())
	}
	return Database{db, address.String()}, err
}

// sqlite names a file that mergeq will create.
func (r *Rig) sqlite() (Database, error) {
	path := filepath.Join(r.Dir, Name()+".db")
	db, err := r.open("sqlite3", "file:"+path+"?mode=ro")
	return Database{db, "sqlite:" + path}, err
}

func (r *Rig) open(driver, source string) (*sql.DB, error) {
	db, err := sql.Open(driver, source)
	if err == nil {
		r.Defer(func(context.Context) error { return db.Close() })
	}
	return db, err
}

func (s Services) administer(ctx context.Context, statement string) error {
	conn, err := pgx.Connect(ctx, s.Database)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statement)
	return errors.Join(err, conn.Close(ctx))
}
