// Package stack is mergeq and its back ends as private processes, with the means to break them.
//
// Package harness runs the processes. This package adds what only faults need: crash points and freezing
// (server.go), changing Kafka and Redis (backends.go), watching the database (database.go) and holding a connection to
// it (proxy.go), a disk that can be made full (disk.go), and a second deployment that must be refused (second.go).
// What differs between PostgreSQL, MySQL and MariaDB is in engine.go.
//
// A Stack lives from Start to Close, and belongs to one goroutine. Only the servers' APIs may be called from others.
package stack

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"mergeq/test/harness"
)

// A Layout says what a stack is made of. Where it names no back end, the embedded one serves.
type Layout struct {
	Servers, Brokers int
	Redis            bool
	Database         Engine
	// Tmpfs puts the first server's data folder on a Disk.
	Tmpfs bool
}

// The two stacks that mergeq is meant to run as.
var (
	Cluster  = Layout{Servers: 3, Brokers: 3, Redis: true, Database: Postgres}
	Embedded = Layout{Servers: 1}
)

// A Stack is running processes. Those that its Layout leaves out are nil.
type Stack struct {
	Servers        []*Server
	Kafka          *harness.KafkaCluster
	Redis          *Redis
	DatabaseServer *DatabaseServer
	Proxy          *Proxy
	Disk           *Disk

	program, dir string
	// closers undo what was started, and run in reverse order.
	closers []func() error
}

// Start runs program on a layout, with logs and data under dir.
func Start(ctx context.Context, program, dir string, layout Layout) (*Stack, error) {
	s := &Stack{program: program, dir: dir}
	if err := s.start(ctx, layout); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Stack) start(ctx context.Context, layout Layout) error {
	if err := s.startBackEnds(ctx, layout); err != nil {
		return err
	}
	for range layout.Servers {
		if err := s.addServer(); err != nil {
			return err
		}
	}
	if layout.Tmpfs {
		disk, err := mountDisk(s.Servers[0].dataDir())
		if err != nil {
			return err
		}
		s.Disk = disk
		s.closers = append(s.closers, disk.unmount)
	}
	return s.Revive(ctx)
}

func (s *Stack) startBackEnds(ctx context.Context, layout Layout) error {
	var err error
	if layout.Database != "" {
		s.DatabaseServer, err = layout.Database.start(ctx, filepath.Join(s.dir, "database.log"))
		if err != nil {
			return err
		}
		s.Proxy = &Proxy{markers: s.DatabaseServer.dialect.markers}
		s.Proxy.Upstream = s.DatabaseServer.addr
		s.closers = append(s.closers, s.DatabaseServer.Close, s.Proxy.Close)
	}
	if layout.Redis {
		s.Redis, err = startRedis(ctx, s.dir)
		if err != nil {
			return err
		}
		s.closers = append(s.closers, s.Redis.close)
	}
	if layout.Brokers > 0 {
		s.Kafka, err = harness.StartKafka(ctx, s.dir, harness.KafkaOptions{Brokers: layout.Brokers})
		if err != nil {
			return err
		}
		s.closers = append(s.closers, func() error {
			s.Kafka.Kill()
			return nil
		})
	}
	return nil
}

// addServer adds a server that is not running yet, with its own listener on the proxy.
func (s *Stack) addServer() error {
	flags := s.kafkaAndRedisFlags()
	if s.DatabaseServer != nil {
		addr, err := s.Proxy.Listen()
		if err != nil {
			return err
		}
		flags = append(flags, "--database", s.DatabaseServer.urlAt(addr))
	}
	// Backlogs here are too small to be applied in parallel by default. All servers but the first are told to do it
	// anyway, so that serial and parallel updates both meet the faults, and race with each other.
	if len(s.Servers) > 0 {
		flags = append(flags, "--parallel-writes", "1")
	}
	server, err := newServer(s.program, filepath.Join(s.dir, fmt.Sprint("mergeq-", len(s.Servers))), flags...)
	if err != nil {
		return err
	}
	s.Servers = append(s.Servers, server)
	return nil
}

func (s *Stack) kafkaAndRedisFlags() []string {
	var flags []string
	if s.Kafka != nil {
		flags = append(flags, "--kafka", s.Kafka.Addrs())
	}
	if s.Redis != nil {
		flags = append(flags, "--redis", "redis://"+s.Redis.Addr)
	}
	return flags
}

// Revive starts every process that is not running.
func (s *Stack) Revive(ctx context.Context) error {
	var errs []error
	if s.DatabaseServer != nil {
		errs = append(errs, s.DatabaseServer.Start(ctx))
	}
	if s.Redis != nil {
		errs = append(errs, s.Redis.Start(ctx))
	}
	if s.Kafka != nil {
		errs = append(errs, s.Kafka.Start(ctx))
	}
	for _, server := range s.Servers {
		errs = append(errs, server.Start(ctx))
	}
	return errors.Join(errs...)
}

// Declare declares a table, and waits until every server knows it.
func (s *Stack) Declare(ctx context.Context, table, definition string) error {
	return harness.Await(ctx, "the declaration of "+table, func(ctx context.Context) error {
		if _, err := s.Servers[0].Client().Declare(ctx, table, []byte(definition), false); err != nil {
			return err
		}
		for _, server := range s.Servers {
			if _, err := server.Client().Table(ctx, table); err != nil {
				return err
			}
		}
		return nil
	})
}

// AwaitCatalogCopy waits until a server could start without the database, and know a table.
func (s *Stack) AwaitCatalogCopy(ctx context.Context, table string) error {
	return harness.Until(ctx, "a copy of the catalog", func() bool {
		saved, err := s.catalogCopy(ctx)
		return err == nil && bytes.Contains(saved, []byte(table))
	})
}

func (s *Stack) catalogCopy(ctx context.Context) ([]byte, error) {
	if s.Redis != nil {
		return s.Redis.conn.Get(ctx, "mergeq:catalog").Bytes()
	}
	return os.ReadFile(filepath.Join(s.Servers[0].dataDir(), "catalog.json"))
}

// Close kills every process. It fails if a server had died by itself.
func (s *Stack) Close() error {
	var errs []error
	for _, server := range s.Servers {
		errs = append(errs, server.unexpectedDeath())
		server.Kill()
	}
	for _, closer := range slices.Backward(s.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}
