package stack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	_ "github.com/mattn/go-sqlite3" // The driver that copies an embedded server's database.

	"mergeq/test/harness"
)

// Refusal is part of what a server says when its queue and its database do not belong together.
const Refusal = "do not belong together"

// A Second is a second deployment: a server that shares the stack's queue or its database, but not both.
// The functions that make one do not start it.
type Second struct {
	*Server
	// DatabaseServer is its own, or nil.
	DatabaseServer *DatabaseServer
}

func (s *Stack) newSecondDir() string { return filepath.Join(s.dir, harness.UniqueName("second")) }

func (s *Stack) newSecond(dir string, flags ...string) (*Second, error) {
	server, err := newServer(s.program, dir, flags...)
	if err != nil {
		return nil, err
	}
	return &Second{Server: server}, nil
}

// SecondOnSQLite returns a deployment on the stack's Kafka and Redis, with a new database.
func (s *Stack) SecondOnSQLite() (*Second, error) {
	return s.newSecond(s.newSecondDir(), s.kafkaAndRedisFlags()...)
}

// SecondOnDatabaseCopy returns a deployment on the stack's Kafka and Redis, with a physical copy of its database.
func (s *Stack) SecondOnDatabaseCopy(ctx context.Context) (*Second, error) {
	dir := s.newSecondDir()
	clone, err := s.DatabaseServer.clone(ctx, filepath.Join(dir, "database.log"))
	if err != nil {
		return nil, err
	}
	second, err := s.newSecond(dir, append(s.kafkaAndRedisFlags(), "--database", clone.urlAt(clone.addr))...)
	if err != nil {
		return nil, errors.Join(err, clone.Close())
	}
	second.DatabaseServer = clone
	return second, nil
}

// SecondOnOwnQueue returns a deployment on an embedded server's database, with a new queue.
func (s *Stack) SecondOnOwnQueue() (*Second, error) {
	return s.newSecond(s.newSecondDir(), "--database", "sqlite:"+s.Servers[0].databaseFile())
}

// SecondOnSQLiteCopy returns a deployment on an embedded server's queue, with a copy of its
// database that has fallen behind. It can start only while that server is down.
func (s *Stack) SecondOnSQLiteCopy(ctx context.Context) (*Second, error) {
	first := s.Servers[0]
	dir := s.newSecondDir()
	file := filepath.Join(dir, "tables.db")
	second, err := s.newSecond(dir, "--data-dir", first.dataDir(), "--database", "sqlite:"+file)
	if err != nil {
		return nil, err
	}
	if err := copySQLite(ctx, first.databaseFile(), file); err != nil {
		return nil, err
	}
	return second, nil
}

func (s *Server) databaseFile() string { return filepath.Join(s.dataDir(), "tables.db") }

// copySQLite returns once the original's owner has changed its pairing twice since the copy.
// The first of those changes is then certainly in the queue too.
func copySQLite(ctx context.Context, from, to string) (err error) {
	db, err := openSQLite("file:" + from + "?mode=ro")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if _, err := db.ExecContext(ctx, "VACUUM INTO ?", to); err != nil {
		return err
	}
	seen := map[string]bool{}
	return harness.Until(ctx, "the copy to fall behind", func() bool {
		var state string
		if db.QueryRowContext(ctx, "SELECT state FROM _mergeq_pairing").Scan(&state) == nil {
			seen[state] = true
		}
		return len(seen) > 2
	})
}

// TryStart starts the server, and reports whether it runs. It is an error if anything but a refusal stops it.
func (s *Second) TryStart(ctx context.Context) (running bool, err error) {
	err = s.Start(ctx)
	switch {
	case err == nil:
		return true, nil
	case !errors.Is(err, harness.ErrExited):
		return false, err
	case !strings.Contains(s.Log(), Refusal):
		return false, fmt.Errorf("the second deployment ended, but was not refused: %w", err)
	default:
		return false, nil
	}
}

// Close kills the deployment and removes its databases. Its logs stay.
func (s *Second) Close() error {
	s.Kill()
	err := errors.Join(os.RemoveAll(s.dataDir()), os.RemoveAll(filepath.Join(s.dir, "tables.db")))
	if s.DatabaseServer != nil {
		err = errors.Join(err, s.DatabaseServer.Close())
	}
	return err
}
