package database

import (
	"context"
	"errors"
	"fmt"
)

// Pairing returns the database's name, and the text that says which queue it belongs with.
// The text is empty until SwapPairing first replaces it.
func (db *DB) Pairing(ctx context.Context) (name, text string, err error) {
	texts, err := readColumn[string](ctx, db, db.engine.Dialect().SelectPairing())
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
	changed, err := db.engine.Write(ctx, db.engine.Dialect().SwapPairing(old, text))
	if err != nil {
		return false, fmt.Errorf("database: store the pairing: %w", err)
	}
	return changed == 1, nil
}
