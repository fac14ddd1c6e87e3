package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"mergeq/database/backend"
)

const rollbackTimeout = 5 * time.Second

// These settings are in whole seconds, so the short wait for a lock is longer than backend.LockWait.
const (
	shortLockWait = "innodb_lock_wait_timeout = 1, lock_wait_timeout = 1"
	// longLockWait is for the stream's lock, while the transaction holds nothing.
	longLockWait = "innodb_lock_wait_timeout = 10, lock_wait_timeout = 10"
)

// idleSettings are those of a connection that is in the pool, or only reads. The pool closes it long before wait_timeout.
func idleSettings(f *flavor) string {
	return "autocommit = 1, wait_timeout = 600, net_read_timeout = 60, net_write_timeout = 600, " +
		"innodb_lock_wait_timeout = 5, lock_wait_timeout = 5, " + f.noTimeLimit
}

// writingSettings start a transaction that writes. Without autocommit, no statement can commit by itself, even once the server
// has rolled the transaction back. The timeouts end a client that froze between statements, while sending, or while receiving.
func writingSettings(f *flavor) string {
	return "autocommit = 0, wait_timeout = 15, net_read_timeout = 15, net_write_timeout = 15, " + shortLockWait + ", " + f.timeLimit
}

// lockEntry locks a stream's row of "tables", and inserts it if it is missing. INSERT IGNORE would only share the lock.
const lockEntry = "INSERT INTO own.tables (name, declaration, progress) VALUES (?, '', '{}') ON DUPLICATE KEY UPDATE name = name"

// lockStream takes the fence and then the entry.
const lockStream = "SET " + longLockWait + "; INSERT INTO own.fences VALUES (?) ON DUPLICATE KEY UPDATE name = name; " +
	lockEntry + "; SET " + shortLockWait + "; " + announce

// announce takes a user lock by which Blocker finds the stream's transaction. It guards nothing, and may fail.
const announce = "DO GET_LOCK(?, 0)"

// A session is one connection from the engine's pool.
//
// A statement's arguments are written as ?, and the driver puts them into the text. Values come back as text
// or numbers, and times as text. In a transaction, an Exec that changed a value with only a warning returns
// that as its error. An error about a row needs classify.
type session struct {
	*sql.Conn
	engine *Engine
	flavor *flavor
	// zone is the session's time_zone, a fixed offset, in which the server reads and writes TIMESTAMP values.
	zone *time.Location
	// maxPacket is the server's max_allowed_packet, which bounds a statement and each value in it.
	maxPacket int
	// announced is the user lock that the session may have taken, or "".
	announced string
	// defined is what Define has made for the transaction.
	defined []draft
	// constraintNames holds the answers of namesIn, by Shape.QuotedName.
	constraintNames map[string][]string
}

// Connect implements backend.Connector.
func (e *Engine) Connect(ctx context.Context) (backend.Session, error) {
	s, err := e.connect(ctx)
	if err != nil {
		return nil, err // A nil *session would not be a nil interface.
	}
	return s, nil
}

// connect returns a session outside any transaction.
func (e *Engine) connect(ctx context.Context) (*session, error) { return e.connectFrom(ctx, e.db) }

func (e *Engine) connectFrom(ctx context.Context, pool *sql.DB) (*session, error) {
	conn, err := pool.Conn(ctx)
	if err != nil {
		return nil, err
	}
	s := &session{Conn: conn, engine: e, constraintNames: map[string][]string{}}
	err = s.withConnection(func(c *connection) error {
		s.flavor, s.zone, s.maxPacket = c.flavor, c.zone, c.maxPacket
		e.warnOnce(ctx, c.durabilityRisk)
		return nil
	})
	return s, err
}

// withConnection runs fn on the connection below database/sql. It fails if that has been closed.
func (s *session) withConnection(fn func(*connection) error) error {
	return s.Raw(func(conn any) error { return fn(conn.(*connection)) })
}

// startTransaction runs the statements that start one, and brings the session's zone up to date.
func (s *session) startTransaction(ctx context.Context, statements string) error {
	return s.withConnection(func(c *connection) error {
		c.inTransaction = true
		err := c.refreshZone(ctx, c, statements)
		s.zone = c.zone
		return err
	})
}

// Snapshot implements backend.Connector.
func (e *Engine) Snapshot(ctx context.Context) (backend.Session, error) {
	s, err := e.connect(ctx)
	if err != nil {
		return nil, err
	}
	const snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"
	if err := s.startTransaction(ctx, snapshot); err != nil {
		s.discard() // The isolation level may still be waiting for the next transaction.
		return nil, err
	}
	return s, nil
}

