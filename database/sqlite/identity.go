package sqlite

import (
	"context"
	"path/filepath"
)

// Name implements database.Identity. It leaves out the folder, which may be moved or mounted elsewhere.
func (e *Engine) Name(context.Context) (string, error) { return filepath.Base(e.path), nil }

// Write implements database.Identity. It takes its turn among this process's transactions.
func (e *Engine) Write(ctx context.Context, query string, args ...any) (int64, error) {
	if err := e.writer.acquire(ctx); err != nil {
		return 0, err
	}
	defer e.writer.release()
	result, err := e.writeDB.ExecContext(ctx, limitLockWait+query, args...)
	if err != nil {
		return 0, classify(err)
	}
	return result.RowsAffected()
}
