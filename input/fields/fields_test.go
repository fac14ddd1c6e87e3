package fields_test

import (
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/input/fields"
	"mergeq/input/spelling"
	"mergeq/table"
)

func TestFieldsOfATable(t *testing.T) {
	for _, c := range []struct {
		name, definition string
		want             map[string]table.Type
		// refusal is part of the reason why the fields cannot be read with a decimal comma, if they cannot.
		refusal string
	}{
		{
			name:       "a column reads its own name, or its from",
			definition: `{"columns": [{"name": "a", "type": "int"}, {"name": "b", "type": "date", "from": "day"}]}`,
			want:       map[string]table.Type{"a": table.Int, "day": table.Date},
		},
		{
			name: "constants, the time of queueing and counts of all writes read nothing",
			definition: `{"columns": [{"name": "a", "type": "int", "value": 1},
				{"name": "b", "type": "timestamp", "from": "$queued_at"}, {"name": "n", "type": "int", "merge": "count"}]}`,
			want: map[string]table.Type{},
		},
		{
			name: "a count and two types of number share a field",
			definition: `{"columns": [{"name": "n", "type": "int", "merge": "count", "from": "x"},
				{"name": "a", "type": "int", "from": "x"}, {"name": "b", "type": "float", "from": "x"}]}`,
			want: map[string]table.Type{"x": table.Decimal},
		},
		{
			name:       "a number that is also an id stays as it was sent",
			definition: `{"id": "x", "columns": [{"name": "x", "type": "int"}]}`,
			want:       map[string]table.Type{"x": table.Text},
			refusal:    "both as a number and as it was sent",
		},
		{
			name:       "a row has no nested fields",
			definition: `{"columns": [{"name": "a", "type": "int", "from": "data.a"}]}`,
			want:       map[string]table.Type{},
			refusal:    "nested field",
		},
		{
			name:       "a cell never equals a value that is not text",
			definition: `{"where": {"paid": true}}`,
			want:       map[string]table.Type{"paid": table.Text},
			refusal:    "not text",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			var d table.Definition
			require.NoError(t, json.Unmarshal([]byte(c.definition), &d))
			set := fields.OfTable(&d)

			got := map[string]table.Type{}
			for _, field := range set.Definition.Columns {
				got[field.Name] = field.Type
			}
			assert.Equal(t, c.want, got)

			err := set.CheckSpelling(spelling.Options{Decimal: spelling.Comma})
			if c.refusal == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.refusal)
			}
		})
	}
}
