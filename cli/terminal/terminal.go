// Package terminal lays out text for people.
//
// Rows, writes and errors hold data from whoever can write to a table, and control characters in that could move
// the cursor or hide text. So all such text must go through Clean, as each cell of a Table does.
package terminal

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/rivo/uniseg"
)

// Clean escapes, as JSON does, the characters that a terminal would obey instead of showing.
// Compact JSON therefore keeps its meaning.
func Clean(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '\n':
			out.WriteString(`\n`)
		case r == '\t':
			out.WriteString(`\t`)
		case unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Count returns a number with its noun, such as "1 write" or "1,200 writes".
func Count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// maxPadding keeps one long cell from pushing its neighbours off the screen in every row.
const maxPadding = 60

// A Table is rows of cells, the first being the headings.
type Table [][]string

// Add appends a row. Each cell is formatted as by fmt.Sprint, and then cleaned.
func (t *Table) Add(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = Clean(fmt.Sprint(cell))
	}
	*t = append(*t, row)
}

// columnGap is the number of spaces between columns.
const columnGap = 2

// Print aligns the columns by their width on screen, which text/tabwriter gets wrong for wide characters.
func (t Table) Print(w io.Writer) error {
	widths := map[int]int{}
	for _, row := range t {
		for i, cell := range row {
			width := min(uniseg.StringWidth(cell), maxPadding)
			widths[i] = max(widths[i], width)
		}
	}
	var out []byte
	for _, row := range t {
		for i, cell := range row {
			padding := max(widths[i]-uniseg.StringWidth(cell), 0)
			out = append(out, cell...)
			out = append(out, strings.Repeat(" ", padding+columnGap)...)
		}
		out = bytes.TrimRight(out, " ")
		out = append(out, '\n')
	}
	_, err := w.Write(out)
	return err
}

// PrintTables prints tables with an empty line between them.
func PrintTables(w io.Writer, tables ...Table) error {
	for i, t := range tables {
		if i > 0 {
			if _, err := fmt.Fprintln(w); err != nil {
				return err
			}
		}
		if err := t.Print(w); err != nil {
			return err
		}
	}
	return nil
}
