package sheet

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"mergeq/input/spelling"
	"mergeq/table"
)

// totals recognises the row that sums up a sheet, which would otherwise count everything twice.
type totals struct {
	rows int
	sums []float64
}

func isTotalLabel(text string) bool {
	return slices.ContainsFunc([]string{"total", "totals", "grand total", "sum"}, func(label string) bool {
		return strings.EqualFold(strings.TrimSuffix(text, ":"), label)
	})
}

// add refuses a row that is labelled as a total, and holds the sum of a column above it.
func (t *totals) add(columns []*table.ColumnDefinition, cells []cell) error {
	label := cells[max(slices.IndexFunc(cells, func(c cell) bool { return c.text != "" }), 0)]
	suspect := t.rows > 1 && !label.quoted && isTotalLabel(label.text)
	for i, column := range columns {
		if column == nil || cells[i].text == "" || column.Type != table.Int && column.Type != table.Float && column.Type != table.Decimal {
			continue
		}
		n, _ := strconv.ParseFloat(cells[i].text, 64) // The table refuses what is not a number.
		if suspect && math.Abs(n-t.sums[i]) < 1e-6*math.Abs(n) {
			return spelling.Refuse("the row %q sums up those above it: delete it, or if it is data, put that word in quotes", label.text)
		}
		t.sums[i] += n
	}
	t.rows++
	return nil
}
