package inspect

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/table"
)

func TestAfterIsRoundedDownToAValueOfItsColumn(t *testing.T) {
	price := table.Field{Type: table.Decimal, Precision: 5, Scale: 2}
	seconds := table.Field{Type: table.Timestamp, Tick: 1e6, HoldsInfinity: true}
	for _, c := range []struct {
		field      table.Field
		text, want string
	}{
		{price, "1.006", "1.00"},
		{price, "1.004", "1.00"},
		{price, "1.01", "1.01"},
		{price, "-1.004", "-1.01"},
		{price, "6e-3", "0.00"},
		{table.Field{Type: table.Decimal}, "1.006", "1.006"},
		{seconds, "2027-01-01T00:00:00.7Z", "2027-01-01T00:00:00Z"},
		{seconds, "2027-01-01T00:00:01Z", "2027-01-01T00:00:01Z"},
		{seconds, "1969-01-01T00:00:00.7Z", "1969-01-01T00:00:00Z"},
		{seconds, "infinity", "infinity"},
		{table.Field{Type: table.Timestamp}, "2027-01-01T00:00:00.9999999Z", "2027-01-01T00:00:00.999999Z"},
	} {
		bound := &table.Table{KeyColumns: []int{0, 1}, Open: make([]table.Column, 2)}
		bound.Open[0].Field = table.Field{Type: table.Text}
		bound.Open[1].Field = c.field
		row, err := Selection{Key: []string{"a"}, After: c.text}.parseAfter(bound)
		require.NoError(t, err)
		assert.Equal(t, c.want, c.field.Format(row[1]), c.text)
	}
}
