package sheet

import (
	"cmp"
	"regexp"
	"strings"

	"mergeq/input/spelling"
	"mergeq/table"
)

// copyNull is how PostgreSQL and MySQL write null in their text formats.
const copyNull = `\N`

var (
	copyEscape = regexp.MustCompile(`\\[\\tnr]`)

	errCopyEscapes = spelling.Refuse(`the file has \N and backslash escapes, as in COPY's text format, and escapes are not read: export it as CSV, or keep the backslashes with null=\N`)
	errNullOrText  = spelling.Refuse(`\N marks missing values in this file, and may be one in a text column too: put it in quotes if it is text, or say that it is not with null=\N`)
)

// A blanker empties the cells that hold no value: marks of a missing one, and row numbers.
//
// Unless an option names the null mark, \N is taken for it. In a text column that holds only between
// tabs, as COPY writes it. Other files, such as exports, may well mean those two characters.
type blanker struct {
	// mark is the null mark that an option names, or empty.
	mark   string
	tabbed bool

	// What the rows so far have shown, if no mark is named: \N read as null, \N kept as text,
	// and an escape of COPY's. After the first, either of the others is likely to be misread.
	sawNull, sawNullAsText, sawEscape bool
}

// blank changes a row in place. It refuses a file once that has shown backslashes with two readings.
func (b *blanker) blank(columns []*table.ColumnDefinition, cells []cell) error {
	for i, column := range columns[:min(len(columns), len(cells))] {
		c := &cells[i]
		if column == nil || column == ignored {
			continue
		}
		isBlank := b.isBlank(column, c)
		if b.mark == "" && !c.quoted {
			b.noteBackslashes(column, c.text, isBlank)
		}
		if isBlank {
			c.text = ""
		}
	}
	switch {
	case b.sawNull && b.sawEscape:
		return errCopyEscapes
	case b.sawNull && b.sawNullAsText:
		return errNullOrText
	}
	return nil
}

func (b *blanker) noteBackslashes(column *table.ColumnDefinition, text string, isBlank bool) {
	switch {
	case text == copyNull && isBlank:
		b.sawNull = true
	case text == copyNull:
		b.sawNullAsText = true
	case b.tabbed && column.Type != table.Bytes && strings.Contains(text, `\`) && copyEscape.MatchString(text):
		b.sawEscape = true
	}
}

func (b *blanker) isBlank(column *table.ColumnDefinition, c *cell) bool {
	isMark := c.text == cmp.Or(b.mark, copyNull)
	switch {
	case column == indexColumn:
		return strings.Trim(c.text, "0123456789") == ""
	case column.Type == table.Text && column != opColumn:
		return isMark && !c.quoted && (b.mark != "" || b.tabbed) // NA is also Namibia, and quotes make any mark text.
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
