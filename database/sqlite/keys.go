package sqlite

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"mergeq/database/backend"
	"mergeq/database/standardsql"
	"mergeq/table"
)

// A uniqueIndex is one on plain columns, and not on expressions.
type uniqueIndex struct {
	name  string
	parts []indexPart
}

// An indexPart is one column of an index.
type indexPart struct{ index, column, collation string }

// selectIndexParts reads the unique indexes of the table ?1: the partial ones if ?2 is set, or else the others.
const selectIndexParts = `
	SELECT i.name, c.name, upper(c.coll) FROM pragma_index_list(?1) i, pragma_index_xinfo(i.name) c
	WHERE i."unique" AND i.partial = ?2 AND c.key AND NOT EXISTS (SELECT 1 FROM pragma_index_info(i.name) WHERE cid < 0)
	ORDER BY i.name, c.seqno`

func (s *session) uniqueIndexes(ctx context.Context, name string, partial bool) ([]uniqueIndex, error) {
	scanPart := func(row backend.Scanner) (indexPart, error) {
		var part indexPart
		err := row.Scan(&part.index, &part.column, &part.collation)
		return part, err
	}
	parts, err := backend.Collect(ctx, s, scanPart, selectIndexParts, name, partial)
	if err != nil {
		return nil, err
	}
	var indexes []uniqueIndex
	for i, part := range parts {
		if i == 0 || part.index != parts[i-1].index {
			indexes = append(indexes, uniqueIndex{name: part.index})
		}
		last := &indexes[len(indexes)-1]
		last.parts = append(last.parts, part)
	}
	return indexes, nil
}

// applyTo gives the shape's fields the index's collations, and returns the index's columns.
func (index uniqueIndex) applyTo(shape *table.Shape) []string {
	var columns []string
	for _, part := range index.parts {
		columns = append(columns, part.column)
		collate(shape.Field(part.column), part.collation)
	}
	return columns
}

// describeKeys adds the primary key and the full unique indexes to a shape that has its fields.
func (s *session) describeKeys(ctx context.Context, name string, shape *table.Shape) error {
	const query = "SELECT name FROM pragma_table_info(?) WHERE pk > 0 ORDER BY pk"
	primaryKey, err := backend.Collect(ctx, s, backend.ScanValue[string], query, name)
	if err != nil {
		return err
	}
	indexes, err := s.uniqueIndexes(ctx, name, false)
	if err != nil {
		return err
	}
	shape.PrimaryKey = primaryKey
	for _, index := range indexes {
		shape.Unique = append(shape.Unique, index.applyTo(shape))
	}
	// A primary key without an index is the row's own number.
	isIndexed := slices.ContainsFunc(shape.Unique, func(columns []string) bool { return slices.Equal(columns, primaryKey) })
	if len(primaryKey) == 1 && !isIndexed {
		shape.Unique = append(shape.Unique, primaryKey)
		shape.Field(primaryKey[0]).Identity = true
	}
	return nil
}

// describePartialIndexes adds the partial unique indexes to a shape that has its other keys.
func (s *session) describePartialIndexes(ctx context.Context, name string, shape *table.Shape) error {
	indexes, err := s.uniqueIndexes(ctx, name, true)
	if err != nil {
		return err
	}
	for _, index := range indexes {
		if index.conflictsWith(shape) {
			continue
		}
		const query = "SELECT sql FROM sqlite_schema WHERE type = 'index' AND name = ?"
		statement, err := backend.ScanValue[string](s.QueryRowContext(ctx, query, index.name))
		if err != nil {
			return err
		}
		partial := readCondition(shape, statement)
		partial.Columns = index.applyTo(shape)
		shape.Partial = append(shape.Partial, partial)
	}
	return nil
}

// conflictsWith reports whether the index compares a column otherwise than one of the shape's keys does.
// Such an index has to be left out, because a field has one collation.
func (index uniqueIndex) conflictsWith(shape *table.Shape) bool {
	return slices.ContainsFunc(index.parts, func(part indexPart) bool {
		field := shape.Field(part.column)
		var wanted table.Field
		collate(&wanted, part.collation)
		differs := wanted.Folding != field.Folding || wanted.Padded != field.Padded
		return differs && inAnyKey(shape, part.column)
	})
}

func inAnyKey(shape *table.Shape, column string) bool {
	return slices.ContainsFunc(shape.Unique, func(columns []string) bool { return slices.Contains(columns, column) }) ||
		slices.ContainsFunc(shape.Partial, func(index table.PartialIndex) bool { return slices.Contains(index.Columns, column) })
}

// collate makes a field compare as a collation does.
func collate(f *table.Field, collation string) {
	switch collation {
	case "BINARY":
	case "NOCASE":
		f.Folding = table.FoldASCII
	case "RTRIM":
		f.Padded = true
	default:
		f.Folding = table.FoldUnknown
	}
}

// keyColumn is a key column of the table "t", compared as its unique index does.
func keyColumn(f *table.Field) string {
	return "t." + standardsql.Quote(f.Name) + " COLLATE " + keyCollation(f)
}

// keyCollation returns the collation that a column has in the key's index.
func keyCollation(f *table.Field) string {
	switch {
	case f.Folding == table.FoldASCII:
		return "NOCASE"
	case f.Padded:
		return "RTRIM"
	default:
		return "BINARY"
	}
}

const (
	sqlComment = `--[^\n]*|/\*.*?(?:\*/|$)`
	sqlString  = `[xX]?'(?:[^']|'')*'`
	sqlName    = `(?:"(?:[^"]|"")*"|` + "`(?:[^`]|``)*`" + `|\[[^]]*]|[A-Za-z_[:^ascii:]][\w$[:^ascii:]]*)`
)

// sqlToken matches a comment, a string, a name with its qualifiers, a number or one character.
// Its group is the last part of a name.
var sqlToken = regexp.MustCompile(`(?s)` + sqlComment + `|` + sqlString +
	`|(?:` + sqlName + `\s*\.\s*)*(` + sqlName + `)|\d[\w.]*|.`)

// readCondition takes the condition from a CREATE INDEX statement, which is the only place where
// SQLite shows it. Columns lose their table's name, since statements call the table "t".
func readCondition(shape *table.Shape, statement string) table.PartialIndex {
	tokens := sqlToken.FindAllStringSubmatch(statement, -1)
	where := slices.IndexFunc(tokens, func(token []string) bool { return strings.EqualFold(token[0], "WHERE") })
	var index table.PartialIndex
	var condition strings.Builder
	for _, token := range tokens[where+1:] {
		text := token[0]
		name := token[1]
		switch {
		case strings.HasPrefix(text, "--"), strings.HasPrefix(text, "/*"):
			text = " "
		case name != "":
			text = name
			bare := unquoteName(name)
			i := slices.IndexFunc(shape.Fields, func(f table.Field) bool { return strings.EqualFold(f.Name, bare) })
			if i >= 0 {
				index.Reads = append(index.Reads, shape.Fields[i].Name)
			}
			if i >= 0 && strings.HasPrefix(strings.ToLower(bare), "column") {
				text = "t." + name // A VALUES list has such names too.
			}
		}
		condition.WriteString(text)
	}
	index.Condition = strings.TrimSpace(condition.String())
	return index
}

func unquoteName(name string) string {
	switch quote := name[:1]; quote {
	case `"`, "`":
		return strings.ReplaceAll(name[1:len(name)-1], quote+quote, quote)
	case "[":
		return name[1 : len(name)-1]
	default:
		return name
	}
}
