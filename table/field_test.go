package table_test

import (
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"mergeq/table"
)

func TestAStoredFieldSaysWhetherItHoldsInfinity(t *testing.T) {
	cases := []struct {
		name, stored string
		holds        bool
	}{
		{name: "format 1, PostgreSQL date", stored: `{"type":"date","sql":"date"}`, holds: true},
		{name: "format 1, PostgreSQL time", stored: `{"type":"timestamp","sql":"timestamp with time zone"}`, holds: true},
		{name: "format 1, SQLite", stored: `{"type":"date","sql":"date","significant":15}`},
		{name: "denied by the engine", stored: `{"type":"date","sql":"date","holds_infinity":false}`},
		{name: "granted by the engine", stored: `{"type":"date","sql":"day","holds_infinity":true}`, holds: true},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			var array table.Field
			require.NoError(t, json.Unmarshal([]byte(`{"type":"json","element":`+c.stored+`}`), &array))
			_, err := array.Element.Parse("infinity")
			require.Equal(t, c.holds, err == nil, err)

			text, err := json.Marshal(array)
			require.NoError(t, err)
			var again table.Field
			require.NoError(t, json.Unmarshal(text, &again))
			require.Equal(t, array, again)
		})
	}
}
