package target

import (
	"context"
	"fmt"
	"strings"
	"time"

	"mergeq/table"
)

// A Reject is a write that was set aside.
type Reject struct {
	ID        int64
	LogID     string
	Partition int
	// Offset is -1 for a write that bypassed the queue.
	Offset int64
	// Index is the write's place in its record, from 0.
	Index    int
	QueuedAt time.Time
	// Write is the text as it was queued, which may be anything.
	Write string
	Error string
}

// maxRejectBytes bounds the writes in one page of rejects.
const maxRejectBytes = 32 << 20

// AddRejects stores rejects, and gives an ID to each that has none.
func (tx *Tx) AddRejects(ctx context.Context, rejects []Reject) error {
	rows := make([]table.Row, len(rejects))
	for i := range rejects {
		r := &rejects[i]
		if r.ID == 0 {
			tx.Checkpoint.LastRejectID++
			r.ID = tx.Checkpoint.LastRejectID
		}
		reason := strings.ToValidUTF8(strings.ReplaceAll(r.Error, "\x00", `\x00`), "\ufffd")
		rows[i] = table.Row{
			table.S(tx.Name), table.N(r.ID), table.S(r.LogID), table.N(int64(r.Partition)), table.N(r.Offset),
			table.N(int64(r.Index)), table.N(r.QueuedAt.UnixMicro()), table.S(r.Write), table.S(reason),
		}
	}
	tx.Checkpoint.Rejects += int64(len(rejects))
	_, err := tx.Store(ctx, tx.db.own.Load().rejects, table.Changes{Inserted: rows})
	return err
}

// RemoveRejects deletes the rejects whose IDs are in [first, last], and returns how many there were.
func (tx *Tx) RemoveRejects(ctx context.Context, first, last int64) (int64, error) {
	query := tx.db.engine.Spell("DELETE FROM own.rejects WHERE table_name = $1 AND id BETWEEN $2 AND $3")
	result, err := tx.session.ExecContext(ctx, query, tx.Name, first, last)
	if err != nil {
		return 0, fmt.Errorf("database: remove rejects: %w", err)
	}
	count, err := result.RowsAffected()
	tx.Checkpoint.Rejects -= count
	return count, err
}

// selectRejects keeps the first rows whose writes fit in maxRejectBytes, and at least one.
func selectRejects(condition string) string {
	const columns = "id, log_id, record_partition, record_offset, write_index, queued_at, write, error"
	return fmt.Sprintf(`SELECT %[1]s FROM (
		SELECT %[1]s, sum(length(write)) OVER (ORDER BY id) - length(write) AS bytes_before
		FROM own.rejects WHERE table_name = $1 AND %[2]s ORDER BY id LIMIT $2
	) page WHERE bytes_before < %[3]d ORDER BY id`, columns, condition, maxRejectBytes)
}

func scanReject(scan func(...any) error) (r Reject, err error) {
	err = scan(&r.ID, &r.LogID, &r.Partition, &r.Offset, &r.Index, &r.QueuedAt, &r.Write, &r.Error)
	return r, err
}

// Rejects returns some of the first limit rejects whose IDs are in [first, last]: at least one, if there is any.
func (tx *Tx) Rejects(ctx context.Context, first, last int64, limit int) ([]Reject, error) {
	return Collect(ctx, tx.session, scanReject, tx.db.engine.Spell(selectRejects("id BETWEEN $3 AND $4")), tx.Name, limit, first, last)
}

// Rejects returns some of the first limit rejects after an ID: at least one, if there is any.
func (db *DB) Rejects(ctx context.Context, name string, after int64, limit int) ([]Reject, error) {
	return list(ctx, db, scanReject, selectRejects("id > $3"), name, limit, after)
}

// RejectsOf returns the first rejects of one record.
func (db *DB) RejectsOf(ctx context.Context, name, logID string, partition int, offset int64, limit int) ([]Reject, error) {
	query := selectRejects("log_id = $3 AND record_partition = $4 AND record_offset = $5")
	return list(ctx, db, scanReject, query, name, limit, logID, partition, offset)
}
