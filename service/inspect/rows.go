package inspect

import (
	"context"
	"encoding/base64"

	"github.com/go-json-experiment/json"

	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/service/mempool"
	"mergeq/table"
	"mergeq/target"
)

// maxPageBytes ends a page of large rows before its limit.
const maxPageBytes = 32 << 20

// A Page is some rows of a table.
type Page struct {
	Table *table.Table
	Rows  []table.Row
	// Next is the cursor of the following page, or empty.
	Next string
}

// Rows returns up to limit rows after a cursor, in key order, and reserves their memory.
// A page of large rows ends early, and earlier still when memory is short.
func (s *Service) Rows(ctx context.Context, name, cursor string, limit int, memory *mempool.Reservation) (Page, error) {
	t, err := s.Updater.Catalog.Fresh(ctx, name)
	if err != nil {
		return Page{}, err
	}
	last, ok := readCursor(t, cursor)
	if !ok {
		return Page{}, fault.New(fault.InvalidParameter, `the cursor is not the "next" of a page of this table`)
	}
	if err := rowReaders.Acquire(ctx, 1); err != nil {
		return Page{}, err
	}
	defer rowReaders.Release(1)

	page, held := Page{Table: t.Table}, meter{memory: memory}
	var more bool
	var noMemory error
	err = s.Updater.DB.Page(ctx, t.Table, last, limit+1, func(b target.Bookmark) bool {
		full := len(page.Rows) == limit || held.size >= maxPageBytes
		if !full {
			noMemory = admitRow(ctx, &held, b.Row)
		}
		more = full || noMemory != nil
		if !more {
			page.Rows, last = append(page.Rows, b.Row), b
		}
		return !more
	})
	if noMemory != nil && len(page.Rows) == 0 {
		return Page{}, noMemory
	}
	if more {
		page.Next = writeCursor(t, last)
	}
	return page, err
}

func admitRow(ctx context.Context, held *meter, row table.Row) error {
	const valueSize, sliceSize = 32, 24
	size, encoding := sliceSize, 0
	for _, value := range row {
		size += valueSize + len(value.S)
		encoding += encodingSize(value.S)
	}
	return held.admit(ctx, size, encoding)
}

// Row returns the row with a key, if there is one, and reserves its memory.
func (s *Service) Row(ctx context.Context, name string, key []string, memory *mempool.Reservation) (page Page, err error) {
	t, err := s.Updater.Catalog.Fresh(ctx, name)
	if err != nil {
		return page, err
	}
	row, _, err := t.ParseKey(key)
	if err != nil {
		return page, fault.New(fault.InvalidParameter, "key: %w", err)
	}
	if err := rowReaders.Acquire(ctx, 1); err != nil {
		return page, err
	}
	defer rowReaders.Release(1)
	page.Table = t.Table
	page.Rows, err = s.Updater.DB.Find(ctx, t.Table, row)
	if err == nil && len(page.Rows) > 0 {
		err = admitRow(ctx, &meter{memory: memory}, page.Rows[0])
	}
	return page, err
}

// A cursor is a bookmark as users see it. It holds key values as they are stored, since
// the database may have keys that no write could spell.
type cursor struct {
	Key   []cursorValue `json:"k,omitempty"`
	Place []int64       `json:"p,omitempty"`
}

type cursorValue struct {
	S     []byte      `json:"s,omitempty"`
	N     int64       `json:"n,omitzero"`
	State table.State `json:"t"`
}

func writeCursor(t *catalog.Table, b target.Bookmark) string {
	c := cursor{Place: b.Place}
	for _, column := range t.KeyColumns {
		c.Key = append(c.Key, cursorValue{[]byte(b.Row[column].S), b.Row[column].N, b.Row[column].State})
	}
	text, _ := json.Marshal(c) // Bytes and numbers always marshal.
	return base64.RawURLEncoding.EncodeToString(text)
}

func readCursor(t *catalog.Table, text string) (b target.Bookmark, ok bool) {
	if text == "" {
		return b, true
	}
	var c cursor
	data, err := base64.RawURLEncoding.DecodeString(text)
	if err == nil {
		err = json.Unmarshal(data, &c)
	}
	if err != nil || len(c.Key) != len(t.Key) {
		return b, false
	}
	b = target.Bookmark{Row: make(table.Row, len(t.Open)), Place: c.Place}
	for i, column := range t.KeyColumns {
		value := table.Value{S: string(c.Key[i].S), N: c.Key[i].N, State: c.Key[i].State}
		if t.Open[column].Type == table.UUID && value.State == table.Present && len(value.S) != 16 {
			return b, false
		}
		b.Row[column] = value
	}
	return b, true
}
