package harness

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"
)

// UniqueName returns a name that nothing else has, fit for a database, a namespace, a topic or a table.
func UniqueName(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()[:12]) }

// CreateDatabase makes an empty database on the PostgreSQL server at a URL, and returns the new database's URL.
func CreateDatabase(ctx context.Context, server, name string) (string, error) {
	address, err := url.Parse(server)
	if err != nil {
		return "", err
	}
	if err := ExecPostgres(ctx, server, "CREATE DATABASE "+name); err != nil {
		return "", err
	}
	address.Path = name
	return address.String(), nil
}

// DropDatabase removes a database if it exists, even while it is in use.
func DropDatabase(ctx context.Context, server, name string) error {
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
