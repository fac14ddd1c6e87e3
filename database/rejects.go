package database

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"mergeq/database/backend"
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
	// Table is set if the write is a reject for only that table, whose fill refused it.
	Table string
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
type RejectRange = backend.RejectRange

// An Origin is a record, as its rejects name it.
type Origin = backend.Origin

// A RejectTally sums up some rejects. LastID is the highest of their IDs, or 0 if there are none.
type RejectTally struct{ Count, LastID int64 }

// AddRejects stores rejects, and gives an ID and the checkpoint's LogID to each that has none.
// A group transaction keeps copies of them instead, and stores those at Tx.LockEntry.
func (l *Ledger) AddRejects(ctx context.Context, rejects []Reject) error {
	if l.group.defersRejects() {
		l.group.rejects = append(l.group.rejects, rejects...)
		return nil
	}
	rows := make([]table.Row, len(rejects))
	for i := range rejects {
		r := &rejects[i]
		if r.ID == 0 {
			l.Checkpoint.LastRejectID++
			r.ID = l.Checkpoint.LastRejectID
		}
		if r.LogID == "" {
			r.LogID = l.Checkpoint.LogID
		}
		head, err := l.session.splitReject(ctx, l.Name, *r)
		if err != nil {
			return err
		}
		rows[i] = head.row(l.Name)
	}
	l.Checkpoint.Rejects += int64(len(rejects))
	_, err := l.rows.Store(ctx, l.session.own.rejects, table.Changes{Inserted: rows})
	return err
}

func (r *Reject) row(stream string) table.Row {
	// The reason may quote the write, and goes in a text column, which cannot hold every byte.
	reason := strings.ToValidUTF8(strings.ReplaceAll(r.Error, "\x00", `\x00`), "\ufffd")
	return table.Row{
		table.S(stream), table.N(r.ID), table.S(r.LogID), table.N(int64(r.Partition)), table.N(r.Offset),
		table.N(int64(r.Index)), table.N(r.QueuedAt.UnixMicro()), table.S(r.Write), table.S(reason), table.S(r.Table),
	}
}

func scanReject(row backend.Scanner) (Reject, error) {
	var r Reject
	err := row.Scan(&r.ID, &r.LogID, &r.Partition, &r.Offset, &r.Index, timeScanner{&r.QueuedAt}, &r.Write, &r.Error, &r.Table)
	return r, err
}

// A timeScanner reads a time, which an engine may also give in Unix microseconds.
type timeScanner struct{ to *time.Time }

func (s timeScanner) Scan(value any) error {
	switch value := value.(type) {
	case time.Time:
		*s.to = value
	case int64:
		*s.to = time.UnixMicro(value).UTC()
	default:
		return fmt.Errorf("a time came as %T", value)
	}
	return nil
}

// collectRejects runs a query that selects some of a stream's rejects, and returns them whole.
func (s *session) collectRejects(ctx context.Context, filter backend.RejectFilter, query backend.Statement) ([]Reject, error) {
	rejects, err := backend.Collect(ctx, s, scanReject, query.SQL, query.Args...)
	if err != nil || filter.Settled {
		return rejects, err
	}
	return rejects, s.joinRejectTails(ctx, filter.Stream, rejects)
}

func rejectPage(limit int) backend.RejectPage {
	return backend.RejectPage{Limit: limit, Bytes: RejectPageBytes, Overhead: rejectOverhead}
}

// measureRejectPage returns the last ID and the size of a range's first page. An empty page ends where the range does.
func (s *session) measureRejectPage(ctx context.Context, filter backend.RejectFilter, limit int) (end int64, size int, err error) {
	query := s.sql.MeasureRejectPage(filter, rejectPage(limit))
	if err := s.scanRow(ctx, query, &end, &size); err != nil {
		return 0, 0, err
	}
	if size == 0 {
		return filter.Range.Last, 0, nil
	}
	return end, size, nil
}

// RemoveRejects deletes the rejects whose IDs are in [first, last], and returns how many there were.
func (l *Ledger) RemoveRejects(ctx context.Context, first, last int64) (int64, error) {
	return l.removeRejects(ctx, backend.RejectFilter{Stream: l.Name, Range: &RejectRange{First: first, Last: last}})
}

func (l *Ledger) removeRejects(ctx context.Context, filter backend.RejectFilter) (int64, error) {
	count, err := l.session.execCount(ctx, l.session.sql.DeleteRejects(filter))
	if err != nil {
		return 0, fmt.Errorf("database: remove rejects: %w", err)
	}
	return count, l.noteRejectsDeleted(ctx, count)
}

