package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mattn/go-sqlite3"

	"mergeq/database/backend"
	"mergeq/database/standardsql"
	"mergeq/table"
)

// tableName matches a name that is bare or in one of three kinds of quotes, each a group, perhaps after "main.".
var tableName = regexp.MustCompile(`^(?i:main\.|"main"\.)?` +
	"(?:([\\pL_][\\pL\\d_$]*)|\"((?:[^\"\\x00]|\"\")+)\"|`([^`\\x00]+)`|\\[([^]\\x00]+)])$")

// bareName removes the quotes from a table's name.
func (s *session) bareName(name string) (string, error) {
	match := tableName.FindStringSubmatch(name)
	if match == nil {
		return "", table.Unfit(`the target %.200q is not a table's name as SQL spells it, such as orders or "Order Lines"`, name)
	}
	bare := match[1] + strings.ReplaceAll(match[2], `""`, `"`) + match[3] + match[4]
	lower := strings.ToLower(bare)
	if strings.HasPrefix(lower, "sqlite_") || strings.HasPrefix(lower, s.engine.dialect.Prefix) {
		return "", table.Unfit("names like %q belong to mergeq or to the database, and cannot be a target", bare)
	}
	return bare, nil
}

func (s *session) QuotedName(_ context.Context, name string) (string, error) {
	bare, err := s.bareName(name)
	if err != nil {
		return "", err
	}
	return standardsql.Quote(bare), nil
}

func (s *session) Describe(ctx context.Context, name string) (*table.Shape, error) {
	bare, err := s.bareName(name)
	if err != nil {
		return nil, err
	}
	return s.describe(ctx, bare)
}

func (s *session) DescribeOwn(ctx context.Context, name string) (*table.Shape, error) {
	return s.describe(ctx, s.engine.dialect.Prefix+name)
}

// describe finds a table by its bare name, in any letter case.
func (s *session) describe(ctx context.Context, name string) (*table.Shape, error) {
	const query = "SELECT name, type, wr, strict FROM pragma_table_list(?) WHERE schema = 'main'"
	var storedName, kind string
	var withoutRowID, strict bool
	err := s.QueryRowContext(ctx, query, name).Scan(&storedName, &kind, &withoutRowID, &strict)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil, backend.ErrNoTable
	case err != nil:
		return nil, err
	case kind != "table":
		return nil, table.Unfit("%q is of the kind %q, not an ordinary table", storedName, kind)
	}

	shape := &table.Shape{QuotedName: standardsql.Quote(storedName), WithoutRowID: withoutRowID}
	shape.SchemaVersion, err = s.SchemaVersion(ctx, shape)
	if err != nil {
		return nil, err
	}
	shape.Fields, err = s.describeFields(ctx, storedName, strict)
	if err != nil {
		return nil, err
	}
	if err := s.describeKeys(ctx, storedName, shape); err != nil {
		return nil, err
	}
	if err := s.describePartialIndexes(ctx, storedName, shape); err != nil {
		return nil, err
	}
	if err := s.QueryRowContext(ctx, selfCascading, storedName).Scan(&shape.SelfCascading); err != nil {
		return nil, err
	}
	return shape, nil
}

func (s *session) describeFields(ctx context.Context, name string, strict bool) ([]table.Field, error) {
	const query = `SELECT name, type, "notnull", coalesce(dflt_value, ''), hidden > 1 FROM pragma_table_xinfo(?) ORDER BY cid`
	scanField := func(row backend.Scanner) (table.Field, error) {
		var f table.Field
		if err := row.Scan(&f.Name, &f.SQL, &f.NotNull, &f.Default, &f.Generated); err != nil {
			return table.Field{}, err
		}
		if strings.EqualFold(f.Default, "NULL") {
			f.Default = ""
		}
		readType(&f)
		f.NumericAffinity = storesTextAsNumber(&f, strict)
		return f, nil
	}
	return backend.Collect(ctx, s, scanField, query, name)
}

