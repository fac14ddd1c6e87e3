package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"mergeq/database/backend"
)

const (
	// frozenAfter is how long a transaction may wait on its own client before others end it.
	frozenAfter     = "15s"
	rollbackTimeout = 5 * time.Second
	// txIdle is the protocol's status of a connection that is outside any transaction.
	txIdle = 'I'
)

// pinFormats fixes how values are formatted as text, until the transaction ends. It leaves alone
// what the application's defaults and triggers compute with: the time zone, and the order of day
// and month. It also leaves lc_monetary, which says how many decimals a stored amount has.
const pinFormats = `SELECT set_config('DateStyle', 'ISO', true), set_config('IntervalStyle', 'postgres', true),
	set_config('extra_float_digits', '3', true), set_config('bytea_output', 'hex', true),
	set_config('array_nulls', 'on', true), set_config('xmloption', 'content', true)`

// begin starts a transaction that writes, with settings that last only as long as it does.
//
// Keys come sorted, so an index is read almost in order, and the default page cost would scan a small
// table for ten of them. The commit must be durable, because the queue is trimmed on the strength of it.
// Deferred constraints are checked at once, while a write can still be blamed.
const begin = `BEGIN ISOLATION LEVEL READ COMMITTED;
	SELECT set_config('lock_timeout', '5s', true), set_config('statement_timeout', '60s', true),
		set_config('idle_in_transaction_session_timeout', '` + frozenAfter + `', true), set_config('jit', 'off', true),
		set_config('random_page_cost', least(current_setting('random_page_cost')::float, 1.1)::text, true),
		CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END;
	` + pinFormats + `;
	SET CONSTRAINTS ALL IMMEDIATE;`

// lockStream follows begin in the same round trip, so it takes the name as a literal. It waits
// long for the stream, while it holds nothing, and only briefly for any lock after that.
const lockStream = `SELECT pg_advisory_xact_lock(%[3]d);
	INSERT INTO own.tables (name) VALUES (%[1]s) ON CONFLICT DO NOTHING;
	SELECT FROM own.tables WHERE name = %[1]s FOR UPDATE;
	SET LOCAL lock_timeout = %[2]d`

// A session is one connection from the engine's pool.
type session struct {
	*sql.Conn
	engine *Engine
}

var (
	_ backend.ConstraintChecker = (*session)(nil)
	_ backend.Pipeliner         = (*session)(nil)
	_ backend.RowSecurity       = (*session)(nil)
)

// Connect implements backend.Connector.
func (e *Engine) Connect(ctx context.Context) (backend.Session, error) {
	s, err := e.connect(ctx)
	if err != nil {
		return nil, err // A nil *session would not be a nil interface.
	}
	return s, nil
}

func (e *Engine) connect(ctx context.Context) (*session, error) {
	conn, err := e.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	return &session{Conn: conn, engine: e}, nil
}

