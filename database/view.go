package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
)

// A View reads one table's entry, rows, memos and rejects, all as one transaction sees them.
type View struct {
	Entry
	db      *DB
	session Session
}

// Snapshot runs fn with a table as it is at one moment. It takes no lock that a writer
// could wait for. It returns ErrNoTable if the name was never declared.
func (db *DB) Snapshot(ctx context.Context, name string, fn func(context.Context, *View) error) error {
	return db.readIn(ctx, db.engine.Snapshot, func(ctx context.Context, s Session) error {
		view, err := db.view(ctx, s, name)
		if err != nil {
			return err
		}
		return fn(ctx, &view)
	})
}

func (db *DB) view(ctx context.Context, s Session, name string) (View, error) {
	entry, err := scanEntry(s.QueryRowContext(ctx, db.engine.Spell(selectEntries+" WHERE name = $1"), name).Scan)
	if errors.Is(err, sql.ErrNoRows) {
		return View{}, ErrNoTable
	}
	if err != nil {
		return View{}, fmt.Errorf("database: read the checkpoint: %w", err)
	}
	return View{Entry: entry, db: db, session: s}, nil
}
