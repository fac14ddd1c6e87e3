package database

import (
	"context"
	"fmt"

	"mergeq/database/backend"
)

// A session is a connection to a migrated database, with the dialect to speak to it in.
type session struct {
	backend.Session
	sql backend.Dialect
	own *ownTables
	// atCommit are the statements that wait to be sent with the COMMIT.
	atCommit []backend.Statement
}

func (db *DB) newSession(s backend.Session) *session {
	return &session{Session: s, sql: db.engine.Dialect(), own: db.own.Load()}
}

// exec runs statements in order, until one fails.
func (s *session) exec(ctx context.Context, statements ...backend.Statement) error {
	for _, statement := range statements {
		if _, err := s.ExecContext(ctx, statement.SQL, statement.Args...); err != nil {
			return err
		}
	}
	return nil
}

// execAtCommit puts statements off until commit, which may send them in the same round trip.
// The transaction cannot read what they write, and a rollback to a savepoint does not drop them.
func (s *session) execAtCommit(statements ...backend.Statement) {
	s.atCommit = append(s.atCommit, statements...)
}

// commit runs the statements that were put off, and commits. Its error wraps ErrCommitUnknown,
// unless one of those statements certainly failed, so that the COMMIT never ran.
func (s *session) commit(ctx context.Context) error {
	last, err := s.pipeline(ctx, append(s.atCommit, backend.Statement{SQL: "COMMIT"}))
	switch {
	case err == nil:
		return nil
	case last < len(s.atCommit):
		return fmt.Errorf("database: store the checkpoint: %w", err)
	default:
		return fmt.Errorf("database: %w: %w", ErrCommitUnknown, err)
	}
}

// pipeline runs statements in one round trip if the session is a backend.Pipeliner, and otherwise one by one.
// It returns the index of the last statement that may have run.
func (s *session) pipeline(ctx context.Context, statements []backend.Statement) (last int, err error) {
	if pipeliner, ok := s.Session.(backend.Pipeliner); ok {
		return pipeliner.Pipeline(ctx, statements)
	}
	for i, statement := range statements {
		if err := s.exec(ctx, statement); err != nil {
			return i, err
		}
	}
	return len(statements) - 1, nil
}

// execCount runs a statement, and returns how many rows it changed.
func (s *session) execCount(ctx context.Context, statement backend.Statement) (int64, error) {
	result, err := s.ExecContext(ctx, statement.SQL, statement.Args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// scanRow runs a query that gives one row.
func (s *session) scanRow(ctx context.Context, query backend.Statement, dest ...any) error {
	return s.QueryRowContext(ctx, query.SQL, query.Args...).Scan(dest...)
}
