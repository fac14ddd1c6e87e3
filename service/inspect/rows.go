package inspect

import (
	"context"
	"encoding/base64"

	"github.com/go-json-experiment/json"

	"mergeq/service/catalog"
	"mergeq/service/fault"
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

// Rows returns up to limit rows after a cursor, in key order.
func (s *Service) Rows(ctx context.Context, name, cursor string, limit int) (Page, error) {
	t, err := s.Updater.Catalog.Fresh(ctx, name)
	if err != nil {
		return Page{}, err
	}
	last, ok := readCursor(t, cursor)
	if !ok {
		return Page{}, fault.New(fault.InvalidParameter, `the cursor is not the "next" of a page of this table`)
	}
	page, size := Page{Table: t.Table}, 0
	err = s.Updater.DB.Page(ctx, t.Table, last, limit+1, func(b target.Bookmark) bool {
		if len(page.Rows) == limit || size >= maxPageBytes {
			page.Next = writeCursor(t, last)
			return false
		}
		page.Rows, last = append(page.Rows, b.Row), b
		for _, value := range b.Row {
			size += 32 + len(value.S)
		}
		return true
	})
	return page, err
}

// Row returns the row with a key, if there is one.
func (s *Service) Row(ctx context.Context, name string, key []string) (page Page, err error) {
	t, err := s.Updater.Catalog.Fresh(ctx, name)
	if err != nil {
		return page, err
	}
	row, _, err := t.ParseKey(key)
	if err != nil {
		return page, fault.New(fault.InvalidParameter, "key: %w", err)
	}
	page.Table = t.Table
	page.Rows, err = s.Updater.DB.Find(ctx, t.Table, row)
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
