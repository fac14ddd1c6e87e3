package table_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/table"
)

// hasKey reports whether any write in some text has a canonical key.
func hasKey(t *table.Table, text, key string) bool {
	for w := range t.KeysIn(text, time.Time{}) {
		if w.Key == key {
			return true
		}
	}
	return false
}

func TestKeysInDamagedText(t *testing.T) {
	key := []string{"who", "price", "at"}
	bound, err := table.Bind(
		table.Definition{Columns: []table.ColumnDefinition{{Name: "who"}, {Name: "price"}, {Name: "at", Epoch: "s"}}},
		&table.Shape{PrimaryKey: key, Unique: [][]string{key}, Fields: []table.Field{
			{Name: "who", Type: table.Text}, {Name: "price", Type: table.Decimal}, {Name: "at", Type: table.Timestamp},
		}}, table.NoRules)
	require.NoError(t, err)
	_, wanted, err := bound.ParseKey([]string{"42", "1.5", "1970-01-01T01:01:00+01:00"})
	require.NoError(t, err)

	const fields = `"who": "42", "price": 1.5, "at": 60`
	for text, want := range map[string]bool{
		`{` + fields + `}`: true,
		`{"at": "1970-01-01T00:01:00Z", "price": "1.50", "wh\u006f": 42}`: true,
		`{"$op": "nothing", "x": {"y": 1, "y": 2}, ` + fields + `}`:       true,
		"\ufeff{\"x\": \"\xff\", " + fields + `}`:                         true,
		`7 [{"who": "41"}, {` + fields + `}]`:                             true,
		`{` + fields + `, "x": oops`:                                      true,

		`{"x": oops, ` + fields + `}`:            false,
		`{"x": {` + fields + `}}`:                false,
		`{"who": "42"} {"price": 1.5, "at": 60}`: false,
		`{"who": "42", "price": 1.5, "at": 61}`:  false,
		`{"who": null, "price": 1.5, "at": 60}`:  false,
		`{"who": "42", "price": "x", "at": 60}`:  false,
		`]}`:                                     false,
		``:                                       false,
	} {
		assert.Equal(t, want, hasKey(bound, text, wanted), text)
	}
}

func TestKeysInFollowsTheMapping(t *testing.T) {
	bound := route(t, `{"id": "id"}`, byMonth).Tables[0]
	_, key, err := bound.ParseKey([]string{"2020-01-01"})
	require.NoError(t, err)
	require.True(t, hasKey(bound, `7 {"time": "2020-01-15T00:00:00Z"}`, key))
	require.False(t, hasKey(bound, `{"m": "2020-01-01", "time": "2020-02-15T00:00:00Z"} {"time": 1} {`, key))
}
