package mysql

// This file wraps the driver's connections. It lies below database/sql, so that no statement can go around it.

import (
	"context"
	"crypto/rand"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"time"

	gomysql "github.com/go-sql-driver/mysql"
)

// killTimeout bounds the attempt to end an abandoned statement. If it fails, the server's own timeouts remain.
const killTimeout = 2 * time.Second

// fixSettings overrides each global setting that could change what mergeq's statements mean. The first statement is
// parsed under the server's own sql_mode, so it is kept plain.
//
// The mode allows zero dates: mergeq writes none, but they are the defaults of many tables, as in WordPress.
// NO_AUTO_VALUE_ON_ZERO keeps the key 0 from being replaced. Errors are in English because errors.go reads them.
// Notes are off so that they cannot crowd the warnings out.
// A sort must compare the whole of the longest key, or a page would skip rows.
const fixSettings = `SET sql_mode = 'STRICT_ALL_TABLES,ERROR_FOR_DIVISION_BY_ZERO,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION';
	SET NAMES utf8mb4 COLLATE utf8mb4_general_ci;
	SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
	SET completion_type = 'NO_CHAIN', foreign_key_checks = 1, unique_checks = 1, default_storage_engine = InnoDB,
		sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_safe_updates = 0, sql_auto_is_null = 0,
		sql_quote_show_create = 1, max_sort_length = 16384, group_concat_max_len = 1073741824, lc_messages = 'en_US', sql_notes = 0`

// fixZone sets the connection's zone to the offset that the server's own zone has now, and selects it. Defaults such
// as CURRENT_TIMESTAMP then get what the application would give them, and no hour repeats as it does in a named zone.
const fixZone = `SET time_zone = @@global.time_zone;
	SET time_zone = concat(if(now() < utc_timestamp(), '', '+'), time_format(timediff(now(), utc_timestamp()), '%H:%i'));
	SELECT timestampdiff(SECOND, utc_timestamp(), now())`

// A connector opens connections for a pool. The one that it embeds opens the driver's plain ones.
type connector struct {
	driver.Connector
	timeout time.Duration
}

// A plainConnection is what the driver's connections can do.
type plainConnection interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
	driver.SessionResetter
	driver.Validator
}

// A connection is one of the driver's, with fixed settings and with guards around its statements.
type connection struct {
	plainConnection
	connector *connector
	flavor    *flavor
	zone      *time.Location
	maxPacket int
	// durabilityRisk is the setting under which the server can lose a commit, or "".
	durabilityRisk string
	// userLock is a name that only this connection holds. Unlike its ID, that cannot be another's after a restart or a failover.
	userLock string

	// inTransaction is set from the start of a session's transaction until its Release.
	inTransaction bool
	// poison is the error that may have ended that transaction. While it is set, no statement runs.
	poison error
	// unfit keeps the connection out of the pool.
	unfit bool
	// abandoned is set if the driver hung up, so that the server may still be running a statement or holding locks.
	abandoned bool
}

// Connect implements driver.Connector. The driver's own timeout would cover only the dialling.
func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	plain, err := c.connectPlain(ctx)
	if err != nil {
		return nil, fmt.Errorf("connect: %w", err)
	}
	conn := &connection{plainConnection: plain, connector: c, userLock: "mergeq " + rand.Text()}
	if err := conn.setUp(ctx); err != nil {
		_ = plain.Close() // The first error says more.
		return nil, fmt.Errorf("connect: %w", err)
	}
	return conn, nil
}

func (c *connector) connectPlain(ctx context.Context) (plainConnection, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return conn.(plainConnection), nil
}

func (c *connection) setUp(ctx context.Context) error {
	// A LIMIT overrides sql_select_limit.
	server, err := selectRow(ctx, c.plainConnection, "SELECT concat(@@version), @@max_allowed_packet, "+selectDurability+" LIMIT 1")
	if err != nil {
		return err
	}
	c.flavor, err = flavorOf(server[0].(string))
	if err != nil {
		return err
	}
	c.maxPacket = int(server[1].(int64))
	c.durabilityRisk = durabilityRisk(server[2].(int64), server[3].(int64) != 0, server[4].(int64))
	settings := fmt.Sprintf("%s, %s, %s; DO GET_LOCK('%s', 0)", fixSettings, c.flavor.settings, idleSettings(c.flavor), c.userLock)
	return c.refreshZone(ctx, c.plainConnection, settings)
}

// refreshZone runs some statements and then fixZone, in one round trip.
func (c *connection) refreshZone(ctx context.Context, q driver.QueryerContext, first string) error {
	offset, err := selectRow(ctx, q, first+"; "+fixZone)
	if err != nil {
		return err
	}
	c.zone = time.FixedZone("", int(offset[0].(int64)))
	return nil
}

// selectRows returns all of a small result. Each value is nil, an int64 or a string.
func selectRows(ctx context.Context, q driver.QueryerContext, query string) ([][]driver.Value, error) {
	result, err := q.QueryContext(ctx, query, nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = result.Close() }() // It has been read to its end, or to an error.
	var rows [][]driver.Value
	for {
		row := make([]driver.Value, len(result.Columns()))
		err := result.Next(row)
		if errors.Is(err, io.EOF) {
			return rows, nil
		}
		if err != nil {
			return nil, err
		}
		for i, value := range row {
			if text, ok := value.([]byte); ok {
				row[i] = string(text) // The driver reuses the bytes.
			}
		}
		rows = append(rows, row)
	}
}

