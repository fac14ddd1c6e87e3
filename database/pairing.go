package database

import (
	"context"
	"errors"
	"fmt"
)

// Identity is what an Engine supplies so that a database can be paired with a queue.
type Identity interface {
	// Name returns the database's name, which a copy beside it cannot share.
	Name(ctx context.Context) (string, error)
	// Write runs one statement as a transaction of its own, and returns how many rows it changed.
	// If the application can lock the whole database, Write waits only LockWait, and then returns ErrLocked.
	Write(ctx context.Context, query string, args ...any) (int64, error)
}

// Pairing returns the database's name, and the text that says which queue it belongs with.
// The text is empty until SwapPairing first replaces it.
func (db *DB) Pairing(ctx context.Context) (name, text string, err error) {
	texts, err := list(ctx, db, One[string], "SELECT state FROM own.pairing")
	if err != nil {
		return "", "", err
	}
	if len(texts) != 1 {
		return "", "", errors.New("database: mergeq's table \"pairing\" must have one row, whose state may be ''")
	}
	name, err = db.engine.Name(ctx)
	if err != nil {
		return "", "", fmt.Errorf("database: read its name: %w", err)
	}
	return name, texts[0], nil
}

// SwapPairing replaces the text if it is still old, and reports whether it was. It may return ErrLocked.
func (db *DB) SwapPairing(ctx context.Context, old, text string) (bool, error) {
	if err := db.migrate(ctx); err != nil {
		return false, fmt.Errorf("database: %w", err)
	}
	changed, err := db.engine.Write(ctx, db.engine.Spell("UPDATE own.pairing SET state = $1 WHERE state = $2"), text, old)
	if err != nil {
		return false, fmt.Errorf("database: store the pairing: %w", err)
	}
	return changed == 1, nil
}