// Begin implements backend.Connector.
func (e *Engine) Begin(ctx context.Context, stream string) (backend.Session, error) {
	for {
		s, err := e.beginWith(ctx, func(s *session) error {
			s.announced = e.streamUserLock(stream)
			_, err := s.ExecContext(ctx, e.dialect.expand(lockStream), stream, stream, s.announced)
			return err
		})
		if err == nil {
			return s, nil
		}
		// Those who wait for a new stream's row deadlock with each other if its insert is rolled back.
		if !errors.Is(err, backend.ErrLocked) && !errors.Is(err, backend.ErrConflict) {
			return nil, err
		}
	}
}

func (e *Engine) streamUserLock(stream string) string { return e.userLock("stream\x00" + stream) }

// beginWith starts a transaction that writes, and runs its first step. It tries again past the
// pool's stale connections: those from before a restart, or from while the database was read-only.
func (e *Engine) beginWith(ctx context.Context, first func(*session) error) (*session, error) {
	for retriesLeft := e.db.Stats().Idle; ; retriesLeft-- {
		s, err := e.connect(ctx)
		if err != nil {
			return nil, err
		}
		err = s.startTransaction(ctx, "SET "+writingSettings(s.flavor))
		if err == nil {
			err = first(s)
		}
		if err == nil {
			return s, nil
		}
		broken := s.release()
		if !broken || retriesLeft == 0 || ctx.Err() != nil {
			return nil, err
		}
	}
}

// Write implements backend.Pairable.
func (e *Engine) Write(ctx context.Context, statement backend.Statement) (int64, error) {
	var result sql.Result
	s, err := e.beginWith(ctx, func(s *session) (err error) {
		result, err = s.ExecContext(ctx, statement.SQL, statement.Args...)
		return err
	})
	if err != nil {
		return 0, err
	}
	defer s.Release()
	if _, err := s.ExecContext(ctx, "COMMIT"); err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// Lock implements backend.Session.
func (s *session) Lock(ctx context.Context, stream string) error {
	_, err := s.ExecContext(ctx, s.engine.dialect.expand(lockEntry), stream)
	return err
}

// Release implements backend.Session.
func (s *session) Release() {
	if broken := s.release(); broken {
		return
	}
	for _, d := range s.defined {
		if s.engine.undoDraft(d) != nil {
			return // The rest stay drafts, as after a crash.
		}
	}
}

// release ends any transaction and gives the connection back. It reports whether that was broken, or otherwise unfit for the pool.
func (s *session) release() (broken bool) {
	err := s.withConnection(func(c *connection) error {
		if c.inTransaction && s.endTransaction(c) != nil {
			c.unfit = true
		}
		broken = !c.IsValid()
		return nil
	})
	closeErr := s.Close()
	return broken || err != nil || closeErr != nil
}

// endTransaction rolls back, and restores the settings. Turning autocommit on
// would commit, but the server does not run what follows a ROLLBACK that failed.
func (s *session) endTransaction(c *connection) error {
	ctx, cancel := context.WithTimeout(context.Background(), rollbackTimeout)
	defer cancel()
	statements := "ROLLBACK; SET " + idleSettings(s.flavor)
	if s.announced != "" {
		statements += "; DO RELEASE_LOCK('" + s.announced + "')"
	}
	c.inTransaction = false
	c.poison = nil
	_, err := c.ExecContext(ctx, statements, nil)
	return err
}

// discard is Release for a session that has changed its connection's settings or locks. It closes the connection.
func (s *session) discard() {
	_ = s.withConnection(func(c *connection) error { // It fails only if the connection is closed already.
		c.unfit = true
		return nil
	})
	s.Release()
}

// Blocker implements backend.Connector. It leaves out the blocker's query, which may hold users' data.
// It sees only waits for rows, and nothing if the user lacks the right to look.
func (e *Engine) Blocker(ctx context.Context, stream string) (string, error) {
	s, err := e.connect(ctx)
	if err != nil {
		return "", err
	}
	defer s.Release()
	blockers, err := backend.Collect(ctx, s, scanBlocker, s.flavor.selectBlockers, e.streamUserLock(stream))
	if isDenied(err) {
		return "", nil
	}
	return strings.Join(blockers, " and "), err
}

func scanBlocker(row backend.Scanner) (string, error) {
	var id int64
	var user string
	err := row.Scan(&id, &user)
	return fmt.Sprintf("connection %d (user '%s')", id, user), err
}
