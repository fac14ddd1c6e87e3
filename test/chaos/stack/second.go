package stack

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	_ "github.com/mattn/go-sqlite3" // The driver that copies an embedded server's database.

	"mergeq/test/harness"
)

// Refusal is part of what a server says when its queue and its database do not belong together.
const Refusal = "do not belong together"

// A Second is a second deployment: a server that shares the stack's queue or its database, but not both.
type Second struct {
	*Server
	// Postgres is its own, or nil.
	Postgres *Postgres
}

// newSecond returns a deployment that is not running. flags gets its folder, to put files in.
func (s *Stack) newSecond(flags func(dir string) ([]string, error)) (*Second, error) {
	first := s.Servers[0]
	dir, err := os.MkdirTemp(filepath.Dir(first.dir), "second-")
	if err != nil {
		return nil, err
	}
	args, err := flags(dir)
	if err != nil {
		return nil, err
	}
	server, err := newServer(first.program, dir, args...)
	return &Second{Server: server}, err
}

// SecondOnSQLite returns a deployment on the stack's Kafka and Redis, with a new database.
func (s *Stack) SecondOnSQLite() (*Second, error) {
	return s.newSecond(func(string) ([]string, error) { return s.sharedFlags(), nil })
}

// SecondOnPostgresCopy returns a deployment on the stack's Kafka and Redis, with a physical copy
// of its database. That has the original's name and system identifier, and is not started.
func (s *Stack) SecondOnPostgresCopy(ctx context.Context) (*Second, error) {
	clone := &Postgres{password: s.Postgres.password, programs: s.Postgres.programs, owner: s.Postgres.owner}
	second, err := s.newSecond(func(dir string) (flags []string, err error) {
		clone.logPath = filepath.Join(dir, "postgres.log")
		clone.addr, err = harness.FreeAddr()
		return append(s.sharedFlags(), "--database", clone.url(clone.addr)), err
	})
	if err != nil {
		return nil, err
	}
	if err := s.Postgres.Backup(ctx); err != nil {
		return nil, err
	}
	clone.dir = filepath.Join(s.Postgres.dir, "clone")
	second.Postgres = clone
	if err := os.Mkdir(clone.dir, 0o755); err != nil { // The original's folder keeps other users out.
		return nil, err
	}
	return second, os.Rename(filepath.Join(s.Postgres.dir, "backup"), filepath.Join(clone.dir, "data"))
}

// SecondOnOwnQueue returns a deployment on an embedded server's database, with a new queue.
func (s *Stack) SecondOnOwnQueue() (*Second, error) {
	return s.newSecond(func(string) ([]string, error) {
		return []string{"--database", "sqlite:" + s.Servers[0].databaseFile()}, nil
	})
}

// SecondOnSQLiteCopy returns a deployment on an embedded server's queue, with a copy of its
// database that has fallen behind. It can start only while that server is down.
func (s *Stack) SecondOnSQLiteCopy(ctx context.Context) (*Second, error) {
	first := s.Servers[0]
	return s.newSecond(func(dir string) ([]string, error) {
		file := filepath.Join(dir, "tables.db")
		return []string{"--data-dir", first.dataDir(), "--database", "sqlite:" + file}, copySQLite(ctx, first.databaseFile(), file)
	})
}

func (s *Server) databaseFile() string { return filepath.Join(s.dataDir(), "tables.db") }

// copySQLite returns once the original's owner has changed its pairing twice since the copy.
// The first of those changes is then certainly in the queue too.
func copySQLite(ctx context.Context, from, to string) (err error) {
	db, err := sql.Open("sqlite3", "file:"+from+"?mode=ro")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if _, err := db.ExecContext(ctx, "VACUUM INTO ?", to); err != nil {
		return err
	}
	seen := map[string]bool{}
	return Until(ctx, "the copy to fall behind", func() bool {
		var state string
		if db.QueryRowContext(ctx, "SELECT state FROM _mergeq_pairing").Scan(&state) == nil {
			seen[state] = true
		}
		return len(seen) > 2
	})
}

// TryStart starts the server, and reports whether it runs. Only a refusal may keep it from that.
func (s *Second) TryStart(ctx context.Context) (running bool, err error) {
	earlier, _ := os.ReadFile(s.logPath()) // There is none before the first start.
	startErr := s.Start(ctx)
	if !errors.Is(startErr, errExited) {
		return startErr == nil, startErr
	}
	log, err := os.ReadFile(s.logPath())
	if err != nil {
		return false, err
	}
	if !bytes.Contains(log[len(earlier):], []byte(Refusal)) {
		return false, fmt.Errorf("the second deployment ended, but was not refused: %w", startErr)
	}
	return false, nil
}

// Close kills the deployment and removes its databases. Its logs stay.
func (s *Second) Close() error {
	s.Kill()
	err := errors.Join(os.RemoveAll(s.dataDir()), os.RemoveAll(filepath.Join(s.dir, "tables.db")))
	if s.Postgres != nil {
		err = errors.Join(err, s.Postgres.close())
	}
	return err
}
