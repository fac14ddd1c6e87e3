package database

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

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

const (
	// RejectPageBytes ends a page of rejects. The reject that passes it is the page's last.
	RejectPageBytes = 4 << 20
	// rejectOverhead is about the memory of a reject's other fields.
	rejectOverhead = 256
	// maxRejectPage is more rejects than fit in RejectPageBytes.
	maxRejectPage = RejectPageBytes/rejectOverhead + 1
)

// Size returns about how many bytes a reject holds.
func (r *Reject) Size() int { return rejectOverhead + len(r.Write) + len(r.Error) }

// A RejectRange is the IDs [First, Last].
type RejectRange struct{ First, Last int64 }

// A RejectTally sums up some rejects. LastID is the highest of their IDs, or 0 if there are none.
type RejectTally struct{ Count, LastID int64 }

// AddRejects stores rejects, and gives an ID and the checkpoint's LogID to each that has none.
func (tx *Tx) AddRejects(ctx context.Context, rejects []Reject) error {
	rows := make([]table.Row, len(rejects))
	for i := range rejects {
		r := &rejects[i]
		if r.ID == 0 {
			tx.Checkpoint.LastRejectID++
			r.ID = tx.Checkpoint.LastRejectID
		}
		if r.LogID == "" {
			r.LogID = tx.Checkpoint.LogID
		}
		reason := strings.ToValidUTF8(strings.ReplaceAll(r.Error, "\x00", `\x00`), "\ufffd")
		rows[i] = table.Row{
			table.S(tx.Name), table.N(r.ID), table.S(r.LogID), table.N(int64(r.Partition)), table.N(r.Offset),
			table.N(int64(r.Index)), table.N(r.QueuedAt.UnixMicro()), table.S(r.Write), table.S(reason),
		}
	}
	tx.Checkpoint.Rejects += int64(len(rejects))
	return tx.storeOwn(ctx, tx.db.own.Load().rejects, table.Changes{Inserted: rows})
}

// RemoveRejects deletes the rejects whose IDs are in [first, last], and returns how many there were.
func (tx *Tx) RemoveRejects(ctx context.Context, first, last int64) (int64, error) {
	return tx.removeRejects(ctx, "id BETWEEN $2 AND $3", first, last)
}

// RemoveRejectsByID deletes the rejects with some IDs, at least one, and returns how many there were.
func (tx *Tx) RemoveRejectsByID(ctx context.Context, ids []int64) (int64, error) {
	numbers := make([]string, len(ids))
	for i, id := range ids {
		numbers[i] = strconv.FormatInt(id, 10)
	}
	return tx.removeRejects(ctx, "id IN ("+strings.Join(numbers, ",")+")")
}

func (tx *Tx) removeRejects(ctx context.Context, condition string, args ...any) (int64, error) {
	query := tx.db.engine.Spell("DELETE FROM own.rejects WHERE table_name = $1 AND " + condition)
	result, err := tx.session.ExecContext(ctx, query, append([]any{tx.Name}, args...)...)
	if err != nil {
		return 0, fmt.Errorf("database: remove rejects: %w", err)
	}
	count, err := result.RowsAffected()
	tx.Checkpoint.Rejects -= count
	return count, err
}

const inRejectRange = "id BETWEEN $3 AND $4"

// selectRejectSizes lists the ID and size of each reject in a page: the first $2 that meet a condition,
// as far as RejectPageBytes allows. Both databases know a write's length without loading it.
func selectRejectSizes(condition string) string {
	return fmt.Sprintf(`SELECT id, size FROM (
		SELECT id, size, sum(size) OVER (ORDER BY id) - size AS bytes_before FROM (
			SELECT id, %d + length(write) + length(error) AS size
			FROM own.rejects WHERE table_name = $1 AND %s ORDER BY id LIMIT $2
		) candidates
	) summed WHERE bytes_before < %d`, rejectOverhead, condition, RejectPageBytes)
}

const selectAllRejects = `SELECT id, log_id, record_partition, record_offset, write_index, queued_at, write, error
	FROM own.rejects WHERE table_name = $1`

// selectRejects reads the page that selectRejectSizes lists.
func selectRejects(condition string) string {
	return selectAllRejects + " AND id IN (SELECT id FROM (" + selectRejectSizes(condition) + ") page) ORDER BY id"
}

// selectPageExtent gives the last ID and the size of a range's first page. An empty one ends where the range does.
var selectPageExtent = "SELECT coalesce(max(id), $4), coalesce(sum(size), 0) FROM (" + selectRejectSizes(inRejectRange) + ") page"

