package sheet

import (
	"regexp"
	"strings"
	"unicode"

	"mergeq/table"
)

// AppendHeader appends the line that names a table's columns.
func AppendHeader(out []byte, t *table.Table) []byte {
	return appendLine(out, len(t.Open), func(i int) string { return t.Open[i].Name })
}

// AppendRow appends a row as a line that a Reader reads back. Null is an empty cell.
func AppendRow(out []byte, t *table.Table, row table.Row) []byte {
	return appendLine(out, len(t.Open), func(i int) string {
		switch row[i].State {
		case table.Present:
			return t.Open[i].Format(row[i])
		case table.Foreign:
			return strings.ToValidUTF8(row[i].S, "\ufffd")
		default:
			return ""
		}
	})
}

func appendLine(out []byte, cells int, text func(int) string) []byte {
	for i := range cells {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendCell(out, text(i))
	}
	return append(out, '\n')
}

// appendCell also quotes semicolons and tabs, at which some spreadsheets would begin a new cell.
func appendCell(out []byte, text string) []byte {
	if isFormula(text) {
		text = "'" + text
	}
	if strings.ContainsAny(text, ",;\t\"\r\n") || text != strings.TrimSpace(text) || isTotalLabel(text) || text == copyNull {
		text = `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return append(out, text...)
}

var negativeNumber = regexp.MustCompile(`^-\d+(\.\d+)?([eE][-+]?\d+)?$`)

// isFormula reports whether a spreadsheet might run text. It looks past apostrophes, so that text
// which begins with its own gets one more, and unguard is exact.
func isFormula(text string) bool {
	text = strings.TrimLeftFunc(text, func(r rune) bool { return r == '\'' || r <= ' ' || unicode.IsSpace(r) })
	for _, first := range text {
		return strings.ContainsRune("=+-@＝＋－＠", first) && !negativeNumber.MatchString(text)
	}
	return false
}

// unguard removes the apostrophe that kept a cell from being run as a formula.
func unguard(text string) string {
	if rest, ok := strings.CutPrefix(text, "'"); ok && isFormula(rest) {
		return rest
	}
	return text
}
