package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"regexp"
	"slices"
	"strings"

	"mergeq/database/backend"
	"mergeq/database/standardsql"

	"github.com/mattn/go-sqlite3"

	"mergeq/table"
)

var tableName = regexp.MustCompile("^(?i:main\\.|\"main\"\\.)?(?:([\\pL_][\\pL\\d_$]*)|\"((?:[^\"\\x00]|\"\")+)\"|`([^`\\x00]+)`|\\[([^]\\x00]+)])$")

// bareName removes the quotes from a table's name.
func (s *session) bareName(name string) (string, error) {
	match := tableName.FindStringSubmatch(name)
	if match == nil {
		return "", table.Unfit(`the target %.200q is not a table's name as SQL spells it, such as orders or "Order Lines"`, name)
	}
	bare := match[1] + strings.ReplaceAll(match[2], `""`, `"`) + match[3] + match[4]
	if lower := strings.ToLower(bare); strings.HasPrefix(lower, "sqlite_") || strings.HasPrefix(lower, s.engine.dialect.Prefix) {
		return "", table.Unfit("names like %q belong to mergeq or to the database, and cannot be a target", bare)
	}
	return bare, nil
}

func (s *session) QuotedName(_ context.Context, name string) (string, error) {
	bare, err := s.bareName(name)
	return standardsql.Quote(bare), err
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

func (s *session) describe(ctx context.Context, name string) (*table.Shape, error) {
	var kind string
	var withoutRowID, strict bool
	switch err := s.QueryRowContext(ctx, "SELECT name, type, wr, strict FROM pragma_table_list(?) WHERE schema = 'main'", name).Scan(&name, &kind, &withoutRowID, &strict); {
	case errors.Is(err, sql.ErrNoRows):
		return nil, backend.ErrNoTable
	case err != nil:
		return nil, err
	case kind != "table":
		return nil, table.Unfit("%q is of the kind %q, not an ordinary table", name, kind)
	}
	shape := &table.Shape{QuotedName: standardsql.Quote(name), WithoutRowID: withoutRowID}
	var err error
	if shape.SchemaVersion, err = s.SchemaVersion(ctx, shape); err != nil {
		return nil, err
	}
	const fields = `SELECT name, type, "notnull", coalesce(dflt_value, ''), hidden > 1 FROM pragma_table_xinfo(?) ORDER BY cid`
	if shape.Fields, err = backend.Collect(ctx, s, scanField, fields, name); err != nil {
		return nil, err
	}
	for i := range shape.Fields {
		// A column without a type converts nothing, and neither does ANY in a strict table.
		f := &shape.Fields[i]
		f.NumericAffinity = f.Opaque && f.SQL != "" && !strict
		if f.Type == table.UUID {
			f.NumericAffinity = f.Significant != 0
		}
	}
	if err := s.describeKeys(ctx, name, shape); err != nil {
		return nil, err
	}
	if err := s.describePartialIndexes(ctx, name, shape); err != nil {
		return nil, err
	}
	return shape, s.QueryRowContext(ctx, selfCascading, name).Scan(&shape.SelfCascading)
}

type indexPart struct{ index, column, collation string }

func (s *session) describeKeys(ctx context.Context, name string, shape *table.Shape) (err error) {
	shape.PrimaryKey, err = backend.Collect(ctx, s, backend.ScanValue[string], "SELECT name FROM pragma_table_info(?) WHERE pk > 0 ORDER BY pk", name)
	if err != nil {
		return err
	}
	scan := func(row backend.Scanner) (p indexPart, err error) {
		err = row.Scan(&p.index, &p.column, &p.collation)
		return p, err
	}
	parts, err := backend.Collect(ctx, s, scan, `SELECT i.name, c.name, upper(c.coll) FROM pragma_index_list(?) i, pragma_index_xinfo(i.name) c
		WHERE i."unique" AND NOT i.partial AND c.key AND NOT EXISTS (SELECT 1 FROM pragma_index_info(i.name) WHERE cid < 0)
		ORDER BY i.name, c.seqno`, name)
	for i, part := range parts {
		if i == 0 || part.index != parts[i-1].index {
			shape.Unique = append(shape.Unique, nil)
		}
		last := &shape.Unique[len(shape.Unique)-1]
		*last = append(*last, part.column)
		collate(shape.Field(part.column), part.collation)
	}
	// A primary key without an index is the row's own number.
	if len(shape.PrimaryKey) == 1 && !slices.ContainsFunc(shape.Unique, func(u []string) bool { return slices.Equal(u, shape.PrimaryKey) }) {
		shape.Unique = append(shape.Unique, shape.PrimaryKey)
		shape.Field(shape.PrimaryKey[0]).Identity = true
	}
	return err
}

func (s *session) Define(ctx context.Context, statement string) error {
	_, err := s.ExecContext(ctx, statement)
	if e, ok := errors.AsType[sqlite3.Error](err); ok && e.Code == sqlite3.ErrError {
		return table.Unfit("%s", e.Error())
	}
	return err
}

// shapeFormat starts each stamp, so that a stored shape that lacks some of today's facts is read again.
const shapeFormat = "2:"

// SchemaVersion is the number that SQLite raises at each change of any table.
func (s *session) SchemaVersion(ctx context.Context, _ *table.Shape) (stamp string, err error) {
	err = s.QueryRowContext(context.WithoutCancel(ctx), "PRAGMA schema_version").Scan(&stamp)
	return shapeFormat + stamp, err
}
