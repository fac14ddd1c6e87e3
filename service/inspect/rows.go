package inspect

import (
	"context"
	"encoding/base64"

	"github.com/go-json-experiment/json"

	"mergeq/database"
	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/service/mempool"
	"mergeq/table"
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
	return metered(ctx, memory, func(held *meter) (page Page, err error) {
		err = s.fetchRows(ctx, name, func(ctx context.Context, t *catalog.Stream, arrived func()) error {
			*held = meter{memory: memory} // The rows of an attempt that was cut off are gone.
			page, err = s.readPage(ctx, t, cursor, limit, held, arrived)
			return err
		})
		return page, err
	})
}

func (s *Service) readPage(ctx context.Context, t *catalog.Stream, cursor string, limit int, held *meter, arrived func()) (Page, error) {
	last, ok := readCursor(t, cursor)
	if !ok {
		return Page{}, fault.New(fault.InvalidParameter, `the cursor is not the "next" of a page of this table`)
	}
	page := Page{Table: t.Table}
	var more bool
	// One row past the limit shows whether there is a next page.
	err := s.db.Page(ctx, t.Table, last, limit+1, func(b database.Bookmark) bool {
		arrived()
		full := len(page.Rows) == limit || held.size >= maxPageBytes
		if full || !admitRow(held, b.Row) {
			more = true
			return false
		}
		page.Rows = append(page.Rows, b.Row)
		last = b
		return true
	})
	if more && len(page.Rows) > 0 {
		page.Next = writeCursor(t, last)
	}
	return page, err
}

func admitRow(held *meter, row table.Row) bool {
	const valueSize, sliceSize = 32, 24
	size, encoding := sliceSize, 0
	for _, value := range row {
		size += valueSize + len(value.S)
		encoding += encodingSize(value.S)
	}
	return held.admit(size, encoding)
}

// Row returns the row with a key, if there is one, and reserves its memory.
func (s *Service) Row(ctx context.Context, name string, key []string, memory *mempool.Reservation) (Page, error) {
	return metered(ctx, memory, func(held *meter) (page Page, err error) {
		err = s.fetchRows(ctx, name, func(ctx context.Context, t *catalog.Stream, _ func()) error {
			page, err = s.readRow(ctx, t, key, held)
			return err
		})
		return page, err
	})
}

func (s *Service) readRow(ctx context.Context, t *catalog.Stream, key []string, held *meter) (Page, error) {
	row, _, err := t.Table.ParseKey(key)
	if err != nil {
		return Page{}, fault.New(fault.InvalidParameter, "key: %w", err)
	}
	page := Page{Table: t.Table}
	rows, err := s.db.Find(ctx, t.Table, row)
	if len(rows) > 0 && admitRow(held, rows[0]) {
		page.Rows = rows
	}
	return page, err
}

// A cursor is a bookmark as users see it. It holds key values as they are stored, since
// the database may have keys that no write could spell.
type cursor struct {
	Key    []cursorValue `json:"k,omitempty"`
	Place  []int64       `json:"p,omitempty"`
	Stored []storedValue `json:"r,omitempty"`
}

// A storedValue is a part of Bookmark.StoredKey. Text is held as bytes, since it may not be UTF-8.
type storedValue struct {
	Kind  string `json:"t"`
	Bytes []byte `json:"s,omitempty"`
	N     int64  `json:"n,omitzero"`
}

func newStoredValue(part any) storedValue {
	switch v := part.(type) {
	case int64:
		return storedValue{Kind: "int", N: v}
	case float64:
		return storedValue{Kind: "float", N: table.F(v).N}
	case string:
		return storedValue{Kind: "text", Bytes: []byte(v)}
	default:
		blob, _ := v.([]byte)
		return storedValue{Kind: "blob", Bytes: blob}
	}
}

func (v storedValue) part() any {
	switch v.Kind {
	case "int":
		return v.N
	case "float":
		return table.N(v.N).Float()
	case "text":
		return string(v.Bytes)
	default:
		return append([]byte{}, v.Bytes...) // A nil slice would be null.
	}
}

type cursorValue struct {
	S     []byte      `json:"s,omitempty"`
	N     int64       `json:"n,omitzero"`
	State table.State `json:"t"`
}

func writeCursor(t *catalog.Stream, b database.Bookmark) string {
	c := cursor{Place: b.Place}
	for i, column := range t.Table.KeyColumns {
		if b.StoredKey != nil {
			c.Stored = append(c.Stored, newStoredValue(b.StoredKey[i]))
		} else {
			c.Key = append(c.Key, cursorValue{[]byte(b.Row[column].S), b.Row[column].N, b.Row[column].State})
		}
	}
	text, _ := json.Marshal(c) // Bytes and numbers always marshal.
	return base64.RawURLEncoding.EncodeToString(text)
}

func readCursor(t *catalog.Stream, text string) (b database.Bookmark, ok bool) {
	if text == "" {
		return b, true
	}
	var c cursor
	data, err := base64.RawURLEncoding.DecodeString(text)
	if err == nil {
		err = json.Unmarshal(data, &c)
	}
	if err == nil && len(c.Stored) > 0 {
		for _, value := range c.Stored {
			b.StoredKey = append(b.StoredKey, value.part())
		}
		return b, len(c.Stored) == len(t.Table.Key)
	}
	if err != nil || len(c.Key) != len(t.Table.Key) {
		return b, false
	}
	b = database.Bookmark{Row: make(table.Row, len(t.Table.Open)), Place: c.Place}
	for i, column := range t.Table.KeyColumns {
		value := table.Value{S: string(c.Key[i].S), N: c.Key[i].N, State: c.Key[i].State}
		if t.Table.Open[column].Type == table.UUID && value.State == table.Present && len(value.S) != 16 {
			return b, false
		}
		b.Row[column] = value
	}
	return b, true
}
