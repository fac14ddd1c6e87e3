package sqlite

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"mergeq/database/backend"

	"mergeq/table"
)

const partialIndexParts = `
	SELECT i.name, c.name, upper(c.coll) FROM pragma_index_list(?) i, pragma_index_xinfo(i.name) c
	WHERE i."unique" AND i.partial AND c.key AND NOT EXISTS (SELECT 1 FROM pragma_index_info(i.name) WHERE cid < 0)
	ORDER BY i.name, c.seqno`

// describePartialIndexes adds the partial unique indexes to a shape that has its other keys.
func (s *session) describePartialIndexes(ctx context.Context, name string, shape *table.Shape) error {
	scan := func(row backend.Scanner) (p indexPart, err error) {
		err = row.Scan(&p.index, &p.column, &p.collation)
		return p, err
	}
	parts, err := backend.Collect(ctx, s, scan, partialIndexParts, name)
	if err != nil {
		return err
	}
	for len(parts) > 0 {
		end := 1
		for end < len(parts) && parts[end].index == parts[0].index {
			end++
		}
		var statement string
		err := s.QueryRowContext(ctx, "SELECT sql FROM sqlite_schema WHERE type = 'index' AND name = ?", parts[0].index).Scan(&statement)
		if err != nil {
			return err
		}
		addPartialIndex(shape, parts[:end], statement)
		parts = parts[end:]
	}
	return nil
}

// addPartialIndex leaves out an index that compares a column otherwise than an earlier key does,
// because a field has one collation.
func addPartialIndex(shape *table.Shape, parts []indexPart, statement string) {
	for _, part := range parts {
		field := shape.Field(part.column)
		var wanted table.Field
		collate(&wanted, part.collation)
		if inAnyKey(shape, part.column) && (wanted.Folding != field.Folding || wanted.Padded != field.Padded) {
			return
		}
	}
	index := readCondition(shape, statement)
	for _, part := range parts {
		index.Columns = append(index.Columns, part.column)
		collate(shape.Field(part.column), part.collation)
	}
	shape.Partial = append(shape.Partial, index)
}

func inAnyKey(shape *table.Shape, column string) bool {
	return slices.ContainsFunc(shape.Unique, func(columns []string) bool { return slices.Contains(columns, column) }) ||
		slices.ContainsFunc(shape.Partial, func(index table.PartialIndex) bool { return slices.Contains(index.Columns, column) })
}

const (
	sqlComment = `--[^\n]*|/\*.*?(?:\*/|$)`
	sqlString  = `[xX]?'(?:[^']|'')*'`
	sqlName    = `(?:"(?:[^"]|"")*"|` + "`(?:[^`]|``)*`" + `|\[[^]]*]|[A-Za-z_[:^ascii:]][\w$[:^ascii:]]*)`
)

// sqlToken matches a comment, a string, a name with its qualifiers, a number or one character.
// Its group is the last part of a name.
var sqlToken = regexp.MustCompile(`(?s)` + sqlComment + `|` + sqlString + `|(?:` + sqlName + `\s*\.\s*)*(` + sqlName + `)|\d[\w.]*|.`)

// readCondition takes the condition from a CREATE INDEX statement, which is the only place where
// SQLite shows it. Columns lose their table's name, since statements call the table "t".
func readCondition(shape *table.Shape, statement string) table.PartialIndex {
	tokens := sqlToken.FindAllStringSubmatch(statement, -1)
	where := slices.IndexFunc(tokens, func(token []string) bool { return strings.EqualFold(token[0], "WHERE") })
	var index table.PartialIndex
	var condition strings.Builder
	for _, token := range tokens[where+1:] {
		text, name := token[0], token[1]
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