// Snapshot implements backend.Connector.
func (e *Engine) Snapshot(ctx context.Context) (backend.Session, error) {
	s, err := e.connect(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := s.ExecContext(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; "+pinFormats); err != nil {
		s.Release()
		return nil, err
	}
	return s, nil
}

// Begin implements backend.Connector.
func (e *Engine) Begin(ctx context.Context, stream string) (backend.Session, error) {
	lock := fmt.Sprintf(e.dialect.Expand(lockStream), quoteLiteral(stream), backend.LockWait.Milliseconds(), e.lockKey(stream))
	s, err := e.beginWith(ctx, stream, lock)
	if err != nil {
		return nil, err // A nil *session would not be a nil interface.
	}
	return s, nil
}

// beginWith starts a transaction with the statements that lock a stream. If the wait for the lock times out, it ends any
// frozen holder and tries again. It also tries again if the pool gave it a stale connection: one from before a restart,
// or from while the database was read-only.
func (e *Engine) beginWith(ctx context.Context, stream, lock string) (*session, error) {
	pooled := e.db.Stats().Idle
	stale := 0
	for {
		s, err := e.connect(ctx)
		if err != nil {
			return nil, err
		}
		_, err = s.ExecContext(ctx, begin+lock)
		if err == nil {
			return s, nil
		}
		broken := s.release()
		switch {
		case sqlState(err) == lockNotAvailable:
			if err := e.evictFrozen(ctx, stream); err != nil {
				return nil, err
			}
		case sqlState(err) == readOnly && stale >= pooled:
			return nil, err // A new connection is read-only too.
		case broken && ctx.Err() == nil && stale < maxConnections:
			stale++
		default:
			return nil, err
		}
	}
}

// lockHolders selects the processes that hold the row of the stream $1, or its advisory lock $2.
// A row's xmax names whoever has locked it.
const lockHolders = `(
	SELECT pid FROM pg_stat_activity WHERE backend_xid = (SELECT xmax FROM own.tables WHERE name = $1)
	UNION SELECT pid FROM pg_locks
	WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = $2::bigint
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))`

// evictFrozen ends a transaction that holds a stream's lock while its client does nothing.
// No timeout covers a client that froze in the middle of sending or receiving.
func (e *Engine) evictFrozen(ctx context.Context, stream string) error {
	const evict = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE pid IN ` + lockHolders + ` AND wait_event_type = 'Client' AND state_change < now() - $3::interval`
	_, err := e.db.ExecContext(ctx, e.dialect.Expand(evict), stream, e.lockKey(stream), frozenAfter)
	return err
}

// Blocker implements backend.Connector. It leaves out the blocker's query, which may hold users' data.
func (e *Engine) Blocker(ctx context.Context, stream string) (string, error) {
	const query = `SELECT coalesce(string_agg(
			format('process %s (user %L, application %L)', b.pid, b.usename, b.application_name), ' and '), '')
		FROM pg_stat_activity waiter, pg_stat_activity b
		WHERE waiter.pid IN ` + lockHolders + ` AND b.pid = ANY (pg_blocking_pids(waiter.pid))`
	return backend.ScanValue[string](e.db.QueryRowContext(ctx, e.dialect.Expand(query), stream, e.lockKey(stream)))
}

// Name implements backend.Pairable. It asks the server, since a pooler may know the database by another name.
func (e *Engine) Name(ctx context.Context) (string, error) {
	return backend.ScanValue[string](e.db.QueryRowContext(ctx, "SELECT current_database()"))
}

// Write implements backend.Pairable. The pool may hold connections from while the database was read-only.
// Each is closed when it fails, so Write tries once for every idle connection and once for a new one.
func (e *Engine) Write(ctx context.Context, statement backend.Statement) (int64, error) {
	for range e.db.Stats().Idle {
		count, err := e.writeOnce(ctx, statement)
		if sqlState(err) != readOnly {
			return count, err
		}
	}
	return e.writeOnce(ctx, statement)
}

func (e *Engine) writeOnce(ctx context.Context, statement backend.Statement) (int64, error) {
	s, err := e.connect(ctx)
	if err != nil {
		return 0, err
	}
	defer s.Release()
	result, err := s.ExecContext(ctx, statement.SQL, statement.Args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// withProtocol runs fn on the connection's protocol layer, below database/sql, and classifies its error.
func (s *session) withProtocol(fn func(*pgconn.PgConn) error) error {
	return classify(s.Raw(func(conn any) error { return fn(conn.(*stdlib.Conn).Conn().PgConn()) }))
}

// Pipeline implements backend.Pipeliner. After an error, the server skips the rest of a batch.
func (s *session) Pipeline(ctx context.Context, statements []backend.Statement) (last int, err error) {
	var batch pgx.Batch
	succeeded := 0
	for _, statement := range statements {
		batch.Queue(statement.SQL, s.encoding().escapeArgs(statement.Args)...).Exec(func(pgconn.CommandTag) error {
			succeeded++
			return nil
		})
	}
	err = s.Raw(func(conn any) error { return conn.(*stdlib.Conn).Conn().SendBatch(ctx, &batch).Close() })
	if statementFailed(err) {
		return succeeded, err
	}
	return len(statements) - 1, err
}

func (s *session) Release() { s.release() }

// release ends any transaction, gives the connection back, and reports whether it was broken.
// Returning driver.ErrBadConn keeps a broken one out of the pool.
func (s *session) release() (broken bool) {
	rollbackErr := s.withProtocol(func(conn *pgconn.PgConn) error {
		if conn.IsClosed() {
			return driver.ErrBadConn
		}
		if conn.TxStatus() == txIdle {
			return nil
		}
		ctx, cancel := context.WithTimeout(context.Background(), rollbackTimeout)
		defer cancel()
		if err := conn.Exec(ctx, "ROLLBACK").Close(); err != nil {
			return driver.ErrBadConn
		}
		return nil
	})
	closeErr := s.Close()
	return rollbackErr != nil || closeErr != nil
}

func quoteLiteral(text string) string {
	return "E'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(text) + "'"
}

// Lock implements backend.Session. DO NOTHING would not lock a row that exists.
func (s *session) Lock(ctx context.Context, stream string) error {
	const lock = "INSERT INTO own.tables (name) VALUES ($1) ON CONFLICT (name) DO UPDATE SET name = excluded.name"
	_, err := s.ExecContext(ctx, s.engine.dialect.Expand(lock), stream)
	return classify(err)
}
