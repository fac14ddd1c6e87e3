// Package terminal lays out text for people, and keeps users' data from commanding their terminal.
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

// Clean spells out, as JSON does, the characters that a terminal would obey instead of showing.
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

// Count spells "1 write" or "1,200 writes".
func Count[N int | int64](n N, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return humanize.Comma(int64(n)) + " " + thing
}

// maxPadding keeps one long cell from pushing its neighbours off the screen in every row.
const maxPadding = 60

// A Table is rows of cells, the first being the headings.
type Table [][]string

// Add appends a row.
func (t *Table) Add(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = Clean(fmt.Sprint(cell))
	}
	*t = append(*t, row)
}

// Print aligns the columns by their width on screen.
func (t Table) Print(w io.Writer) error {
	widths := map[int]int{}
	for _, row := range t {
		for i, cell := range row {
			widths[i] = max(widths[i], min(uniseg.StringWidth(cell), maxPadding))
		}
	}
	var out []byte
	for _, row := range t {
		for i, cell := range row {
			out = append(append(out, cell...), strings.Repeat(" ", max(widths[i]-uniseg.StringWidth(cell), 0)+2)...)
		}
		out = append(bytes.TrimRight(out, " "), '\n')
	}
	_, err := w.Write(out)
	return err
}
