package sheet

import (
	"math"
	"strconv"
	"strings"

	"mergeq/input/spelling"
	"mergeq/table"
)

// totalTolerance is how far a total may be from the sum above it, as a fraction, since spreadsheets round.
const totalTolerance = 1e-6

// runningTotals recognises the row that sums up a sheet. As a write, that row would count everything twice.
type runningTotals struct {
	rows int
	// sums has an entry for each cell of the header.
	sums []float64
	// incomplete is set once a row or a number could not be read, so that the sums may lack what a total counts.
	incomplete bool
}

// add counts a row whose cells are in plain form. It refuses one that is labelled as a total
// and that holds, in any column, the sum of two or more rows above it. Once the sums are incomplete, any number may be that.
func (t *runningTotals) add(columns []*table.ColumnDefinition, cells []cell) error {
	label := firstFilled(cells)
	mayBeTotal := (t.rows > 1 || t.incomplete) && !label.quoted && isTotalLabel(label.text)
	for i, column := range columns {
		if column == nil || !column.Type.IsNumber() || cells[i].text == "" {
			continue
		}
		n, _ := strconv.ParseFloat(cells[i].text, 64) // Package table refuses what is not a number.
		if mayBeTotal && (t.incomplete || math.Abs(n-t.sums[i]) < totalTolerance*math.Abs(n)) {
			return spelling.Refuse("the row %q sums up those above it: delete it, or if it is data, put that word in quotes",
				label.text)
		}
		t.sums[i] += n
	}
	t.rows++
	return nil
}

// firstFilled returns the first cell that has text, or an empty cell if none has.
func firstFilled(cells []cell) cell {
	for _, c := range cells {
		if c.text != "" {
			return c
		}
	}
	return cell{}
}

var totalLabels = []string{"total", "totals", "grand total", "sum"}

func isTotalLabel(text string) bool {
	text = strings.TrimSuffix(text, ":")
	for _, label := range totalLabels {
		if strings.EqualFold(text, label) {
			return true
		}
	}
	return false
}
