package database

import (
	"context"
	"fmt"
	"iter"

	"mergeq/database/backend"
	"mergeq/table"
)

type (
	// A Bookmark is a row and its place in a table. The zero Bookmark is before the first row.
	Bookmark = backend.Bookmark
	// A PageQuery chooses the rows of a page.
	PageQuery = backend.PageQuery
	// A ConstraintCheck asks the database which rows its constraints would refuse, without storing them.
	ConstraintCheck = backend.ConstraintCheck
)

// Rows is the half of a Tx that reads and changes users' tables: their schemas and their rows.
// It is tied to no one table.
type Rows struct {
	session  *session
	watchdog *watchdog
	// knownTriggers and knownPolicies hold what the database has said during this transaction, by Shape.QuotedName.
	knownTriggers map[string]backend.TriggerTiming
	knownPolicies map[string]backend.Policies
}

func newRows(s *session, dog *watchdog) *Rows {
	return &Rows{
		session:       s,
		watchdog:      dog,
		knownTriggers: s.own.withoutTriggers(),
		knownPolicies: map[string]backend.Policies{},
	}
}

// Load finds rows by their keys. It locks each that exists, fills in the given
// columns, which index t.Open, and passes the row's index to found.
func (r *Rows) Load(ctx context.Context, t *table.Table, columns []int, rows []table.Row, found func(i int)) error {
	for first, part := range splitBySize(rows) {
		if err := r.session.Load(ctx, t, columns, part, true, func(i int) { found(first + i) }); err != nil {
			return fmt.Errorf("database: load from %s: %w", t.Shape.QuotedName, err)
		}
	}
	return nil
}

// HasRows reports whether a table has a row. Unlike DB.Page, it can read a table that this transaction has altered.
func (r *Rows) HasRows(ctx context.Context, t *table.Table) (bool, error) {
	found := false
	err := r.session.Page(ctx, t, PageQuery{Limit: 1}, func(Bookmark) bool {
		found = true
		return false
	})
	if err != nil {
		return false, fmt.Errorf("database: read %s: %w", t.Shape.QuotedName, err)
	}
	return found, nil
}

// HidesRows reports whether a row that Load does not find may exist all the same.
func (r *Rows) HidesRows(ctx context.Context, t *table.Table) (bool, error) {
	policies, err := r.policies(ctx, t)
	return policies.HideFromLoad, err
}

func (r *Rows) policies(ctx context.Context, t *table.Table) (backend.Policies, error) {
	security, ok := r.session.Session.(backend.RowSecurity)
	if !ok || !t.Shape.Rewritten {
		return backend.Policies{}, nil
	}
	if policies, ok := r.knownPolicies[t.Shape.QuotedName]; ok {
		return policies, nil
	}
	policies, err := security.Policies(ctx, t.Shape)
	if err != nil {
		return backend.Policies{}, fmt.Errorf("database: read the policies of %s: %w", t.Shape.QuotedName, err)
	}
	r.knownPolicies[t.Shape.QuotedName] = policies
	return policies, nil
}

// ConstraintCheck returns a check that lasts until the transaction ends,
// or nil if the database can evaluate none of the table's constraints.
func (r *Rows) ConstraintCheck(ctx context.Context, t *table.Table) (*ConstraintCheck, error) {
	checker, ok := r.session.Session.(backend.ConstraintChecker)
	if !ok {
		return nil, nil
	}
	check, err := checker.ConstraintCheck(ctx, t)
	if err != nil || check == nil {
		return nil, err
	}
	askInParts := func(ctx context.Context, rows []table.Row, refused func(int, string)) error {
		r.watchdog.noteProgress()
		for first, part := range splitBySize(rows) {
			if err := check.Ask(ctx, part, func(i int, reason string) { refused(first+i, reason) }); err != nil {
				return fmt.Errorf("database: check rows of %s: %w", t.Shape.QuotedName, err)
			}
		}
		return nil
	}
	return &ConstraintCheck{Columns: check.Columns, Ask: askInParts}, nil
}

// Page visits the rows of a query, in key order or else in a stable one, until visit returns false.
func (db *DB) Page(ctx context.Context, t *table.Table, query PageQuery, visit func(Bookmark) bool) error {
	_, err := read(ctx, db, db.engine.Connect, func(ctx context.Context, s *session) (struct{}, error) {
		if err := s.Page(ctx, t, query, visit); err != nil {
			return struct{}{}, fmt.Errorf("database: read %s: %w", t.Shape.QuotedName, err)
		}
		return struct{}{}, nil
	})
	return err
}

// Find returns the row with a key, or none. The row is key itself, filled in.
func (db *DB) Find(ctx context.Context, t *table.Table, key table.Row) ([]table.Row, error) {
	return read(ctx, db, db.engine.Connect, func(ctx context.Context, s *session) ([]table.Row, error) {
		return s.find(ctx, t, key)
	})
}

// Find is DB.Find at the view's moment.
func (v *View) Find(ctx context.Context, t *table.Table, key table.Row) ([]table.Row, error) {
	return v.session.find(ctx, t, key)
}

func (s *session) find(ctx context.Context, t *table.Table, key table.Row) ([]table.Row, error) {
	var found []table.Row
	err := s.Load(ctx, t, backend.AllColumns(t), []table.Row{key}, false, func(int) { found = append(found, key) })
	if err != nil {
		return nil, fmt.Errorf("database: read %s: %w", t.Shape.QuotedName, err)
	}
	return found, nil
}

const (
	// maxStatementBytes bounds the values in one statement, and so the memory on both sides.
	maxStatementBytes = 4 << 20
	// valueOverhead is about what a value takes in a statement, besides its text.
	valueOverhead = 12
)

// splitBySize yields the rows in parts that each fit a statement, with the index of each part's first.
func splitBySize(rows []table.Row) iter.Seq2[int, []table.Row] {
	return func(yield func(int, []table.Row) bool) {
		var start, size int
		for i, row := range rows {
			for _, value := range row {
				size += valueOverhead + len(value.S)
			}
			if size < maxStatementBytes && i < len(rows)-1 {
				continue
			}
			if !yield(start, rows[start:i+1]) {
				return
			}
			start = i + 1
			size = 0
		}
	}
}