func scanReject(scan func(...any) error) (r Reject, err error) {
	err = scan(&r.ID, &r.LogID, &r.Partition, &r.Offset, &r.Index, &r.QueuedAt, &r.Write, &r.Error)
	return r, err
}

// Rejects returns some of the first limit rejects whose IDs are in [first, last]: at least one, if there is any.
func (tx *Tx) Rejects(ctx context.Context, first, last int64, limit int) ([]Reject, error) {
	return Collect(ctx, tx.session, scanReject, tx.db.engine.Spell(selectRejects(inRejectRange)), tx.Name, limit, first, last)
}

// RejectPageEnd returns the last ID of a range's first page, or of the range if it has no reject.
func (tx *Tx) RejectPageEnd(ctx context.Context, ids RejectRange) (end int64, err error) {
	progress(ctx)
	row := tx.session.QueryRowContext(ctx, tx.db.engine.Spell(selectPageExtent), tx.Name, maxRejectPage, ids.First, ids.Last)
	err = row.Scan(&end, new(int))
	return end, err
}

// TallyRejects sums up a table's rejects as they were at one moment.
func (db *DB) TallyRejects(ctx context.Context, name string) (tally RejectTally, err error) {
	const query = `SELECT progress, (SELECT coalesce(max(id), 0) FROM own.rejects WHERE table_name = $1) FROM own.tables WHERE name = $1`
	var progress []byte
	err = db.read(ctx, func(ctx context.Context, s Session) error {
		return s.QueryRowContext(ctx, db.engine.Spell(query), name).Scan(&progress, &tally.LastID)
	})
	if err != nil {
		return tally, fmt.Errorf("count the rejects: %w", err)
	}
	// The checkpoint keeps the count, which would be slow to take from millions of rows.
	var checkpoint Checkpoint
	err = json.Unmarshal(progress, &checkpoint)
	tally.Count = checkpoint.Rejects
	return tally, err
}

// Rejects returns the first page of a range: up to limit rejects, and at least one if there is any.
// It passes their size to reserve before it loads them, and gives up if that fails.
func (db *DB) Rejects(ctx context.Context, name string, ids RejectRange, limit int, reserve func(bytes int) error) (page []Reject, err error) {
	// Only a transaction can fix how the database spells times and bytes.
	err = db.readIn(ctx, db.engine.Snapshot, func(ctx context.Context, s Session) error {
		var end int64
		var size int
		err := s.QueryRowContext(ctx, db.engine.Spell(selectPageExtent), name, limit, ids.First, ids.Last).Scan(&end, &size)
		if err != nil || size == 0 {
			return err
		}
		if err := reserve(size); err != nil {
			return err
		}
		query := db.engine.Spell(selectAllRejects + " AND id BETWEEN $2 AND $3 ORDER BY id")
		page, err = Collect(ctx, s, scanReject, query, name, ids.First, end)
		return err
	})
	return page, err
}

// ScanRejects passes the rejects up to an ID to visit, a page at a time. It holds no connection while visit runs.
func (db *DB) ScanRejects(ctx context.Context, name string, last int64, reserve func(bytes int) error, visit func([]Reject) error) error {
	ids := RejectRange{First: 1, Last: last}
	for {
		page, err := db.Rejects(ctx, name, ids, maxRejectPage, reserve)
		if err != nil || len(page) == 0 {
			return err
		}
		ids.First = page[len(page)-1].ID + 1
		if err := visit(page); err != nil {
			return err
		}
	}
}

// An Origin is a record, as its rejects name it.
type Origin struct {
	LogID     string
	Partition int
	Offset    int64
}

// RejectsOf returns the first rejects of one record, and how many it has.
func (v *View) RejectsOf(ctx context.Context, origin Origin, limit int) (first []Reject, total int64, err error) {
	query := v.db.engine.Spell(selectRejects("log_id = $3 AND record_partition = $4 AND record_offset = $5"))
	first, err = Collect(ctx, v.session, scanReject, query, v.Name, limit, origin.LogID, origin.Partition, origin.Offset)
	if len(first) == 0 {
		return nil, 0, err
	}
	query = v.db.engine.Spell("SELECT count(*) FROM own.rejects WHERE table_name = $1 AND log_id = $2 AND record_partition = $3 AND record_offset = $4")
	err = v.session.QueryRowContext(ctx, query, v.Name, origin.LogID, origin.Partition, origin.Offset).Scan(&total)
	return first, total, err
}
