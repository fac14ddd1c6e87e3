package sqlite

import (
	"context"
	"path/filepath"

	"mergeq/database/backend"
)

// Name implements backend.Pairable. It leaves out the folder, which may be moved or mounted elsewhere.
func (e *Engine) Name(context.Context) (string, error) { return filepath.Base(e.path), nil }

// Write implements backend.Pairable. It takes its turn among this process's transactions.
func (e *Engine) Write(ctx context.Context, statement backend.Statement) (int64, error) {
	if err := e.writer.acquire(ctx); err != nil {
		return 0, err
	}
	defer e.writer.release()
	result, err := e.writeDB.ExecContext(ctx, limitLockWait+statement.SQL, statement.Args...)
	if err != nil {
		return 0, classify(err)
	}
	return result.RowsAffected()
}
