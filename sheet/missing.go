package sheet

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

	"mergeq/table"
)

// copyNull is how PostgreSQL and MySQL write null in their text formats.
const copyNull = `\N`

var (
	copyEscape = regexp.MustCompile(`\\[\\tnr]`)

	errCopyEscapes = errors.New(`the file has \N and backslash escapes, as in COPY's text format, and escapes are not read: export it as CSV, or keep the backslashes with null=\N`)
)

// blanker empties the cells that hold no value: marks of a missing one, and row numbers.
type blanker struct {
	// mark is the file's own null mark, or empty.
	mark string
	// mayBeCopy is set if the file could be in COPY's text format, and no option says how to read it.
	mayBeCopy          bool
	sawNull, sawEscape bool
}

// blank changes a row in place. It refuses a file that shows itself to have escapes, which would be stored as they stand.
func (b *blanker) blank(columns []*table.ColumnDefinition, cells []cell) error {
	for i, column := range columns[:min(len(columns), len(cells))] {
		c := &cells[i]
		if column == nil || column == ignored {
			continue
		}
		if b.mayBeCopy && !c.quoted && strings.Contains(c.text, `\`) {
			b.sawNull = b.sawNull || c.text == copyNull
			b.sawEscape = b.sawEscape || column.Type != table.Bytes && copyEscape.MatchString(c.text)
		}
		if b.isBlank(column, c) {
			c.text = ""
		}
	}
	if b.sawNull && b.sawEscape {
		return errCopyEscapes
	}
	return nil
}

func (b *blanker) isBlank(column *table.ColumnDefinition, c *cell) bool {
	isMark := c.text == cmp.Or(b.mark, copyNull)
	switch {
	case column == indexColumn:
		return strings.Trim(c.text, "0123456789") == ""
	case column.Type == table.Text && column != opColumn:
		return isMark && !c.quoted // NA is also Namibia, and quotes make any mark text.
	default:
		return isMark || isMissing(c.text)
	}
}

// isMissing knows what R, pandas and NumPy write for a missing value.
func isMissing(text string) bool {
	switch text {
	case "NA", "NaN", "nan", "NaT", "<NA>":
		return true
	}
	return false
}
