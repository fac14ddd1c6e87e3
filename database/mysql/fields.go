package mysql

import (
	"context"
	"database/sql"
	"encoding/hex"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"mergeq/database/backend"
	"mergeq/table"
)

const selectColumns = `
	SELECT column_name, data_type, column_type, is_nullable = 'NO', column_default, lower(extra), column_comment,
		coalesce(character_maximum_length, 0), coalesce(character_octet_length, 0), coalesce(numeric_precision, 0),
		numeric_scale, coalesce(datetime_precision, 0), coalesce(character_set_name, ''), coalesce(collation_name, '')
	FROM information_schema.columns WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position`

// A columnInfo is a row of selectColumns.
type columnInfo struct {
	// dataType is a bare name such as "int", and columnType is as in a definition, such as "int(11) unsigned".
	name, dataType, columnType string
	notNull                    bool
	defaultText                sql.NullString
	extra, comment             string
	characters, bytes          int64
	precision                  int
	scale                      sql.Null[int]
	// fraction is the digits that a time has after its seconds.
	fraction           int
	charset, collation string
}

func scanColumn(row backend.Scanner) (columnInfo, error) {
	var c columnInfo
	err := row.Scan(&c.name, &c.dataType, &c.columnType, &c.notNull, &c.defaultText, &c.extra, &c.comment,
		&c.characters, &c.bytes, &c.precision, &c.scale, &c.fraction, &c.charset, &c.collation)
	return c, err
}

// describeFields reads a table's columns. definition is the table's, from showCreateTable.
func (s *session) describeFields(ctx context.Context, name tableName, definition string) ([]table.Field, error) {
	columns, err := backend.Collect(ctx, s, scanColumn, selectColumns, name.database, name.table)
	if err != nil {
		return nil, err
	}
	var fields []table.Field
	for _, c := range columns {
		if c.name == hiddenKey && strings.Contains(c.extra, "invisible") && strings.Contains(c.extra, "auto_increment") {
			continue
		}
		f := c.field(s.flavor)
		if c.collation != "" {
			if err := s.describeText(ctx, &f, name, &c); err != nil {
				return nil, err
			}
			s.recognizeJSON(&f, definition)
		}
		if f.FloatNumbers {
			if err := s.describeJSONNumbers(ctx, &f); err != nil {
				return nil, err
			}
		}
		applyTypeComment(&f, c.comment)
		fields = append(fields, f)
	}
	return fields, nil
}

// field returns all of a column's field that needs no further query.
func (c *columnInfo) field(server *flavor) table.Field {
	f := table.Field{
		Name:      c.name,
		SQL:       c.dataType,
		NotNull:   c.notNull,
		Identity:  strings.Contains(c.extra, "auto_increment"),
		Generated: strings.Contains(c.extra, " generated"),
	}
	switch c.dataType {
	case "tinyint", "smallint", "mediumint", "int", "bigint", "bit", "decimal", "float", "double":
		c.applyNumber(&f)
	case "datetime", "timestamp":
		c.applyTime(&f)
	case "date":
		f.Type = table.Date
	case "char", "varchar", "tinytext", "text", "mediumtext", "longtext":
		c.applyText(&f)
	case "enum":
		c.applyEnum(&f)
	case "json":
		f.Type = table.JSON
		f.FloatNumbers = true
	case "uuid":
		f.Type = table.UUID
	case "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob":
		c.applyBytes(&f)
	default:
		c.applyOther(&f)
	}
	f.Default = c.defaultOf(&f, server)
	return f
}

var integerBits = map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32}

func (c *columnInfo) applyNumber(f *table.Field) {
	if strings.Contains(c.columnType, "unsigned") {
		f.Unsigned = true
		f.SQL += " unsigned"
	}
	switch c.dataType {
	case "decimal":
		f.Type = table.Decimal
		if c.precision == widestPrecision && c.scale.V == widestScale {
			// This type stands for any number, so thirty places are not what its values are meant to show.
			f.MaxWhole = widestPrecision - widestScale
			f.MaxFraction = widestScale
			return
		}
	case "float":
		f.Type = table.Float
		f.Bits = 32
	case "double":
		f.Type = table.Float
	default:
		c.applyInteger(f)
		return
	}
	if c.scale.Valid {
		f.Precision = c.precision
		f.Scale = c.scale.V
	}
}

