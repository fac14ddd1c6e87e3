package sheet

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"mergeq/table"
)

// AppendHeader appends the line that names a table's columns.
func AppendHeader(out []byte, t *table.Table) []byte {
	return appendLine(out, len(t.Declared()), func(i int) string { return t.Open[i].Name })
}

// AppendRow appends a row as a line that a Reader reads back. Null is an empty cell.
func AppendRow(out []byte, t *table.Table, row table.Row) []byte {
	return appendLine(out, len(t.Declared()), func(i int) string {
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

// appendLine appends a number of cells, and asks text for each by its index.
func appendLine(out []byte, cells int, text func(int) string) []byte {
	for i := range cells {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendCell(out, text(i))
	}
	return append(out, '\n')
}

func appendCell(out []byte, text string) []byte {
	if isFormula(text) {
		text = "'" + text // A spreadsheet shows such a cell as text, and does not run it.
	}
	if needsQuotes(text) {
		text = `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return append(out, text...)
}

func needsQuotes(text string) bool {
	// Some spreadsheets begin a new cell at a semicolon or a tab, even in a file with commas.
	if strings.ContainsAny(text, ",;\t\"\r\n") {
		return true
	}
	// Without quotes, a Reader would trim the first of these, and might take the others for a total or a null.
	return text != strings.TrimSpace(text) || isTotalLabel(text) || text == copyNull
}

// formulaStarts are the characters that begin a formula, and their full-width forms.
const formulaStarts = "=+-@＝＋－＠"

var negativeNumber = regexp.MustCompile(`^-\d+(\.\d+)?([eE][-+]?\d+)?$`)

// isFormula reports whether a spreadsheet might run text. It looks past apostrophes, so that text
// which begins with its own gets one more, and unescapeFormula restores it exactly.
func isFormula(text string) bool {
	text = strings.TrimLeftFunc(text, func(r rune) bool { return r == '\'' || r <= ' ' || unicode.IsSpace(r) })
	if text == "" {
		return false
	}
	first, _ := utf8.DecodeRuneInString(text)
	return strings.ContainsRune(formulaStarts, first) && !negativeNumber.MatchString(text)
}

// unescapeFormula removes the apostrophe that appendCell puts before a formula.
func unescapeFormula(text string) string {
	if rest, ok := strings.CutPrefix(text, "'"); ok && isFormula(rest) {
		return rest
	}
	return text
}