func selectRow(ctx context.Context, q driver.QueryerContext, query string) ([]driver.Value, error) {
	rows, err := selectRows(ctx, q, query)
	if err != nil {
		return nil, err
	}
	if len(rows) != 1 {
		return nil, fmt.Errorf("the database answered with %d rows instead of one", len(rows))
	}
	return rows[0], nil
}

// IsValid implements driver.Validator.
func (c *connection) IsValid() bool { return !c.unfit && c.plainConnection.IsValid() }

// Close implements driver.Conn.
func (c *connection) Close() error {
	_ = c.plainConnection.Close() // It can only fail to say goodbye to a server that has gone.
	if c.abandoned {
		_ = c.kill() // The server may be out of reach, which is why its timeouts are set.
	}
	return nil
}

// kill ends the server's side of the connection. It uses a new one, since all of the pool's may be waiting for this one's locks.
func (c *connection) kill() error {
	ctx, cancel := context.WithTimeout(context.Background(), killTimeout)
	defer cancel()
	killer, err := c.connector.connectPlain(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = killer.Close() }() // It has changed nothing.
	holder, err := selectRow(ctx, killer, "SELECT IS_USED_LOCK('"+c.userLock+"') LIMIT 1")
	if err != nil || holder[0] == nil {
		return err
	}
	_, err = killer.ExecContext(ctx, fmt.Sprintf("KILL CONNECTION %d", holder[0]), nil)
	return err
}

// observe notes what an error means for the connection, and returns it as callers should see it.
func (c *connection) observe(err error) error {
	if err == nil || errors.Is(err, io.EOF) || errors.Is(err, driver.ErrSkip) {
		return err
	}
	err = explain(err)
	if !c.plainConnection.IsValid() {
		c.abandoned = true
	}
	if isReadOnly(err) {
		c.unfit = true // After a failover, a new connection may lead to the new primary.
	}
	if c.inTransaction && mayEndTransaction(err) {
		c.poison = fmt.Errorf("the transaction was given up: %w", err)
	}
	return err
}

// exec guards a statement that returns no rows.
func (c *connection) exec(ctx context.Context, run func() (driver.Result, error)) (driver.Result, error) {
	if c.poison != nil {
		return nil, c.poison
	}
	result, err := run()
	if err != nil {
		return nil, c.observe(err)
	}
	if count, _ := result.RowsAffected(); count > 0 && c.inTransaction {
		if err := c.checkWarnings(ctx); err != nil {
			return nil, err
		}
	}
	return result, nil
}

// checkWarnings returns, as an error, a warning that the last statement changed a value.
// Strict mode leaves few of those. The driver does not say whether there are any, so it has to ask.
func (c *connection) checkWarnings(ctx context.Context) error {
	warnings, err := selectRows(ctx, c, "SHOW WARNINGS")
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		e := &gomysql.MySQLError{Number: uint16(warning[1].(int64)), Message: warning[2].(string)}
		if warning[0] != "Note" && meansChangedValue(e.Number) {
			return e
		}
	}
	return nil
}

// query guards a statement that returns rows.
func (c *connection) query(run func() (driver.Rows, error)) (driver.Rows, error) {
	if c.poison != nil {
		return nil, c.poison
	}
	rows, err := run()
	if err != nil {
		return nil, c.observe(err)
	}
	return &guardedRows{RowsNextResultSet: rows.(driver.RowsNextResultSet), connection: c}, nil
}

// ExecContext implements driver.ExecerContext.
func (c *connection) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	result, err := c.exec(ctx, func() (driver.Result, error) { return c.plainConnection.ExecContext(ctx, query, args) })
	if len(args) > 0 && errors.Is(err, gomysql.ErrPktTooLarge) {
		// The driver finds that arguments fit in the text without counting what follows the last. It has sent nothing.
		return nil, driver.ErrSkip
	}
	return result, err
}

// QueryContext implements driver.QueryerContext.
func (c *connection) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return c.query(func() (driver.Rows, error) { return c.plainConnection.QueryContext(ctx, query, args) })
}

// PrepareContext implements driver.ConnPrepareContext. database/sql also calls it for arguments too large to go in the text.
func (c *connection) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	statement, err := c.plainConnection.PrepareContext(ctx, query)
	if err != nil {
		return nil, c.observe(err)
	}
	return &guardedStatement{Stmt: statement, connection: c}, nil
}

type guardedStatement struct {
	driver.Stmt
	connection *connection
}

func (s *guardedStatement) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.connection.exec(ctx, func() (driver.Result, error) { return s.Stmt.(driver.StmtExecContext).ExecContext(ctx, args) })
}

func (s *guardedStatement) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.connection.query(func() (driver.Rows, error) { return s.Stmt.(driver.StmtQueryContext).QueryContext(ctx, args) })
}

// guardedRows is there because a deadlock can come after the first rows of a result.
type guardedRows struct {
	driver.RowsNextResultSet
	connection *connection
}

func (r *guardedRows) Next(dest []driver.Value) error {
	return r.connection.observe(r.RowsNextResultSet.Next(dest))
}

func (r *guardedRows) NextResultSet() error {
	return r.connection.observe(r.RowsNextResultSet.NextResultSet())
}

func (r *guardedRows) Close() error { return r.connection.observe(r.RowsNextResultSet.Close()) }
