package sheet

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"mergeq/input/spelling"
	"mergeq/table"
)

// maxTitleLines is how many lines may stand above the header.
const maxTitleLines = 50

// separators are what may stand between cells. Of two that fit a header equally well, the earlier wins.
const separators = ",;\t|"

// These stand for the columns of a file that are not columns of the table. They are compared by address.
var (
	// opColumn holds each write's operation.
	opColumn = &table.ColumnDefinition{Name: "$op", Type: table.Text}
	// ignoredColumn is any that Options.Ignore names.
	ignoredColumn = new(table.ColumnDefinition)
	// indexColumn holds the row numbers that pandas and R write first, under no heading.
	indexColumn = new(table.ColumnDefinition)
)

// indexHeading is what pandas and readr call an index column that they have read and saved again.
var indexHeading = regexp.MustCompile(`^(Unnamed: 0(\.\d+)?|\.\.\.1)$`)

// A header is one reading of a line as the names of columns.
type header struct {
	line      int
	separator rune
	// columns has the column of each cell. It is nil under an empty or unknown heading, and never ends in nil.
	columns []*table.ColumnDefinition
	// known has the columns that headings name, and unknown the headings that name none.
	known   []*table.ColumnDefinition
	unknown []string
	// open is set if a heading that names no column is kept as a field of text.
	open bool
	// ambiguity is an error about the first heading that fits several columns, or nil.
	ambiguity error
}

// findHeader reads each line with each separator until one names the table's columns, so it passes over any title.
// If none is convincing, it takes the reading that names the most. After an error, only the header's line is meaningful.
func findHeader(lines *lineReader, d *table.Definition, options *Options) (header, error) {
	matcher := newHeadingMatcher(d, options.Ignore)
	best := header{line: 1}
	for !best.isConvincing(d) && lines.number <= maxTitleLines {
		line, err := lines.next()
		if isEOF(err) {
			break
		}
		if err != nil {
			return header{line: lines.number}, err
		}
		for _, separator := range separators {
			candidate := parseHeader(line, separator, matcher, options.OtherFields)
			candidate.line = lines.number
			if candidate.isBetterThan(&best, d) {
				best = candidate
			}
		}
	}
	return best, best.check(d)
}

func parseHeader(line string, separator rune, matcher headingMatcher, open bool) header {
	h := header{separator: separator, open: open}
	splitter := rowSplitter{separator: separator}
	cells, err := splitter.split(line)
	if err != nil {
		return h // A line that does not split names no column.
	}
	for i, c := range cells {
		matches := matcher.find(unescapeFormula(c.text), len(cells) == 1)
		var column *table.ColumnDefinition
		switch {
		case len(matches) > 0:
			column = matches[0]
			h.known = append(h.known, column)
		case i == 0 && c.text == "", indexHeading.MatchString(c.text):
			column = indexColumn
		case c.text != "" && open:
			column = &table.ColumnDefinition{Name: c.text, Type: table.Text}
		case c.text != "":
			h.unknown = append(h.unknown, c.text)
		}
		if len(matches) > 1 && h.ambiguity == nil {
			h.ambiguity = spelling.Refuse("the heading %.80q could mean column %q or %q: spell it exactly as one of them",
				c.text, matches[0].Name, matches[1].Name)
		}
		h.columns = append(h.columns, column)
	}
	// Rows need not have cells under the empty headings at the end.
	for len(h.columns) > 0 && h.columns[len(h.columns)-1] == nil {
		h.columns = h.columns[:len(h.columns)-1]
	}
	return h
}

func (h *header) isBetterThan(other *header, d *table.Definition) bool {
	if len(h.known) > len(other.known) {
		return true
	}
	return h.isConvincing(d) && !other.isConvincing(d)
}

// isConvincing tells a header from a title such as "Views", or a remark such as "Day,Monday".
// A header names several columns, or else just one that can make a write on its own.
func (h *header) isConvincing(d *table.Definition) bool {
	if len(h.known) != 1 {
		return len(h.known) > 1
	}
	if len(h.unknown) > 0 {
		return false
	}
	return h.open || len(d.Key) == 0 || d.Key[0] == h.known[0].Name
}

// check returns an error unless the header names only the table's columns, each once, and all of its key.
func (h *header) check(d *table.Definition) error {
	if len(h.known) == 0 {
		return spelling.Refuse("there is no header: begin with a line that names columns, "+
			"separated by commas, semicolons, tabs or pipes. The table has %s", listColumns(d))
	}
	if h.ambiguity != nil {
		return h.ambiguity
	}
	if len(h.unknown) > 0 {
		return spelling.Refuse("column %.80q is not declared: correct its heading, leave it out, "+
			"or add it to the table's definition, which has %s", h.unknown[0], listColumns(d))
	}
	for i, c := range h.known {
		if c != ignoredColumn && slices.Contains(h.known[:i], c) {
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

// A headingMatcher finds the columns that a heading can mean. It holds them under three forms
// of their names, from the strictest to the loosest.
type headingMatcher struct {
	byName, bySnakeCase, byAlphanumerics map[string][]*table.ColumnDefinition
}

func newHeadingMatcher(d *table.Definition, ignore []string) headingMatcher {
	m := headingMatcher{
		byName:          map[string][]*table.ColumnDefinition{},
		bySnakeCase:     map[string][]*table.ColumnDefinition{opColumn.Name: {opColumn}},
		byAlphanumerics: map[string][]*table.ColumnDefinition{},
	}
	for i := range d.Columns {
		c := &d.Columns[i]
		snake := snakeCase(c.Name)
		bare := alphanumerics(c.Name)
		m.byName[c.Name] = append(m.byName[c.Name], c)
		m.bySnakeCase[snake] = append(m.bySnakeCase[snake], c)
		m.byAlphanumerics[bare] = append(m.byAlphanumerics[bare], c)
	}
	// An ignored heading overrules a column of that name, but not one that it resembles only in the loosest form.
	ignored := []*table.ColumnDefinition{ignoredColumn}
	for _, name := range ignore {
		m.byName[name] = ignored
		m.bySnakeCase[snakeCase(name)] = ignored
		if bare := alphanumerics(name); m.byAlphanumerics[bare] == nil {
			m.byAlphanumerics[bare] = ignored
		}
	}
	delete(m.byAlphanumerics, "") // A name that is all punctuation is not like every other such name.
	return m
}

// find returns the closest matches of a heading. More than one means that it is ambiguous.
func (m headingMatcher) find(heading string, aloneOnLine bool) []*table.ColumnDefinition {
	if columns := m.byName[heading]; columns != nil {
		return columns
	}
	if columns := m.bySnakeCase[snakeCase(heading)]; columns != nil {
		return columns
	}
	if aloneOnLine && strings.ContainsAny(heading, separators+":#*=") {
		return nil // It is a title such as "Page:", or a line that is cut at the wrong separator.
	}
	return m.byAlphanumerics[alphanumerics(heading)]
}

// snakeCase turns "Last Seen" and "last-seen" into last_seen.
func snakeCase(name string) string {
	lower := strings.ToLower(norm.NFC.String(name))
	words := strings.FieldsFunc(lower, func(r rune) bool { return r == '-' || unicode.IsSpace(r) })
	return strings.Join(words, "_")
}

// alphanumerics keeps only letters and digits, in lower case, so that "Created (UTC)", created_utc and createdUtc are alike.
func alphanumerics(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Letter, unicode.Mark, unicode.Number) {
			return unicode.ToLower(r)
		}
		return -1
	}, norm.NFC.String(name))
}
