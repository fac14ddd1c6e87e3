package sheet

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"mergeq/table"
)

var (
	opColumn = &table.ColumnDefinition{Name: "$op", Type: table.Text}
	ignored  = new(table.ColumnDefinition)
	// indexColumn holds the row numbers that pandas and R write first, under no heading.
	indexColumn = new(table.ColumnDefinition)
)

// names finds the columns that a heading can mean: by their names as they are, loosened, and squeezed.
type names struct {
	exact, loose, squeezed map[string][]*table.ColumnDefinition
}

func newNames(d *table.Definition, ignore []string) names {
	n := names{
		exact:    map[string][]*table.ColumnDefinition{},
		loose:    map[string][]*table.ColumnDefinition{opColumn.Name: {opColumn}},
		squeezed: map[string][]*table.ColumnDefinition{},
	}
	for i := range d.Columns {
		c := &d.Columns[i]
		loose, squeezed := loosen(c.Name), squeeze(c.Name)
		n.exact[c.Name] = append(n.exact[c.Name], c)
		n.loose[loose] = append(n.loose[loose], c)
		n.squeezed[squeezed] = append(n.squeezed[squeezed], c)
	}
	passOver := []*table.ColumnDefinition{ignored}
	for _, name := range ignore {
		n.exact[name], n.loose[loosen(name)] = passOver, passOver
		if n.squeezed[squeeze(name)] == nil {
			n.squeezed[squeeze(name)] = passOver
		}
	}
	delete(n.squeezed, "") // A name that is all punctuation is not like every other such name.
	return n
}

// find returns the closest matches of a heading. More than one means that it is ambiguous.
func (n names) find(heading string, aloneOnLine bool) []*table.ColumnDefinition {
	if columns := n.exact[heading]; columns != nil {
		return columns
	}
	if columns := n.loose[loosen(heading)]; columns != nil {
		return columns
	}
	if aloneOnLine && strings.ContainsAny(heading, separators+":#*=") {
		return nil // It is a title such as "Page:", or a line that is cut at the wrong separator.
	}
	return n.squeezed[squeeze(heading)]
}

// loosen spells "Last Seen" as last_seen.
func loosen(name string) string {
	isGap := func(r rune) bool { return r == '-' || unicode.IsSpace(r) }
	return strings.Join(strings.FieldsFunc(strings.ToLower(norm.NFC.String(name)), isGap), "_")
}

// squeeze keeps only letters and digits, so that "Created (UTC)", created_utc and createdUtc are alike.
func squeeze(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Letter, unicode.Mark, unicode.Number) {
			return unicode.ToLower(r)
		}
		return -1
	}, norm.NFC.String(name))
}