func (c *columnInfo) applyInteger(f *table.Field) {
	f.Type = table.Int
	f.Bits = integerBits[c.dataType]
	if isBit(f) {
		f.Unsigned = true
		f.Bits = c.precision % 64 // Bits is 0 for the full 64.
	}
	switch {
	case strings.HasPrefix(c.columnType, "tinyint(1)") || c.columnType == "bit(1)":
		f.Type = table.Bool
		f.Holds = []table.Type{table.Int}
	case c.dataType == "tinyint":
		f.Holds = []table.Type{table.Bool}
	}
}

func isBit(f *table.Field) bool { return f.SQL == "bit" }

// isZoned reports whether the server converts a field's values between UTC and the session's time zone.
func isZoned(f *table.Field) bool { return f.SQL == "timestamp" }

func (c *columnInfo) applyTime(f *table.Field) {
	f.Type = table.Timestamp
	const microDigits = 6
	if c.fraction < microDigits {
		f.Tick = int64(math.Pow10(microDigits - c.fraction))
	}
	if isZoned(f) {
		f.Earliest = time.Unix(1, 0).UnixMicro()
		f.Latest = time.Unix(math.MaxInt32+1, 0).UnixMicro() - max(f.Tick, 1)
	}
}

const (
	uuidBytes      = 16
	uuidCharacters = 36
)

func (c *columnInfo) applyText(f *table.Field) {
	f.Type = table.Text
	f.Padded = c.dataType == "char"
	f.Holds = []table.Type{table.JSON}
	if c.characters >= uuidCharacters {
		f.Holds = append(f.Holds, table.UUID)
	}
	switch {
	case c.dataType == "longtext":
		// It holds more than a request can.
	case strings.HasSuffix(c.dataType, "text") && strings.HasPrefix(c.charset, "utf8"):
		f.MaxBytes = int(c.bytes)
	default:
		// The text types count bytes. In the rare character sets where that is another number, the server refuses the rest.
		f.Length = int(c.characters)
	}
}

