package inspect

import (
	"context"
	"errors"
	"sync"
	"time"

	"mergeq/database"
	"mergeq/service/fault"
	"mergeq/service/mempool"
	"mergeq/table"
)

const (
	// maxPageBytes ends a page of large rows before its limit.
	maxPageBytes = 32 << 20
	// firstRowTimeout is how long a read keeps its slot while no row arrives.
	firstRowTimeout = time.Second
)

// A Page is some rows of a table.
type Page struct {
	Table *table.Table
	Rows  []table.Row
	// Next is the cursor of the following page, or empty.
	Next string
}

// Project returns the page with only the named columns, or with all if there are no names. It changes p's rows.
func (p Page) Project(columns []string) (Page, error) {
	projection, err := project(p.Table, columns)
	if err != nil {
		return Page{}, err
	}
	return p.through(projection), nil
}

func (p Page) through(projection *table.Projection) Page {
	p.Table = projection.Table
	for i, row := range p.Rows {
		p.Rows[i] = projection.Apply(row)
	}
	return p
}

// project is Table.Project for names that a caller gave.
func project(t *table.Table, columns []string) (*table.Projection, error) {
	projection, err := t.Project(columns)
	if err != nil {
		return nil, fault.New(fault.InvalidParameter, "columns: %w", err)
	}
	return projection, nil
}

// A Selection chooses rows and columns. With only a Limit, it is the first page of the whole table.
type Selection struct {
	// Key has values for the first columns of the key. If it has all, the page is that one row or none.
	Key []string
	// After, unless it is empty, is a value for the first column that Key leaves open. Only rows with a later one are chosen.
	After string
	// Columns is empty for all.
	Columns []string
	// Cursor is the Next of a page with the same Key.
	Cursor string
	Limit  int
}

// Rows returns a page of rows in key order, and reserves their memory.
// A page of large rows ends early, and earlier still when memory is short.
func (s *Service) Rows(ctx context.Context, name string, selection Selection, reservation *mempool.Reservation) (Page, error) {
	return s.readRows(ctx, name, reservation, func(ctx context.Context, read rowRead) (Page, error) {
		projection, err := project(read.table, selection.Columns)
		if err != nil {
			return Page{}, err
		}
		if selection.After != "" && len(selection.Key) >= len(read.table.Key) {
			return Page{}, fault.New(fault.InvalidParameter, "after: no column of the table's key is left for it")
		}
		var page Page
		if len(selection.Key) > 0 && len(selection.Key) >= len(read.table.Key) {
			page, err = s.findRow(ctx, read, selection.Key)
		} else {
			page, err = s.readPage(ctx, read, selection, projection.Columns)
		}
		if err != nil {
			return Page{}, err
		}
		return page.through(projection), nil
	})
}

// start returns the place after which a page of the selection begins.
func (selection Selection) start(t *table.Table) (database.Bookmark, error) {
	if selection.After != "" && selection.Cursor == "" {
		row, err := selection.parseAfter(t)
		if err != nil {
			return database.Bookmark{}, fault.New(fault.InvalidParameter, "key and after: %w", err)
		}
		return database.Bookmark{Row: row}, nil
	}
	bookmark, ok := decodeCursor(t, selection.Cursor)
	if !ok {
		return database.Bookmark{}, fault.New(fault.InvalidParameter, `the cursor is not the "next" of a page of this table`)
	}
	return bookmark, nil
}

// readPage reads some columns of the rows of a selection that has less than a whole key.
func (s *Service) readPage(ctx context.Context, read rowRead, selection Selection, columns []int) (Page, error) {
	last, err := selection.start(read.table)
	if err != nil {
		return Page{}, err
	}
	// One row past the limit shows whether there is a next page.
	query := database.PageQuery{After: last, Limit: selection.Limit + 1, Columns: columns}
	if len(selection.Key) > 0 {
		prefix, _, err := read.table.ParseKeyPrefix(selection.Key)
		if err != nil {
			return Page{}, fault.New(fault.InvalidParameter, "key: %w", err)
		}
		query.Prefix = prefix
	}

	page := Page{Table: read.table}
	more := false
	err = s.db.Page(ctx, read.table, query, func(bookmark database.Bookmark) bool {
		read.rowArrived()
		full := len(page.Rows) == selection.Limit || read.memory.size >= maxPageBytes
		if full || !read.memory.addRow(bookmark.Row) {
			more = true
			return false
		}
		page.Rows = append(page.Rows, bookmark.Row)
		last = bookmark
		return true
	})
	if err != nil {
		return Page{}, err
	}
	if more && len(page.Rows) > 0 {
		page.Next = encodeCursor(read.table, last)
	}
	return page, nil
}

