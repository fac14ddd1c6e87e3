// Package stack runs mergeq and its back ends as private processes on loopback, and has the means to break them.
package stack

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"mergeq/test/harness"
)

// A Layout says what a stack is made of. Where it names no back end, the embedded one serves.
type Layout struct {
	Servers, Brokers int
	Redis, Postgres  bool
	// Tmpfs puts the first server's data folder on a Disk.
	Tmpfs bool
}

// The two stacks that mergeq is meant to run as.
var (
	Cluster  = Layout{Servers: 3, Brokers: 3, Redis: true, Postgres: true}
	Embedded = Layout{Servers: 1}
)

// A Stack is running processes. Those that its Layout leaves out are nil.
type Stack struct {
	Servers  []*Server
	Kafka    *harness.KafkaCluster
	Redis    *Redis
	Postgres *Postgres
	Wire     *Wire
	Disk     *Disk

	closers []func() error
}

// Start runs program on a layout, with logs and data under dir.
func Start(ctx context.Context, program, dir string, layout Layout) (*Stack, error) {
	s := &Stack{}
	err := s.startBackEnds(ctx, dir, layout)
	for i := 0; err == nil && i < layout.Servers; i++ {
		err = s.addServer(program, filepath.Join(dir, fmt.Sprint("mergeq-", i)), layout.Tmpfs && i == 0)
	}
	if err == nil {
		err = s.Revive(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Stack) startBackEnds(ctx context.Context, dir string, layout Layout) (err error) {
	if layout.Postgres {
		s.Postgres, s.Wire = &Postgres{logPath: filepath.Join(dir, "postgres.log")}, &Wire{}
		s.closers = append(s.closers, s.Postgres.close, s.Wire.close)
		if err := s.Postgres.start(ctx); err != nil {
			return err
		}
	}
	if layout.Redis {
		if s.Redis, err = startRedis(ctx, dir); err != nil {
			return err
		}
		s.closers = append(s.closers, s.Redis.close)
	}
	if layout.Brokers > 0 {
		if s.Kafka, err = harness.StartKafka(ctx, dir, harness.KafkaOptions{Brokers: layout.Brokers}); err != nil {
			return err
		}
		s.closers = append(s.closers, func() error { s.Kafka.Kill(); return nil })
	}
	return nil
}

func (s *Stack) addServer(program, dir string, tmpfs bool) error {
	flags, err := s.connect()
	if err != nil {
		return err
	}
	server, err := newServer(program, dir, flags...)
	if err != nil {
		return err
	}
	if tmpfs {
		if s.Disk, err = mountDisk(server.dataDir()); err != nil {
			return err
		}
		s.closers = append(s.closers, s.Disk.unmount)
	}
	s.Servers = append(s.Servers, server)
	return nil
}

// sharedFlags join a server to Kafka and Redis.
func (s *Stack) sharedFlags() (flags []string) {
	if s.Kafka != nil {
		flags = append(flags, "--kafka", s.Kafka.Addrs())
	}
	if s.Redis != nil {
		flags = append(flags, "--redis", "redis://"+s.Redis.Addr)
	}
	return flags
}

// connect returns the flags that join one more server to the back ends.
func (s *Stack) connect() ([]string, error) {
	flags := s.sharedFlags()
	if s.Postgres == nil {
		return flags, nil
	}
	proxy, err := harness.FreeAddr()
	if err != nil {
		return nil, err
	}
	return append(flags, "--database", s.Postgres.url(proxy)), s.Wire.add(proxy, s.Postgres.addr)
}

// Revive starts every process that is not running.
func (s *Stack) Revive(ctx context.Context) (err error) {
	if s.Postgres != nil {
		err = errors.Join(err, s.Postgres.Start(ctx))
	}
	if s.Redis != nil {
		err = errors.Join(err, s.Redis.Start(ctx))
	}
	if s.Kafka != nil {
		err = errors.Join(err, s.Kafka.Start(ctx))
	}
	for _, server := range s.Servers {
		err = errors.Join(err, server.Start(ctx))
	}
	return err
}

// Declare declares a table, and waits until every server knows it.
func (s *Stack) Declare(ctx context.Context, table, definition string) error {
	path := "/v1/tables/" + table
	return Await(ctx, "the declaration of "+table, func(ctx context.Context) error {
		err := s.Servers[0].Call(ctx, http.MethodPut, path, []byte(definition), nil)
		for _, server := range s.Servers {
			err = errors.Join(err, server.Call(ctx, http.MethodGet, path, nil, nil))
		}
		return err
	})
}

// AwaitCatalogCopy waits until a server could start without the database, and know a table.
func (s *Stack) AwaitCatalogCopy(ctx context.Context, table string) error {
	return Until(ctx, "a copy of the catalog", func() bool {
		saved, err := s.catalogCopy(ctx)
		return err == nil && bytes.Contains(saved, []byte(table))
	})
}

func (s *Stack) catalogCopy(ctx context.Context) ([]byte, error) {
	if s.Redis != nil {
		return s.Redis.catalogCopy(ctx)
	}
	return os.ReadFile(filepath.Join(s.Servers[0].dataDir(), "catalog.json"))
}

// Close kills every process. It fails if a server had died by itself.
func (s *Stack) Close() (err error) {
	for _, server := range s.Servers {
		err = errors.Join(err, server.crash())
		server.Kill()
	}
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
