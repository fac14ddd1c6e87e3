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
	// pageSize weighs a lone append, which syncs a whole page, against the system calls of a large one.
	pageSize = 16 << 10
	// walSize is how much is written between checkpoints. Appends wait for each one, so it is small.
	walSize = 4 << 20
	readers = 4
	// connectionSettings give each connection a page cache of 2 MiB. The system's cache does the rest.
	connectionSettings = "_busy_timeout=250&_stmt_cache_size=16&_cache_size=-2048"
)

var errUncertain = errors.New("the commit may or may not have been stored")

//go:embed schema.sql
var schema string

// The first two settings take effect only on a new file, and only in this order.
var writerSettings = fmt.Sprintf(`
	PRAGMA page_size = %d;
	PRAGMA auto_vacuum = INCREMENTAL;
	PRAGMA journal_mode = WAL;
	PRAGMA synchronous = FULL;
	PRAGMA fullfsync = ON;
	PRAGMA secure_delete = FAST;
	PRAGMA wal_autocheckpoint = 0;
	PRAGMA journal_size_limit = %d`, pageSize, 2*walSize)

// A store is the SQLite file. Its methods run inside one of its gates, with contexts
// that cannot be cancelled, which also spares the driver a goroutine for each call.
type store struct {
	path string

	writing gate
	writer  *sql.Conn
	walUsed int // An estimate of the bytes written since the last checkpoint.

	reading gate
	pool    *sql.DB
}

func openStore(ctx context.Context, dir string, patience time.Duration) (*store, error) {
	path, err := filepath.Abs(filepath.Join(dir, dataFile))
	if err != nil {
		return nil, err
	}
	s := &store{path: path, writing: newGate(1, patience), reading: newGate(readers, patience)}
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
	s.pool, s.writer = pool, writer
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
	switch version {
	case formatVersion:
		return nil
	case 1:
		// Each batch shows its own format, so none is rewritten. The new number keeps out
		// an older mergeq, which would misread the batches that follow.
		return s.stampVersion(ctx)
	}
	return s.transact(ctx, func() error {
		if err := s.exec(ctx, schema); err != nil {
			return err
		}
		return s.stampVersion(ctx)
	})
}

func (s *store) stampVersion(ctx context.Context) error {
	return s.exec(ctx, fmt.Sprintf(`PRAGMA user_version = %d`, formatVersion))
}

// transact commits what body writes. After an error that is not errUncertain, nothing is stored.
func (s *store) transact(ctx context.Context, body func() error) (err error) {
	if err := s.exec(ctx, `BEGIN IMMEDIATE`); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = s.exec(ctx, `ROLLBACK`) // It fails when SQLite has rolled back by itself.
		}
	}()
	if err := body(); err != nil {
		return err
	}
	// A write that finds no room leaves the commit frame incomplete. After any other
	// fault, such as a failed sync, the frame may be whole, and count after a crash.
	if err = s.exec(ctx, `COMMIT`); err != nil && !errors.Is(err, queue.ErrFull) {
		return fmt.Errorf("%w: %w", errUncertain, err)
	}
	return err
}

func (s *store) exec(ctx context.Context, statement string, args ...any) error {
	_, err := s.writer.ExecContext(ctx, statement, args...)
	if fault, ok := errors.AsType[sqlite3.Error](err); ok && fault.Code == sqlite3.ErrFull {
		return fmt.Errorf("%w: %w", queue.ErrFull, err)
	}
	return err
}

// checkpoint moves the WAL into the file. It holds back the readers, because
// overlapping ones could keep the WAL from ever starting over.
func (s *store) checkpoint(ctx context.Context, mode string) error {
	s.reading.lock()
	defer s.reading.unlock()
	s.walUsed = 0
	return s.exec(ctx, `PRAGMA wal_checkpoint(`+mode+`)`)
}

func (s *store) close() error {
	s.writing.lock()
	defer s.writing.unlock()
	s.reading.lock()
	defer s.reading.unlock()
	return s.disconnect()
}
