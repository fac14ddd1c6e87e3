package mysql

import (
	"context"
	"database/sql"
	"strings"
	"time"

	"mergeq/database/backend"
)

// A session is one connection from the engine's pool.
//
// A call runs one statement. Its arguments are written as ?, and the driver puts them into the text. It takes
// every ? for one, so a statement with users' names in it should have no arguments. Values come back as text
// or numbers, and times as text. An Exec that changed a value with only a warning returns that as its error.
// The errors are the driver's, and need classify.
type session struct {
	*sql.Conn
	engine *Engine
	flavor *flavor
	// zone is the session's time_zone, a fixed offset, in which the server reads and writes TIMESTAMP values.
	zone *time.Location
	// maxPacket is the server's max_allowed_packet, which bounds a statement and each value in it.
	maxPacket int

	// Until the methods exist.
	backend.Schema
	backend.Dependencies
	backend.Rows
}

// connect returns a session outside any transaction.
func (e *Engine) connect(ctx context.Context) (*session, error) {
	conn, err := e.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	s := &session{Conn: conn, engine: e, flavor: mySQL, zone: time.UTC}
	var version string
	if err := s.QueryRowContext(ctx, "SELECT @@version, @@max_allowed_packet").Scan(&version, &s.maxPacket); err != nil {
		s.Release()
		return nil, err
	}
	if strings.Contains(version, "MariaDB") {
		s.flavor = mariaDB
	}
	return s, nil
}

// Release implements backend.Session.
func (s *session) Release() { _ = s.Close() }
