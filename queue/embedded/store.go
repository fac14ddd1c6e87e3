package embedded

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"time"

	"github.com/mattn/go-sqlite3"

	"mergeq/queue"
)

const (
	formatVersion = 2
	// pageSize is a compromise: even the smallest append syncs a whole page, and a large append makes a system call for each page.
	pageSize = 16 << 10
	// walSize is how much is written between checkpoints of the WAL. Appends wait for each one, so it is small.
	walSize = 4 << 20
	// readers is how many queries may run at once.
	readers = 4
	// connectionSettings give each connection a page cache of 2 MiB. The system's cache does the rest.
	connectionSettings = "_busy_timeout=250&_stmt_cache_size=16&_cache_size=-2048"
)

var errUncertain = errors.New("the commit may or may not have been stored")

//go:embed schema.sql
var schema string

// writerSettings are for the writing connection. The first two take effect only on a new file, and only in this order.
var writerSettings = fmt.Sprintf(`
	PRAGMA page_size = %d;
	PRAGMA auto_vacuum = INCREMENTAL;
	PRAGMA journal_mode = WAL;
	PRAGMA synchronous = FULL;
	PRAGMA fullfsync = ON;
	PRAGMA secure_delete = FAST;
	PRAGMA wal_autocheckpoint = 0;
	PRAGMA journal_size_limit = %d`, pageSize, 2*walSize)

// A store is the SQLite file. Its methods that use the writer run under the write lock, and its queries under
// the read lock. Their contexts cannot be cancelled, which also spares the driver a goroutine for each call.
// The exception to both is copySnapshot, which relies on Queue.eraseLock to keep pool from being replaced.
type store struct {
	path string

	// writeLock guards writer and walUsed.
	writeLock ioLock
	writer    *sql.Conn
	// walUsed is an estimate of the bytes written since the last checkpoint of the WAL.
	walUsed int

	// readLock bounds the queries on pool. swap replaces writer and pool while it holds the whole of both locks.
	readLock ioLock
	pool     *sql.DB
}

func openStore(ctx context.Context, dir string, stallTimeout time.Duration) (*store, error) {
	path, err := filepath.Abs(filepath.Join(dir, dataFile))
	if err != nil {
		return nil, err
	}
	s := &store{path: path, writeLock: newIOLock(1, stallTimeout), readLock: newIOLock(readers, stallTimeout)}
	if err := s.removeCopy(); err != nil { // A crash may have left one.
		return nil, err
	}
	if err := s.connect(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// connect opens the file. After an error the store's connections are closed ones.
func (s *store) connect(ctx context.Context) error {
	address := url.URL{Scheme: "file", Path: s.path, RawQuery: connectionSettings}
	pool, err := sql.Open("sqlite3", address.String())
	if err != nil {
		return err
	}
	pool.SetMaxIdleConns(readers)
	writer, err := pool.Conn(ctx)
	if err != nil {
		return errors.Join(err, pool.Close())
	}
	s.pool = pool
	s.writer = writer
	if err := s.prepare(ctx); err != nil {
		return errors.Join(err, s.disconnect())
	}
	return nil
}

func (s *store) disconnect() error { return errors.Join(s.writer.Close(), s.pool.Close()) }

// prepare sets up the writer, and creates or migrates the file. It leaves a file that it does not know untouched.
func (s *store) prepare(ctx context.Context) error {
	var version, tables int
	err := s.writer.QueryRowContext(ctx,
		`SELECT user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version`).Scan(&version, &tables)
	switch {
	case err != nil:
		return err
	case version > formatVersion:
		return fmt.Errorf("%s has format %d, and this mergeq reads only up to %d: upgrade mergeq", dataFile, version, formatVersion)
	case version < 1 && tables > 0:
		return fmt.Errorf("%s belongs to another program: choose another folder", dataFile)
	}
	if err := s.exec(ctx, writerSettings); err != nil {
		return err
	}
	return s.migrate(ctx, version)
}

// migrate brings the file from a known version, which is 0 for a new file, to formatVersion.
func (s *store) migrate(ctx context.Context, version int) error {
	switch version {
	case formatVersion:
		return nil
	case 1:
		// Each batch shows its own format, so none is rewritten. The new number keeps out
		// an older mergeq, which would misread the batches that follow.
		return s.writeFormatVersion(ctx)
	}
	return s.transact(ctx, func() error {
		if err := s.exec(ctx, schema); err != nil {
			return err
		}
		return s.writeFormatVersion(ctx)
	})
}

func (s *store) writeFormatVersion(ctx context.Context) error {
	return s.exec(ctx, fmt.Sprintf(`PRAGMA user_version = %d`, formatVersion))
}

// transact commits what body writes. After an error that is not errUncertain, nothing is stored.
func (s *store) transact(ctx context.Context, body func() error) error {
	if err := s.exec(ctx, `BEGIN IMMEDIATE`); err != nil {
		return err
	}
	err := body()
	if err == nil {
		err = s.commit(ctx)
	}
	if err != nil {
		_ = s.exec(ctx, `ROLLBACK`) // It fails when SQLite has rolled back by itself.
	}
	return err
}

func (s *store) commit(ctx context.Context) error {
	err := s.exec(ctx, `COMMIT`)
	// A write that finds no room leaves the commit frame incomplete. After any other
	// fault, such as a failed sync, the frame may be whole, and count after a crash.
	if err != nil && !errors.Is(err, queue.ErrFull) {
		return fmt.Errorf("%w: %w", errUncertain, err)
	}
	return err
}

// exec runs a statement on the writer, and marks a full disk with queue.ErrFull.
func (s *store) exec(ctx context.Context, statement string, args ...any) error {
	_, err := s.writer.ExecContext(ctx, statement, args...)
	if sqliteErr, ok := errors.AsType[sqlite3.Error](err); ok && sqliteErr.Code == sqlite3.ErrFull {
		return fmt.Errorf("%w: %w", queue.ErrFull, err)
	}
	return err
}

// checkpointWAL moves the WAL into the file. It holds back the readers, because
// overlapping ones could keep the WAL from ever starting over.
func (s *store) checkpointWAL(ctx context.Context, mode string) error {
	s.readLock.lock()
	defer s.readLock.unlock()
	s.walUsed = 0
	return s.exec(ctx, `PRAGMA wal_checkpoint(`+mode+`)`)
}

func (s *store) close() error {
	s.writeLock.lock()
	defer s.writeLock.unlock()
	s.readLock.lock()
	defer s.readLock.unlock()
	return s.disconnect()
}