var (
	enumLabel     = regexp.MustCompile(`'((?:[^'\\]|''|\\.)*)'`)
	unescapeLabel = strings.NewReplacer(`''`, `'`, `\\`, `\`, `\n`, "\n", `\r`, "\r", `\0`, "\x00")
)

func (c *columnInfo) applyEnum(f *table.Field) {
	f.Type = table.Text
	if c.mayHideCharacters(c.columnType) {
		f.Opaque = true
		return
	}
	for _, match := range enumLabel.FindAllStringSubmatch(c.columnType, -1) {
		f.Labels = append(f.Labels, unescapeLabel.Replace(match[1]))
	}
}

// mayHideCharacters reports whether a text from information_schema may differ from
// the column's own. The schema is in utf8mb3, and shows a question mark for an emoji.
func (c *columnInfo) mayHideCharacters(text string) bool {
	return strings.Contains(text, "?") && c.charset != "utf8mb3"
}

func (c *columnInfo) applyBytes(f *table.Field) {
	f.Type = table.Bytes
	f.FixedSize = c.dataType == "binary" // The server would pad a shorter value with zeros.
	if c.dataType != "longblob" {
		f.MaxBytes = int(c.bytes)
	}
	if c.bytes == uuidBytes {
		f.Holds = []table.Type{table.UUID}
	}
}

// binaryTypes have no text that the server reads back, so their values pass as the bytes that it stores.
var binaryTypes = []string{
	"geometry", "point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon",
	"geometrycollection", "geomcollection", "vector",
}

func (c *columnInfo) applyOther(f *table.Field) {
	if slices.Contains(binaryTypes, c.dataType) {
		f.Type = table.Bytes
		return
	}
	f.Type = table.Text
	f.Opaque = true
}

// defaultOf returns a column's default as SQL. One that information_schema
// may show inexactly is in parentheses, so that it is not taken for a constant.
func (c *columnInfo) defaultOf(f *table.Field, server *flavor) string {
	text := c.defaultText.String
	hasNone := !c.defaultText.Valid || (server.mariaDB && text == "NULL")
	switch {
	case hasNone && f.NotNull && c.dataType == "enum":
		return c.constant(enumLabel.FindString(c.columnType)) // Even a strict mode takes the first label.
	case hasNone:
		return ""
	case isBit(f) && strings.HasPrefix(text, "b'"):
		n, _ := strconv.ParseUint(strings.Trim(text, "b'"), 2, 64) // The server wrote at most 64 binary digits.
		return strconv.FormatUint(n, 10)
	case strings.Contains(c.extra, "default_generated"):
		return "(" + text + ")"
	case f.Type == table.Float && f.Bits == 32 && f.Precision == 0 && text != "0":
		return "(" + text + ")" // Only six digits are shown.
	case server.mariaDB:
		return c.constant(text) // MariaDB shows SQL, and MySQL the bare value.
	default:
		return c.constant(string(appendQuoted(nil, text)))
	}
}

func (c *columnInfo) constant(literal string) string {
	if c.mayHideCharacters(literal) {
		return "(" + literal + ")"
	}
	return literal
}

// maxUTF8MB3 is the last character of the Basic Multilingual Plane.
const maxUTF8MB3 = 0xffff

// describeText sets how a field compares its texts, and which characters they can have.
func (s *session) describeText(ctx context.Context, f *table.Field, name tableName, c *columnInfo) error {
	if err := s.describeCollation(ctx, f, name.String(), c.columnType, c.collation); err != nil {
		return err
	}
	switch c.charset {
	case "utf8mb4", "utf16", "utf16le", "utf32", "gb18030":
		return nil
	case "utf8mb3", "ucs2":
		f.MaxRune = maxUTF8MB3
		return nil
	case "ascii":
		f.MaxRune = unicode.MaxASCII
		return nil
	default:
		return s.describeCodePage(ctx, f, c.charset)
	}
}

// describeCodePage asks the server for the characters of a character set that is not Unicode.
func (s *session) describeCodePage(ctx context.Context, f *table.Field, charset string) error {
	const widthQuery = "SELECT maxlen FROM information_schema.character_sets WHERE character_set_name = ?"
	width, err := backend.ScanValue[int](s.QueryRowContext(ctx, widthQuery, charset))
	if err != nil {
		return err
	}
	if width > 1 {
		// The server refuses to store a character that it lacks. But it would look a key up with a question mark in its place.
		f.Folding = table.FoldUnknown
		return nil
	}
	var upperHalf []byte
	for code := unicode.MaxASCII + 1; code <= math.MaxUint8; code++ {
		upperHalf = append(upperHalf, byte(code))
	}
	f.MaxRune = unicode.MaxASCII
	query := "SELECT CONVERT(CONVERT(x'" + hex.EncodeToString(upperHalf) + "' USING " + charset + ") USING utf8mb4)"
	return s.QueryRowContext(ctx, query).Scan(&f.ExtraRunes)
}

// describeJSONNumbers finds out whether the server reads a JSON number as the nearest float. MySQL 8.4 can be off in the last digit.
func (s *session) describeJSONNumbers(ctx context.Context, f *table.Field) error {
	const hardNumber, safeDigits = "99.66001873022027", 15
	stored, err := backend.ScanValue[string](s.QueryRowContext(ctx, "SELECT CAST(? AS JSON)", hardNumber))
	if stored != hardNumber {
		f.Significant = safeDigits
	}
	return err
}

// mariaDBNesting is the deepest JSON that MariaDB holds valid.
const mariaDBNesting = 31

// recognizeJSON finds MariaDB's JSON type, which is only a text with a constraint.
func (s *session) recognizeJSON(f *table.Field, definition string) {
	if s.flavor.mariaDB && strings.Contains(definition, "CHECK (json_valid("+quote(f.Name)+"))") {
		f.Type = table.JSON
		f.Holds = []table.Type{table.Text}
		f.Nesting = mariaDBNesting
	}
}

// applyTypeComment gives a column that mergeq created the type that it was created for.
func applyTypeComment(f *table.Field, comment string) {
	name, found := strings.CutPrefix(comment, typeComment)
	if found && slices.Contains(f.Holds, table.Type(name)) {
		f.Type = table.Type(name)
		f.Holds = nil
	}
}