// storesTextAsNumber reports whether SQLite converts a text or UUID field's values that look like numbers.
func storesTextAsNumber(f *table.Field, strict bool) bool {
	if f.Type == table.UUID {
		return f.Significant != 0 // readType sets this for every type without text affinity.
	}
	// A column without a type converts nothing, and neither does ANY in a strict table.
	return f.Opaque && f.SQL != "" && !strict
}

// floatDigits is how many decimal digits survive where SQLite turns text into a float.
const floatDigits = 15

// columnTypes are the types of the columns that mergeq creates. TEXT is in
// the names of those whose text SQLite must not take for a number.
var columnTypes = map[table.Type]string{
	table.Text: "TEXT", table.Int: "INTEGER", table.Float: "REAL", table.Decimal: "DECIMAL_TEXT", table.Bool: "BOOLEAN",
	table.Timestamp: "TIMESTAMP", table.Date: "DATE", table.UUID: "UUID_TEXT", table.JSON: "JSON_TEXT", table.Bytes: "BLOB",
}

// typeSize finds the length, or the precision and scale, in a declared type.
var typeSize = regexp.MustCompile(`\(\s*(\d{1,9})\s*(?:,\s*(\d{1,3})\s*)?\)`)

// readType sets a field's type from the words in its declared one, as SQLite does.
func readType(f *table.Field) {
	declared := strings.ToUpper(f.SQL)
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(declared, word) })
	}
	var size, scale int
	if match := typeSize.FindStringSubmatch(declared); match != nil {
		// The pattern admits only numbers that fit, and a missing scale is 0.
		size, _ = strconv.Atoi(match[1])
		scale, _ = strconv.Atoi(match[2])
	}
	isText := has("CHAR", "CLOB", "TEXT") && !has("INT")
	if !isText {
		f.Significant = floatDigits
	}
	switch {
	case has("BOOL"):
		f.Type = table.Bool
	case has("TIMESTAMP", "DATETIME"):
		f.Type = table.Timestamp
	case has("DATE"):
		f.Type = table.Date
	case has("UUID"):
		f.Type = table.UUID
	case has("JSON"):
		f.Type = table.JSON
	case has("DECIMAL", "NUMERIC"):
		f.Type = table.Decimal
		f.Precision = size
		f.Scale = scale
	case isText:
		f.Type = table.Text
		f.Length = size
		f.Holds = []table.Type{table.Decimal, table.Timestamp, table.Date, table.UUID, table.JSON}
	case has("INT") && !has("POINT", "INTERVAL"):
		f.Type = table.Int
		f.Holds = []table.Type{table.Bool}
	case has("BLOB"):
		f.Type = table.Bytes
		f.Holds = []table.Type{table.UUID}
	case has("REAL", "FLOA", "DOUB"): //nolint:misspell // These are the words that SQLite looks for.
		f.Type = table.Float
	default:
		f.Type = table.Text
		f.Opaque = true
		if declared == "" || declared == "ANY" {
			f.Holds = []table.Type{
				table.Text, table.Int, table.Float, table.Bool, table.Timestamp, table.Date, table.UUID, table.Bytes,
			}
		}
	}
}

func (s *session) Define(ctx context.Context, statement string) error {
	_, err := s.ExecContext(ctx, statement)
	if e, ok := errors.AsType[sqlite3.Error](err); ok && e.Code == sqlite3.ErrError {
		return table.Unfit("%s", e.Error())
	}
	return err
}

// shapeFormat starts each schema version. Raise it when describe learns a new fact: the shapes
// that earlier releases stored then look stale, and their tables are described again.
const shapeFormat = "2:"

// SchemaVersion is the number that SQLite raises at each change of any table.
func (s *session) SchemaVersion(ctx context.Context, _ *table.Shape) (string, error) {
	version, err := backend.ScanValue[string](s.QueryRowContext(context.WithoutCancel(ctx), "PRAGMA schema_version"))
	if err != nil {
		return "", err
	}
	return shapeFormat + version, nil
}
