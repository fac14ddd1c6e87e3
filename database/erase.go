package database

import (
	"context"
	"fmt"
)

// erasures delete up to $2 rows each, so that no transaction holds its locks for long.
var erasures = []string{
	"DELETE FROM own.rejects WHERE table_name = $1 AND id IN (SELECT id FROM own.rejects WHERE table_name = $1 LIMIT $2)",
	"DELETE FROM own.memos WHERE id IN (SELECT id FROM own.memos WHERE table_name = $1 LIMIT $2)",
	"DELETE FROM own.history WHERE table_name = $1 AND slot IN (SELECT slot FROM own.history WHERE table_name = $1 LIMIT $2)",
	"DELETE FROM own.revisions WHERE table_name = $1 AND revision IN (SELECT revision FROM own.revisions WHERE table_name = $1 LIMIT $2)",
}

// Erase deletes up to limit each of the table's rejects, memos, events and revisions.
// It reports whether none are left. It never touches the user's rows.
func (tx *Tx) Erase(ctx context.Context, limit int) (done bool, err error) {
	done = true
	for i, query := range erasures {
		result, err := tx.session.ExecContext(ctx, tx.db.engine.Spell(query), tx.Name, limit)
		if err != nil {
			return false, fmt.Errorf("database: erase: %w", err)
		}
		count, err := result.RowsAffected()
		if err != nil {
			return false, err
		}
		if i == 0 {
			tx.Checkpoint.Rejects -= count
		}
		if count == int64(limit) {
			done = false
		}
	}
	return done, nil
}