// findRow reads the row with a key, if there is one.
func (s *Service) findRow(ctx context.Context, read rowRead, key []string) (Page, error) {
	keyRow, err := parseKey(read.table, key)
	if err != nil {
		return Page{}, err
	}
	rows, err := s.db.Find(ctx, read.table, keyRow)
	if err != nil {
		return Page{}, err
	}
	page := Page{Table: read.table}
	if len(rows) > 0 && read.memory.addRow(rows[0]) {
		page.Rows = rows
	}
	return page, nil
}

// parseKey is Table.ParseKey for a key that a caller gave.
func parseKey(t *table.Table, parts []string) (table.Row, error) {
	row, _, err := t.ParseKey(parts)
	if err != nil {
		return nil, fault.New(fault.InvalidParameter, "key: %w", err)
	}
	return row, nil
}

// A rowRead is one attempt to read some of a table's rows.
type rowRead struct {
	// table is as the database has it now.
	table *table.Table
	// memory must be given each row that is kept.
	memory *pageMemory
	// rowArrived stops firstRowTimeout. A query that can take long must call it at each row.
	rowArrived func()
}

// A rowQuery reads a page from the database. It may be called more than once.
type rowQuery func(context.Context, rowRead) (Page, error)

// readRows runs a query once it has the slots and the memory that it needs.
func (s *Service) readRows(ctx context.Context, name string, reservation *mempool.Reservation, query rowQuery) (Page, error) {
	var page Page
	err := s.memoryWaiter.run(ctx, reservation, func(memory *pageMemory) (err error) {
		page, err = s.queryTable(ctx, name, memory, query)
		return err
	})
	if err != nil {
		return Page{}, err
	}
	return page, nil
}

var errNoRowYet = errors.New("no row has arrived yet")

// queryTable runs a query, once or twice, with the table's current definition.
//
// A table that is locked, as by ALTER TABLE, must not hold up the reads of other tables. Its reads
// mostly wait in Catalog.FreshTable, where they hold only their own table's slots. One that meets
// the lock only in its query gives up the slot that all tables share, and starts again as a slow read.
func (s *Service) queryTable(ctx context.Context, name string, memory *pageMemory, query rowQuery) (Page, error) {
	release, err := s.slots.rowsOfTable.acquire(ctx, name)
	if err != nil {
		return Page{}, err
	}
	defer release()

	t, err := s.catalog.FreshTable(ctx, name)
	if err != nil {
		return Page{}, err
	}
	page, err := s.queryPromptly(ctx, t.Table, memory, query)
	if !errors.Is(err, errNoRowYet) {
		return page, err
	}

	memory.reset()
	t, err = s.catalog.FreshTable(ctx, name) // The holder of the lock may change the table.
	if err != nil {
		return Page{}, err
	}
	return s.querySlowly(ctx, t.Table, memory, query)
}

// queryPromptly returns errNoRowYet if firstRowTimeout passes before a row arrives.
func (s *Service) queryPromptly(ctx context.Context, t *table.Table, memory *pageMemory, query rowQuery) (Page, error) {
	if err := s.slots.rows.Acquire(ctx, 1); err != nil {
		return Page{}, err
	}
	defer s.slots.rows.Release(1)

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(firstRowTimeout, func() { cancel(errNoRowYet) })
	defer timer.Stop()
	page, err := query(ctx, rowRead{table: t, memory: memory, rowArrived: sync.OnceFunc(func() { timer.Stop() })})
	if err != nil && ctx.Err() != nil {
		return Page{}, context.Cause(ctx)
	}
	return page, err
}

// querySlowly waits for rows as long as it takes. Only some of the slots may be held like this.
func (s *Service) querySlowly(ctx context.Context, t *table.Table, memory *pageMemory, query rowQuery) (Page, error) {
	if err := s.slots.slowRows.Acquire(ctx, 1); err != nil {
		return Page{}, err
	}
	defer s.slots.slowRows.Release(1)
	if err := s.slots.rows.Acquire(ctx, 1); err != nil {
		return Page{}, err
	}
	defer s.slots.rows.Release(1)
	return query(ctx, rowRead{table: t, memory: memory, rowArrived: func() {}})
}
