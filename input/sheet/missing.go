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

	errCopyEscapes = spelling.Refuse(`the file has \N and backslash escapes, as in COPY's text format, ` +
		`and escapes are not read: export it as CSV, or keep the backslashes with null=\N`)
	errNullOrText = spelling.Refuse(`\N marks missing values in this file, and may be one in a text column too: ` +
		`put it in quotes if it is text, or say that it is not with null=\N`)
)

// missingValues finds the cells of one file that hold no value: null marks such as NA, and row numbers.
//
// Unless an option names the null mark, \N is taken for it. In a text column that is so only in a file with
// tabs, which is how COPY writes it. Other files, such as mergeq's exports, may well mean those two characters.
type missingValues struct {
	// nullMark is the one that an option names, or empty.
	nullMark     string
	tabSeparated bool

	// If no mark is named, these say what the rows so far have shown: \N read as null, \N kept as text, and
	// an escape of COPY's. In a file that has the first, either of the others is likely to be misread.
	sawNull, sawNullAsText, sawEscape bool
}

// clear empties those cells of a row that hold no value. It refuses the file once its backslashes have two readings.
func (m *missingValues) clear(columns []*table.ColumnDefinition, cells []cell) error {
	for i := range min(len(columns), len(cells)) {
		column := columns[i]
		if column == nil || column == ignoredColumn {
			continue
		}
		c := &cells[i]
		missing := m.isMissing(column, c)
		if m.nullMark == "" && !c.quoted {
			m.noteBackslashes(column, c.text, missing)
		}
		if missing {
			c.text = ""
		}
	}
	if m.sawNull && m.sawEscape {
		return errCopyEscapes
	}
	if m.sawNull && m.sawNullAsText {
		return errNullOrText
	}
	return nil
}

func (m *missingValues) isMissing(column *table.ColumnDefinition, c *cell) bool {
	if column == indexColumn {
		return strings.Trim(c.text, "0123456789") == ""
	}
	isMark := c.text == cmp.Or(m.nullMark, copyNull)
	if column.Type == table.Text && column != opColumn {
		// Only the file's own mark counts here, since NA is also Namibia. Quotes make even that mark text.
		markApplies := m.nullMark != "" || m.tabSeparated
		return isMark && markApplies && !c.quoted
	}
	return isMark || isNotAvailable(c.text)
}

// isNotAvailable reports whether text is what R, pandas or NumPy write for a missing value.
func isNotAvailable(text string) bool {
	switch text {
	case "NA", "NaN", "nan", "NaT", "<NA>":
		return true
	default:
		return false
	}
}

func (m *missingValues) noteBackslashes(column *table.ColumnDefinition, text string, missing bool) {
	switch {
	case text == copyNull && missing:
		m.sawNull = true
	case text == copyNull:
		m.sawNullAsText = true
	case m.tabSeparated && column.Type != table.Bytes && hasCopyEscape(text):
		m.sawEscape = true
	}
}

func hasCopyEscape(text string) bool {
	return strings.Contains(text, `\`) && copyEscape.MatchString(text)
}
