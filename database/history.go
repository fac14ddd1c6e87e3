package database

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// HistoryLength is how many events are kept for each table.
const HistoryLength = 1000

// AddEvent puts an event in the table's history, as JSON, in place of the oldest if it is full.
func (tx *Tx) AddEvent(ctx context.Context, event any) error {
	text, err := json.Marshal(event)
	if err != nil {
		return err
	}
	tx.Checkpoint.Events++
	err = tx.exec(ctx, `INSERT INTO own.history VALUES ($1, $2, $3, $4)
		ON CONFLICT (table_name, slot) DO UPDATE SET number = excluded.number, event = excluded.event`,
		tx.Name, tx.Checkpoint.Events%HistoryLength, tx.Checkpoint.Events, string(text))
	if err != nil {
		return fmt.Errorf("database: add to the history: %w", err)
	}
	return nil
}

// History returns a table's latest events, newest first.
func (db *DB) History(ctx context.Context, name string, limit int) ([]jsontext.Value, error) {
	scan := func(scan func(...any) error) (jsontext.Value, error) { return One[[]byte](scan) }
	return list(ctx, db, scan, "SELECT event FROM own.history WHERE table_name = $1 ORDER BY number DESC LIMIT $2", name, limit)
}
