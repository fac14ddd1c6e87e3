package postgres

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/text/encoding/charmap"

	"mergeq/table"
)

// An encoding is the database's, by PostgreSQL's name. The connection is always in UTF-8, and
// the database refuses a statement with a character that it cannot convert. That makes a reject
// of a write, but must not happen to mergeq's own text, such as the reason for that reject.
type encoding string

var charmaps = map[encoding]*charmap.Charmap{
	"LATIN1": charmap.ISO8859_1, "LATIN2": charmap.ISO8859_2, "LATIN3": charmap.ISO8859_3, "LATIN4": charmap.ISO8859_4,
	"LATIN5": charmap.ISO8859_9, "LATIN6": charmap.ISO8859_10, "LATIN7": charmap.ISO8859_13, "LATIN8": charmap.ISO8859_14,
	"LATIN9": charmap.ISO8859_15, "LATIN10": charmap.ISO8859_16, "ISO_8859_5": charmap.ISO8859_5, "ISO_8859_6": charmap.ISO8859_6,
	"ISO_8859_7": charmap.ISO8859_7, "ISO_8859_8": charmap.ISO8859_8, "KOI8R": charmap.KOI8R, "WIN866": charmap.CodePage866,
	"WIN874": charmap.Windows874, "WIN1250": charmap.Windows1250, "WIN1251": charmap.Windows1251, "WIN1252": charmap.Windows1252,
	"WIN1253": charmap.Windows1253, "WIN1254": charmap.Windows1254, "WIN1256": charmap.Windows1256, "WIN1257": charmap.Windows1257,
	"WIN1258": charmap.Windows1258,
}

func (s *session) encoding() encoding {
	var name string
	_ = s.withProtocol(func(conn *pgconn.PgConn) error { // If the connection is lost, the next statement says so.
		name = conn.ParameterStatus("server_encoding")
		return nil
	})
	return encoding(name)
}

// holdsAll reports whether the database takes any text. SQL_ASCII stores the bytes that it is given.
func (e encoding) holdsAll() bool { return e == "UTF8" || e == "SQL_ASCII" }

// mayLack reports whether the database may be unable to hold a character.
// It is exact for the encodings in charmaps. Of the others it trusts only ASCII.
func (e encoding) mayLack(r rune) bool {
	if r < utf8.RuneSelf || e.holdsAll() {
		return false
	}
	characters := charmaps[e]
	if characters == nil || r == utf8.RuneError {
		return true
	}
	_, ok := characters.EncodeRune(r)
	return !ok
}

// lacksKey reports whether a row's key is sure to have a character that the database cannot hold.
func (e encoding) lacksKey(t *table.Table, row table.Row) bool {
	if charmaps[e] == nil {
		return false
	}
	return slices.ContainsFunc(t.KeyColumns, func(index int) bool {
		return t.Open[index].Type == table.Text && strings.ContainsFunc(row[index].S, e.mayLack)
	})
}

// escape writes the characters that the database may lack as JSON's escapes, so JSON keeps its meaning.
func (e encoding) escape(text string) string {
	if e.holdsAll() {
		return text
	}
	var escaped []byte
	for _, r := range text {
		if !e.mayLack(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return string(escaped)
}

// escapeRows escapes the text columns of rows, in place.
func (e encoding) escapeRows(t *table.Table, rows []table.Row) {
	for _, row := range rows {
		for i := range row {
			if t.Open[i].Type == table.Text {
				row[i].S = e.escape(row[i].S)
			}
		}
	}
}

// ExecContext escapes its text arguments, which are all names or JSON for mergeq's own tables.
func (s *session) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return s.Conn.ExecContext(ctx, query, s.encoding().escapeArgs(args)...)
}

// escapeArgs returns a statement's arguments with each text escaped.
func (e encoding) escapeArgs(args []any) []any {
	args = slices.Clone(args)
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			args[i] = e.escape(text)
		}
	}
	return args
}
