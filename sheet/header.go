package sheet

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"mergeq/table"
)

// maxTitle is how many lines may stand above the header.
const maxTitle = 50

var (
	opColumn = &table.ColumnDefinition{Name: "$op", Type: table.Text}
	ignored  = new(table.ColumnDefinition)
)

// names finds the column that a heading means.
type names struct {
	exact map[string]*table.ColumnDefinition
	// loose holds nil for a spelling that two columns share.
	loose map[string]*table.ColumnDefinition
}

func newNames(d *table.Definition, ignore []string) names {
	n := names{map[string]*table.ColumnDefinition{}, map[string]*table.ColumnDefinition{opColumn.Name: opColumn}}
	for i := range d.Columns {
		c := &d.Columns[i]
		loose := loosen(c.Name)
		_, shared := n.loose[loose]
		if n.exact[c.Name], n.loose[loose] = c, c; shared {
			n.loose[loose] = nil
		}
	}
	for _, name := range ignore {
		n.exact[name], n.loose[loosen(name)] = ignored, ignored
	}
	return n
}

func (n names) find(heading string) *table.ColumnDefinition {
	if c := n.exact[heading]; c != nil {
		return c
	}
	return n.loose[loosen(heading)]
}

// loosen spells "Last Seen" as last_seen.
func loosen(name string) string {
	isGap := func(r rune) bool { return r == '-' || unicode.IsSpace(r) }
	return strings.Join(strings.FieldsFunc(strings.ToLower(norm.NFC.String(name)), isGap), "_")
}

// A header is one reading of a line as the names of columns.
type header struct {
	line      int
	separator rune
	// columns is nil under an empty or unknown heading.
	columns []*table.ColumnDefinition
	known   []*table.ColumnDefinition
	unknown []string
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
		for _, separator := range ",;\t" {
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
	for _, c := range cells {
		column := n.find(unguard(c.text))
		if h.columns = append(h.columns, column); column != nil {
			h.known = append(h.known, column)
		} else if c.text != "" {
			h.unknown = append(h.unknown, c.text)
		}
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
		return errors.New("there is no header: begin with a line that names columns, separated by commas, semicolons or tabs. The table has " + listColumns(d))
	}
	if len(h.unknown) > 0 {
		return fmt.Errorf("column %.80q is not declared: correct its heading, leave it out, or add it to the table's definition, which has %s", h.unknown[0], listColumns(d))
	}
	for i, c := range h.known {
		if c != ignored && slices.Contains(h.known[:i], c) {
			return fmt.Errorf("column %q is given twice", c.Name)
		}
	}
	for _, name := range d.Key {
		if !slices.ContainsFunc(h.known, func(c *table.ColumnDefinition) bool { return c.Name == name }) {
			return fmt.Errorf("the header lacks column %q, which is part of the key", name)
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
