package sheet

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"mergeq/input/spelling"
	"mergeq/table"
)

// maxTitle is how many lines may stand above the header.
const maxTitle = 50

// separators are what may stand between cells. Of two that fit a header equally, the earlier wins.
const separators = ",;\t|"

// indexHeading is what pandas and readr call an index column that they have read and saved again.
var indexHeading = regexp.MustCompile(`^(Unnamed: 0(\.\d+)?|\.\.\.1)$`)

// rule matches the line that Markdown and psql draw under a header with pipes.
var rule = regexp.MustCompile(`^[-|+: ]*---[-|+:\s]*$`)

var errRule = spelling.Refuse("the row is a rule of dashes, as in a table drawn for reading: delete it, or export the table as CSV")

// A header is one reading of a line as the names of columns.
type header struct {
	line      int
	separator rune
	// columns is nil under an empty or unknown heading.
	columns []*table.ColumnDefinition
	known   []*table.ColumnDefinition
	unknown []string
	// ambiguity is about the first heading that fits several columns.
	ambiguity error
}

// readHeader passes over any title, and learns the separator from the line that names the columns.
func readHeader(lines *scanner, d *table.Definition, ignore []string) (header, error) {
	names, best := newNames(d, ignore), header{line: 1}
	for !best.isConvincing(d) && lines.line <= maxTitle {
		line, err := lines.next()
		if err == io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
			break
		}
		if err != nil {
			return header{line: lines.line}, err
		}
		for _, separator := range separators {
			h := names.read(line, separator)
			if h.line = lines.line; len(h.known) > len(best.known) || !best.isConvincing(d) && h.isConvincing(d) {
				best = h
			}
		}
	}
	return best, best.check(d)
}

func (n names) read(line string, separator rune) header {
	h := header{separator: separator}
	cells, _ := (&splitter{separator: separator, more: func() (string, error) { return "", io.EOF }}).split(line) // A line that does not split is no header.
	for i, c := range cells {
		matches := n.find(unguard(c.text), len(cells) == 1)
		var column *table.ColumnDefinition
		switch {
		case len(matches) > 0:
			column = matches[0]
			h.known = append(h.known, column)
		case i == 0 && c.text == "", indexHeading.MatchString(c.text):
			column = indexColumn
		case c.text != "":
			h.unknown = append(h.unknown, c.text)
		}
		if len(matches) > 1 && h.ambiguity == nil {
			h.ambiguity = spelling.Refuse("the heading %.80q could mean column %q or %q: spell it exactly as one of them", c.text, matches[0].Name, matches[1].Name)
		}
		h.columns = append(h.columns, column)
	}
	for len(h.columns) > 0 && h.columns[len(h.columns)-1] == nil {
		h.columns = h.columns[:len(h.columns)-1]
	}
	return h
}

// isConvincing tells a header from a title such as "Views", or a remark such as "Day,Monday".
func (h *header) isConvincing(d *table.Definition) bool {
	return len(h.known) > 1 || len(h.known) == 1 && len(h.unknown) == 0 && (len(d.Key) == 0 || d.Key[0] == h.known[0].Name)
}

func (h *header) check(d *table.Definition) error {
	if len(h.known) == 0 {
		return spelling.Refuse("there is no header: begin with a line that names columns, separated by commas, semicolons, tabs or pipes. The table has %s", listColumns(d))
	}
	if h.ambiguity != nil {
		return h.ambiguity
	}
	if len(h.unknown) > 0 {
		return spelling.Refuse("column %.80q is not declared: correct its heading, leave it out, or add it to the table's definition, which has %s", h.unknown[0], listColumns(d))
	}
	for i, c := range h.known {
		if c != ignored && slices.Contains(h.known[:i], c) {
			return spelling.Refuse("column %q is given twice", c.Name)
		}
	}
	for _, name := range d.Key {
		if !slices.ContainsFunc(h.known, func(c *table.ColumnDefinition) bool { return c.Name == name }) {
			return spelling.Refuse("the header lacks column %q, which is part of the key", name)
		}
	}
	return nil
}

func listColumns(d *table.Definition) string {
	names := make([]string, len(d.Columns))
	for i, c := range d.Columns {
		names[i] = c.Name
	}
	return fmt.Sprintf("%.400s", strings.Join(names, ", "))
}