// noteRejectsDeleted lowers the checkpoint's count, and removes the tails of the deleted rejects.
// It must be called after each statement that deletes open rejects.
func (l *Ledger) noteRejectsDeleted(ctx context.Context, count int64) error {
	if count == 0 {
		return nil
	}
	l.Checkpoint.Rejects -= count
	return l.session.pruneRejectTails(ctx, l.Name)
}

// Rejects returns the first page of the IDs [first, last]: up to limit rejects, and at least one if there is any.
func (l *Ledger) Rejects(ctx context.Context, first, last int64, limit int) ([]Reject, error) {
	filter := backend.RejectFilter{Stream: l.Name, Range: &RejectRange{First: first, Last: last}}
	return l.session.collectRejects(ctx, filter, l.session.sql.SelectRejectPage(filter, rejectPage(limit)))
}

// RejectPageEnd returns the last ID of a range's first page, or of the range if it has no reject.
func (l *Ledger) RejectPageEnd(ctx context.Context, ids RejectRange) (int64, error) {
	l.watchdog.noteProgress()
	end, _, err := l.session.measureRejectPage(ctx, backend.RejectFilter{Stream: l.Name, Range: &ids}, maxRejectPage)
	return end, err
}

// RejectsOf returns the first page of one record's rejects, and how many it has.
func (r *LedgerReader) RejectsOf(ctx context.Context, origin Origin, limit int) (page []Reject, total int64, err error) {
	s := r.session
	filter := backend.RejectFilter{Stream: r.Name, Origin: &origin}
	page, err = s.collectRejects(ctx, filter, s.sql.SelectRejectPage(filter, rejectPage(limit)))
	if err != nil || len(page) == 0 {
		return nil, 0, err
	}
	if err := s.scanRow(ctx, s.sql.CountRejects(filter), &total); err != nil {
		return nil, 0, err
	}
	return page, total, nil
}

// TallyRejects sums up a stream's rejects as they were at one moment.
func (db *DB) TallyRejects(ctx context.Context, name string) (RejectTally, error) {
	tally, err := read(ctx, db, db.engine.Connect, func(ctx context.Context, s *session) (RejectTally, error) {
		var progress []byte
		var lastID int64
		if err := s.scanRow(ctx, s.sql.TallyRejects(name), &progress, &lastID); err != nil {
			return RejectTally{}, err
		}
		// The checkpoint keeps the count, which would be slow to take from millions of rows.
		var checkpoint Checkpoint
		if err := json.Unmarshal(progress, &checkpoint); err != nil {
			return RejectTally{}, err
		}
		return RejectTally{Count: checkpoint.Rejects, LastID: lastID}, nil
	})
	if err != nil {
		return RejectTally{}, fmt.Errorf("count the rejects: %w", err)
	}
	return tally, nil
}

// Rejects returns the first page of a range: up to limit rejects, and at least one if there is any.
// It passes their size to reserve before it loads them, and gives up if that fails.
func (db *DB) Rejects(ctx context.Context, name string, ids RejectRange, limit int, reserve func(bytes int) error) ([]Reject, error) {
	return db.rejects(ctx, backend.RejectFilter{Stream: name, Range: &ids}, limit, reserve)
}

func (db *DB) rejects(ctx context.Context, filter backend.RejectFilter, limit int, reserve func(bytes int) error) ([]Reject, error) {
	// Only a transaction can fix how the database formats times and bytes.
	return read(ctx, db, db.engine.Snapshot, func(ctx context.Context, s *session) ([]Reject, error) {
		end, size, err := s.measureRejectPage(ctx, filter, limit)
		if err != nil || size == 0 {
			return nil, err
		}
		if err := reserve(size); err != nil {
			return nil, err
		}
		page := filter
		page.Range = &RejectRange{First: filter.Range.First, Last: end}
		return s.collectRejects(ctx, page, s.sql.SelectRejects(page))
	})
}

// ScanRejects passes the rejects up to an ID to visit, a page at a time. It holds no connection while visit runs.
func (db *DB) ScanRejects(
	ctx context.Context, name string, last int64, reserve func(bytes int) error, visit func([]Reject) error,
) error {
	return db.scanRejects(ctx, backend.RejectFilter{Stream: name}, last, reserve, visit)
}

func (db *DB) scanRejects(
	ctx context.Context, filter backend.RejectFilter, last int64, reserve func(bytes int) error, visit func([]Reject) error,
) error {
	filter.Range = &RejectRange{First: 1, Last: last}
	for {
		page, err := db.rejects(ctx, filter, maxRejectPage, reserve)
		if err != nil || len(page) == 0 {
			return err
		}
		filter.Range.First = page[len(page)-1].ID + 1
		if err := visit(page); err != nil {
			return err
		}
	}
}
