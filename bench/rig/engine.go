package rig

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"mergeq/bench/workload"
	"mergeq/test/harness"
)

// An Engine is a kind of database.
type Engine string

// The engines. SQLite is the embedded stack's, and the others are servers.
const (
	SQLite     Engine = "SQLite"
	PostgreSQL Engine = "PostgreSQL"
	MySQL      Engine = "MySQL"
	MariaDB    Engine = "MariaDB"
)

// serverURL returns the URL of an engine's shared server.
func (s Services) serverURL(engine Engine) (string, error) {
	address, variable := s.Database, "MERGEQ_DATABASE"
	switch engine {
	case MySQL:
		address, variable = s.MySQL, harness.FlavorMySQL.Variable()
	case MariaDB:
		address, variable = s.MariaDB, harness.FlavorMariaDB.Variable()
	}
	if address == "" {
		return "", fmt.Errorf("no %s server: set %s to the URL of one, for a user who may create databases. "+
			"scripts/services up starts MariaDB, and MySQL where it or micromamba is installed", engine, variable)
	}
	return address, nil
}

// A dialect is the SQL that differs between the servers.
type dialect struct {
	// types gives the column type for each of a workload's.
	types map[string]string
	// analyze and lock are formats that take a table's name. lock keeps writers out until unlock.
	analyze, lock, unlock string
	// blocked tells whether a statement in this database waits for a table's lock.
	blocked string
}

var dialects = map[Engine]dialect{
	PostgreSQL: {
		types:   workload.PostgresTypes,
		analyze: "VACUUM ANALYZE %s",
		lock:    "BEGIN; LOCK TABLE %s IN SHARE MODE",
		unlock:  "COMMIT",
		blocked: "SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'",
	},
	MySQL:   innoDBDialect("utf8mb4_0900_bin", harness.FlavorMySQL),
	MariaDB: innoDBDialect("utf8mb4_nopad_bin", harness.FlavorMariaDB),
}

// innoDBDialect needs the server's binary, no-pad collation. Under any other, two spellings can be one key, and
// mergeq refuses to spread such a table over partitions.
func innoDBDialect(collation string, flavor harness.Flavor) dialect {
	return dialect{
		types:   map[string]string{"text": "varchar(255) COLLATE " + collation, "int": "bigint", "timestamp": "datetime(6)", "json": "json"},
		analyze: "ANALYZE TABLE %s",
		lock:    "LOCK TABLES %s READ",
		unlock:  "UNLOCK TABLES",
		blocked: "SELECT count(*) > 0 FROM " + flavor.ProcessList() + " WHERE db = database() AND state = 'Waiting for table metadata lock'",
	}
}

// contenderURL returns the URL that a contender is given for a database. On MySQL and MariaDB it turns TLS off, as
// the peers' drivers do, unless the user's own URL has an option for TLS.
func (e Engine) contenderURL(address string) (string, error) {
	if e == PostgreSQL {
		return address, nil
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return "", err
	}
	query := parsed.Query()
	for option := range query {
		if strings.HasPrefix(option, "ssl-") {
			return address, nil
		}
	}
	query.Set("ssl-mode", "DISABLED")
	parsed.RawQuery = query.Encode()
	return parsed.String(), nil
}

// Analyze brings a table's statistics up to date, as a server would do by itself some time after a load.
func (d Database) Analyze(ctx context.Context, table string) error {
	_, err := d.ExecContext(ctx, fmt.Sprintf(dialects[d.Engine].analyze, table))
	return err
}

// WithLock keeps writers out of a table while it calls wait.
func (d Database) WithLock(ctx context.Context, table string, wait func() error) error {
	conn, err := d.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close() //nolint:errcheck // This only returns it to the pool.
	dialect := dialects[d.Engine]
	if _, err := conn.ExecContext(ctx, fmt.Sprintf(dialect.lock, table)); err != nil {
		return err
	}
	waitErr := wait()
	_, err = conn.ExecContext(context.WithoutCancel(ctx), dialect.unlock)
	return errors.Join(waitErr, err)
}

// Blocked reports whether a statement waits for a table's lock.
func (d Database) Blocked(ctx context.Context) (waits bool, err error) {
	err = d.QueryRowContext(ctx, dialects[d.Engine].blocked).Scan(&waits)
	return waits, err
}
