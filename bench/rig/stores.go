package rig

import (
	"context"
	"database/sql"
	"errors"
	"os"

	_ "github.com/jackc/pgx/v5/stdlib" // Registers the pgx driver.
	_ "github.com/mattn/go-sqlite3"    // Registers the sqlite3 driver.

	"mergeq/bench/workload"
	"mergeq/test/harness"
	"mergeq/test/harness/kafkaadmin"
)

// A Database is the benchmark's own pool of connections to a contender's database.
type Database struct {
	*sql.DB
	Engine Engine
	// URL is what the contender is given.
	URL string
}

// CountWAL returns the bytes of write-ahead log that PostgreSQL makes during some work, for all its databases.
// It starts just after a checkpoint, so that every contender pays for the first change to each page.
func (d Database) CountWAL(ctx context.Context, work func() error) (bytes float64, err error) {
	if _, err := d.ExecContext(ctx, "CHECKPOINT"); err != nil {
		return 0, err
	}
	var before string
	if err := d.QueryRowContext(ctx, "SELECT pg_current_wal_insert_lsn()::text").Scan(&before); err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	err = d.QueryRowContext(ctx, "SELECT (pg_current_wal_insert_lsn() - $1::text::pg_lsn)::float8", before).Scan(&bytes)
	return bytes, err
}

// NewDatabase creates a database on the rig's engine, with an empty table for each workload, so that
// every contender writes to the same schema.
func (r *Rig) NewDatabase(ctx context.Context, tables ...workload.Workload) (Database, error) {
	server, err := r.serverURL(r.Engine)
	if err != nil {
		return Database{}, err
	}
	name := Name()
	// This comes first, since a creation that is cancelled may still succeed.
	r.Defer(func(ctx context.Context) error { return harness.DropDatabase(ctx, server, name) })
	url, err := harness.CreateDatabase(ctx, server, name)
	if err != nil {
		return Database{}, err
	}
	db, err := r.keepOpen(connect(r.Engine, url))
	if err != nil {
		return Database{}, err
	}
	dialect := dialects[r.Engine]
	for _, w := range tables {
		if _, err := db.ExecContext(ctx, "CREATE TABLE "+w.Table+" "+w.Schema(dialect.types)); err != nil {
			return Database{}, err
		}
	}
	contenderURL, err := r.Engine.contenderURL(url)
	if err != nil {
		return Database{}, err
	}
	return Database{DB: db, Engine: r.Engine, URL: contenderURL}, nil
}

// SQLite opens a file for reading. A contender may create it later.
func (r *Rig) SQLite(path string) (Database, error) {
	db, err := r.keepOpen(sql.Open("sqlite3", "file:"+path+"?mode=ro"))
	if err != nil {
		return Database{}, err
	}
	return Database{DB: db, Engine: SQLite, URL: "sqlite:" + path}, nil
}

func connect(engine Engine, url string) (*sql.DB, error) {
	if engine == PostgreSQL {
		return sql.Open("pgx", url)
	}
	return harness.OpenMySQL(url)
}

// keepOpen takes the results of opening a pool, and closes the pool with the rig.
func (r *Rig) keepOpen(db *sql.DB, err error) (*sql.DB, error) {
	if err != nil {
		return nil, err
	}
	r.Defer(func(context.Context) error { return db.Close() })
	return db, nil
}

// Save writes a file and syncs it, so that no trial shares the disk with its write-back.
func Save(path string, parts ...[]byte) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	for _, part := range parts {
		if _, err := file.Write(part); err != nil {
			return errors.Join(err, file.Close())
		}
	}
	return errors.Join(file.Sync(), file.Close())
}

// Namespace returns a new prefix for topics, which are deleted with the rig.
func (r *Rig) Namespace() string {
	namespace := Name()
	r.Defer(func(ctx context.Context) error {
		// mergeq shows its offsets to lag tools as a consumer group of this name.
		err := kafkaadmin.DeleteGroup(ctx, r.Kafka, namespace)
		return errors.Join(err, kafkaadmin.DeleteTopics(ctx, r.Kafka, namespace))
	})
	return namespace
}
