// Package redis keeps offsets in Redis, where every server and any operator can read them.
//
//	NAMESPACE:{TABLE}:progress  hash: log_id, partitions, offset:N, paused:N, fill:N, rejects, last_success
//	NAMESPACE:{TABLE}:failure   hash: message, gap; absent unless the last update failed
//	NAMESPACE:catalog           string: a copy of the catalog
//
// Every command writes absolute values, so the client may safely send it twice.
// fields.go encodes the two hashes, and client.go turns a URL into a client.
package redis

import (
	"context"
	"errors"
	"fmt"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"mergeq/offsetstore"
)

// timeout bounds each method, retries included: callers can fall back on the checkpoints.
const timeout = time.Second

// A Store is an offsetstore.Store in Redis.
type Store struct {
	client    goredis.UniversalClient
	namespace string
}

var _ offsetstore.Store = (*Store)(nil)

// Open returns a Store whose keys start with the namespace. It connects on first use.
//
//	redis://USER:PASSWORD@HOST:6379/DB
//	redis://USER:PASSWORD@NODE:6379?mode=cluster&addr=NODE:6379
//	redis://SENTINEL:26379/DB?mode=sentinel&master_name=NAME&addr=SENTINEL:26379&password=PASSWORD
//
// The scheme rediss adds TLS. In sentinel mode, credentials before the @ are the
// sentinels' own. Other parameters are those of go-redis.
func Open(url, namespace string) (*Store, error) {
	client, err := newClient(url)
	if err != nil {
		return nil, fmt.Errorf("read the Redis URL: %w", err)
	}
	return &Store{client: client, namespace: namespace}, nil
}

// Get implements offsetstore.Store.
func (s *Store) Get(ctx context.Context, tables ...string) ([]offsetstore.State, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	pipe := s.client.Pipeline()
	replies := make([]struct{ progress, failure *goredis.MapStringStringCmd }, len(tables))
	for i, table := range tables {
		replies[i].progress = pipe.HGetAll(ctx, s.progressKey(table))
		replies[i].failure = pipe.HGetAll(ctx, s.failureKey(table))
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, fmt.Errorf("get offsets from Redis: %w", err)
	}
	states := make([]offsetstore.State, len(tables))
	for i, reply := range replies {
		states[i].Progress = decodeProgress(reply.progress.Val())
		states[i].Failure = decodeFailure(reply.failure.Val())
	}
	return states, nil
}

// SetProgress implements offsetstore.Store.
func (s *Store) SetProgress(ctx context.Context, table string, progress offsetstore.Progress) error {
	return s.replace(ctx, s.progressKey(table), encodeProgress(progress))
}

// SetFailure implements offsetstore.Store.
func (s *Store) SetFailure(ctx context.Context, table string, failure offsetstore.Failure) error {
	return s.replace(ctx, s.failureKey(table), encodeFailure(failure))
}

// replace atomically makes a hash hold these fields and no others.
func (s *Store) replace(ctx context.Context, key string, fields []string) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	tx := s.client.TxPipeline()
	tx.Del(ctx, key)
	if len(fields) > 0 {
		tx.HSet(ctx, key, fields)
	}
	if _, err := tx.Exec(ctx); err != nil {
		return fmt.Errorf("set %s in Redis: %w", key, err)
	}
	return nil
}

// LoadCatalog returns what SaveCatalog last stored, or nil if Redis does not have it.
func (s *Store) LoadCatalog(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	catalog, err := s.client.Get(ctx, s.catalogKey()).Bytes()
	if errors.Is(err, goredis.Nil) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("load the catalog from Redis: %w", err)
	}
	return catalog, nil
}

// SaveCatalog stores a copy of the catalog, for servers that start while the database is down.
func (s *Store) SaveCatalog(ctx context.Context, catalog []byte) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := s.client.Set(ctx, s.catalogKey(), catalog, 0).Err(); err != nil {
		return fmt.Errorf("save the catalog to Redis: %w", err)
	}
	return nil
}

// Ping implements offsetstore.Store.
func (s *Store) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := s.client.Ping(ctx).Err(); err != nil {
		return fmt.Errorf("ping Redis: %w", err)
	}
	return nil
}

// Close implements offsetstore.Store.
func (s *Store) Close() error { return s.client.Close() }

// progressKey and failureKey have braces, which put a table's keys on one node of a cluster.
func (s *Store) progressKey(table string) string { return s.namespace + ":{" + table + "}:progress" }
func (s *Store) failureKey(table string) string  { return s.namespace + ":{" + table + "}:failure" }
func (s *Store) catalogKey() string              { return s.namespace + ":catalog" }
