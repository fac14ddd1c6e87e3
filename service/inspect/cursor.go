package inspect

import (
	"encoding/base64"

	"github.com/go-json-experiment/json"

	"mergeq/database"
	"mergeq/table"
)

// A cursor is a database.Bookmark as users see it, which is as JSON in base64. It holds key
// values as they are stored, since the database may have keys that no write could express.
// It has either Stored, or Key and Place. Text is held as bytes, since it may not be UTF-8.
type cursor struct {
	Key    []keyPart    `json:"k,omitempty"`
	Place  []int64      `json:"p,omitempty"`
	Stored []storedPart `json:"r,omitempty"`
}

// A keyPart is the table.Value of one key column.
type keyPart struct {
	S     []byte      `json:"s,omitempty"`
	N     int64       `json:"n,omitzero"`
	State table.State `json:"t"`
}

// A storedPart is a part of Bookmark.StoredKey, with its Go type.
type storedPart struct {
	Kind  string `json:"t"`
	Bytes []byte `json:"s,omitempty"`
	// N is an integer, or the bits of a float.
	N int64 `json:"n,omitzero"`
}

// encodeCursor returns the cursor of the page that follows a bookmark.
func encodeCursor(t *table.Table, bookmark database.Bookmark) string {
	c := cursor{Place: bookmark.Place}
	for i, column := range t.KeyColumns {
		if bookmark.StoredKey != nil {
			c.Stored = append(c.Stored, newStoredPart(bookmark.StoredKey[i]))
			continue
		}
		value := bookmark.Row[column]
		c.Key = append(c.Key, keyPart{S: []byte(value.S), N: value.N, State: value.State})
	}
	data, _ := json.Marshal(c) // Bytes and numbers always marshal.
	return base64.RawURLEncoding.EncodeToString(data)
}

// decodeCursor reports false for text that is not a cursor of the table. The empty cursor is before the first row.
func decodeCursor(t *table.Table, text string) (database.Bookmark, bool) {
	if text == "" {
		return database.Bookmark{}, true
	}
	data, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil {
		return database.Bookmark{}, false
	}
	var c cursor
	if err := json.Unmarshal(data, &c); err != nil {
		return database.Bookmark{}, false
	}
	if len(c.Stored) > 0 {
		return c.bookmarkOfStored(t)
	}
	return c.bookmarkOfKey(t)
}

func (c *cursor) bookmarkOfStored(t *table.Table) (database.Bookmark, bool) {
	if len(c.Stored) != len(t.Key) {
		return database.Bookmark{}, false
	}
	key := make([]any, len(c.Stored))
	for i, part := range c.Stored {
		key[i] = part.value()
	}
	return database.Bookmark{StoredKey: key}, true
}

func (c *cursor) bookmarkOfKey(t *table.Table) (database.Bookmark, bool) {
	const uuidBytes = 16
	if len(c.Key) != len(t.Key) {
		return database.Bookmark{}, false
	}
	row := make(table.Row, len(t.Open))
	for i, column := range t.KeyColumns {
		part := c.Key[i]
		if part.State == table.Absent {
			return database.Bookmark{}, false // A page ends at a row, which has a whole key.
		}
		// The cursor comes from the client, and the code that encodes a UUID relies on its length.
		if t.Open[column].Type == table.UUID && part.State == table.Present && len(part.S) != uuidBytes {
			return database.Bookmark{}, false
		}
		row[column] = table.Value{S: string(part.S), N: part.N, State: part.State}
	}
	return database.Bookmark{Row: row, Place: c.Place}, true
}

func newStoredPart(value any) storedPart {
	switch v := value.(type) {
	case int64:
		return storedPart{Kind: "int", N: v}
	case float64:
		return storedPart{Kind: "float", N: table.F(v).N}
	case string:
		return storedPart{Kind: "text", Bytes: []byte(v)}
	default:
		blob, _ := v.([]byte)
		return storedPart{Kind: "blob", Bytes: blob}
	}
}

func (p storedPart) value() any {
	switch p.Kind {
	case "int":
		return p.N
	case "float":
		return table.N(p.N).Float()
	case "text":
		return string(p.Bytes)
	default:
		return append([]byte{}, p.Bytes...) // A nil slice would be null.
	}
}
