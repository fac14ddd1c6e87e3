package harness

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"net/url"
	"strings"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"

	"mergeq/database/mysql/mysqlurl"
)

// UniqueName returns a name that nothing else has, fit for a database, a namespace, a topic or a table.
func UniqueName(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()[:12]) }

// CreateDatabase makes an empty database on the PostgreSQL, MySQL or MariaDB at a URL, and returns the new
// database's URL.
func CreateDatabase(ctx context.Context, server, name string) (string, error) {
	address, err := url.Parse(server)
	if err != nil {
		return "", err
	}
	exec := ExecPostgres
	if mysqlurl.IsURL(server) {
		exec = ExecMySQL
	}
	if err := exec(ctx, server, "CREATE DATABASE "+name); err != nil {
		return "", err
	}
	address.Path = "/" + name
	return address.String(), nil
}

// DropDatabase removes a database if it exists, even while it is in use.
func DropDatabase(ctx context.Context, server, name string) error {
	if mysqlurl.IsURL(server) {
		return dropMySQLDatabase(ctx, server, name)
	}
	return ExecPostgres(ctx, server, "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)")
}

// ExecPostgres runs a statement on a connection of its own.
func ExecPostgres(ctx context.Context, address, statement string) error {
	conn, err := pgx.Connect(ctx, address)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statement)
	return errors.Join(err, conn.Close(ctx))
}

// DeleteRedisKeys removes a namespace's keys from the Redis server at a URL. For its topics, see package kafkaadmin.
func DeleteRedisKeys(ctx context.Context, server, namespace string) error {
	options, err := redis.ParseURL(server)
	if err != nil {
		return err
	}
	conn := redis.NewClient(options)
	defer conn.Close() //nolint:errcheck // Every command has been answered by then.
	keys, err := conn.Keys(ctx, namespace+"*").Result()
	if err != nil || len(keys) == 0 {
		return err
	}
	return conn.Del(ctx, keys...).Err()
}

// OpenMySQL returns a pool of connections to a mysql:// URL, with the server's own settings, as an application has.
// It reads the URL as the engine does. One call may hold several statements. Any modes are added to sql_mode.
func OpenMySQL(address string, modes ...string) (*sql.DB, error) {
	config, err := mysqlurl.DriverConfig(address)
	if err != nil {
		return nil, err
	}
	config.MultiStatements = true
	if len(modes) > 0 {
		config.Params = map[string]string{"sql_mode": "concat(@@sql_mode, '," + strings.Join(modes, ",") + "')"}
	}
	config.Logger = &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

// ExecMySQL runs statements on a connection of their own.
func ExecMySQL(ctx context.Context, address, statements string) error {
	db, err := OpenMySQL(address)
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, statements)
	return errors.Join(err, db.Close())
}

// dropMySQLDatabase first ends the database's sessions, whose open transactions would make it wait.
func dropMySQLDatabase(ctx context.Context, server, name string) error {
	db, err := OpenMySQL(server)
	if err != nil {
		return err
	}
	defer db.Close() //nolint:errcheck // Every statement has been answered by then.

	if err := KillMySQLSessions(ctx, db, "db", name); err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, "DROP DATABASE IF EXISTS "+name)
	return err
}

// KillMySQLSessions ends the sessions that have a value in a column of the process list, such as "user" or "db".
// It spares the one that it runs in.
func KillMySQLSessions(ctx context.Context, db *sql.DB, column, value string) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close() //nolint:errcheck // It only goes back to the pool.
	var version string
	if err := conn.QueryRowContext(ctx, "SELECT @@version").Scan(&version); err != nil {
		return err
	}
	flavor := FlavorMySQL
	if strings.Contains(version, "MariaDB") {
		flavor = FlavorMariaDB
	}
	var sessions sql.NullString
	query := "SELECT group_concat(id SEPARATOR ' ') FROM " + flavor.ProcessList() + " WHERE id <> connection_id() AND " + column + " = ?"
	if err := conn.QueryRowContext(ctx, query, value).Scan(&sessions); err != nil {
		return err
	}
	for id := range strings.FieldsSeq(sessions.String) {
		_, _ = conn.ExecContext(ctx, "KILL "+id) // It fails if the session has just ended.
	}
	return nil
}
