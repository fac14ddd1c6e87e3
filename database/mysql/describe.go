package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"mergeq/database/backend"
	"mergeq/table"
)

// Describe implements backend.Schema. It takes no metadata lock, which would keep Define from altering the table.
func (s *session) Describe(ctx context.Context, target string) (*table.Shape, error) {
	name, err := s.resolve(ctx, target)
	if err != nil {
		return nil, err
	}
	shape, err := s.describe(ctx, name)
	if isDenied(err) {
		return nil, table.Unfit("the database user has no rights on %s, if it exists: GRANT SELECT, INSERT, UPDATE, DELETE on it", name)
	}
	if err != nil {
		return nil, err
	}
	return s.withoutDrafts(ctx, shape)
}

// DescribeOwn implements backend.Schema.
func (s *session) DescribeOwn(ctx context.Context, name string) (*table.Shape, error) {
	return s.describe(ctx, tableName{database: s.engine.database, table: s.engine.dialect.ownName(name)})
}

func (s *session) describe(ctx context.Context, name tableName) (*table.Shape, error) {
	if err := s.checkStorage(ctx, name); err != nil {
		return nil, err
	}
	// The version is read before the rest, so that a change in between shows as a stale version.
	definition, err := s.showCreateTable(ctx, name.String())
	if err != nil {
		return nil, err
	}
	shape := &table.Shape{QuotedName: name.String(), SchemaVersion: versionOf(definition)}
	if err := s.completeShape(ctx, name, definition, shape); err != nil {
		return nil, fmt.Errorf("database: describe %s: %w", name, classify(err))
	}
	return shape, nil
}

// completeShape adds a table's fields, keys and cascades to its shape. definition is from showCreateTable.
func (s *session) completeShape(ctx context.Context, name tableName, definition string, shape *table.Shape) (err error) {
	shape.Fields, err = s.describeFields(ctx, name, definition)
	if err != nil {
		return err
	}
	if err := s.describeKeys(ctx, name, shape); err != nil {
		return err
	}
	shape.SelfCascading, err = s.cascadesToItself(ctx, name)
	return err
}

// checkStorage refuses all but InnoDB tables. It passes a table that it cannot see, for the next statement to say why.
func (s *session) checkStorage(ctx context.Context, name tableName) error {
	const query = "SELECT table_type, coalesce(engine, '') FROM information_schema.tables WHERE table_schema = ? AND table_name = ?"
	var kind, engine string
	err := s.QueryRowContext(ctx, query, name.database, name.table).Scan(&kind, &engine)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil
	case err != nil:
		return fmt.Errorf("database: describe %s: %w", name, classify(err))
	case kind != "BASE TABLE" && kind != "SYSTEM VERSIONED":
		return table.Unfit("%s is a %s, whose rows cannot be locked: make a table the target", name, strings.ToLower(kind))
	case engine != "InnoDB":
		return table.Unfit("%[1]s has the storage engine %[2]s, so its rows cannot commit in one transaction with the checkpoint: "+
			"run ALTER TABLE %[1]s ENGINE=InnoDB", name, engine)
	}
	return nil
}

// SchemaVersion implements backend.Schema. It is a hash of the table's definition.
func (s *session) SchemaVersion(ctx context.Context, shape *table.Shape) (string, error) {
	// Naming the table takes its metadata lock, which keeps ALTER TABLE out until the transaction ends.
	if _, err := s.ExecContext(ctx, "SELECT 1 FROM "+shape.QuotedName+" LIMIT 0"); err != nil {
		return "", lookupError(err)
	}
	definition, err := s.showCreateTable(ctx, shape.QuotedName)
	if err != nil {
		return "", err
	}
	return versionOf(definition), nil
}

// showCreateTable returns the statement that would create a table, which is far cheaper to get than
// its rows of information_schema. It returns "" for a view that has taken the table's name.
func (s *session) showCreateTable(ctx context.Context, quotedName string) (string, error) {
	rows, err := s.selectByName(ctx, "SHOW CREATE TABLE "+quotedName)
	if err != nil {
		return "", lookupError(err)
	}
	return rows[0]["Create Table"], nil
}

// selectByName runs a query whose columns vary between servers. It returns each row by column name, with "" for null.
func (s *session) selectByName(ctx context.Context, query string, args ...any) ([]map[string]string, error) {
	rows, err := s.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	values := make([]sql.NullString, len(names))
	targets := make([]any, len(names))
	for i := range values {
		targets[i] = &values[i]
	}
	var result []map[string]string
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		row := make(map[string]string, len(names))
		for i, name := range names {
			row[name] = values[i].String
		}
		result = append(result, row)
	}
	return result, rows.Err()
}

// shapeFormat starts each schema version. Raise it when describe learns a new fact: the shapes
// that earlier releases stored then look stale, and their tables are described again.
const shapeFormat = "1:"

// autoIncrementOption matches the one part of a table's definition that inserts change. Its group is the text before that.
var autoIncrementOption = regexp.MustCompile(`^(\n\).*?) AUTO_INCREMENT=\d+`)

// versionOf hashes a table's definition, without the next AUTO_INCREMENT number among the options after its columns.
func versionOf(definition string) string {
	options := max(strings.Index(definition, "\n)"), 0)
	stable := definition[:options] + autoIncrementOption.ReplaceAllString(definition[options:], "$1")
	return shapeFormat + strconv.FormatUint(xxh3.HashString(stable), 16)
}

// lookupError is classify for a statement that names a table which may be missing.
func lookupError(err error) error {
	const erUnknownDatabase = 1049
	if number := errorNumber(err); number == erUnknownDatabase || number == erUnknownTable {
		return backend.ErrNoTable
	}
	return classify(err)
}

// A uniqueIndex is a table's primary key, or another of its unique indexes.
type uniqueIndex struct {
	name    string
	columns []string
	// findsRows is false if the index has a prefix, an expression or a hash in place of whole
	// columns, or if the optimizer is told to ignore it. A look-up by such a key would lock other rows.
	findsRows bool
}

const primaryIndex = "PRIMARY"

// uniqueIndexes lists the primary key first.
func (s *session) uniqueIndexes(ctx context.Context, name tableName) ([]uniqueIndex, error) {
	// SHOW INDEX would keep a metadata lock.
	const query = `SELECT * FROM information_schema.statistics WHERE table_schema = ? AND table_name = ? AND non_unique = 0
		ORDER BY index_name <> 'PRIMARY', CAST(index_name AS BINARY), seq_in_index`
	parts, err := s.selectByName(ctx, query, name.database, name.table)
	if err != nil {
		return nil, err
	}
	var indexes []uniqueIndex
	for _, part := range parts {
		if part["SEQ_IN_INDEX"] == "1" {
			usable := part["INDEX_TYPE"] == "BTREE" && part["IS_VISIBLE"] != "NO" && part["IGNORED"] != "YES"
			indexes = append(indexes, uniqueIndex{name: part["INDEX_NAME"], findsRows: usable})
		}
		index := &indexes[len(indexes)-1]
		index.columns = append(index.columns, part["COLUMN_NAME"])
		if part["COLUMN_NAME"] == "" || part["SUB_PART"] != "" {
			index.findsRows = false
		}
	}
	return indexes, nil
}

// describeKeys sets a shape's keys and its RowNumber. The shape must have its fields.
func (s *session) describeKeys(ctx context.Context, name tableName, shape *table.Shape) error {
	indexes, err := s.uniqueIndexes(ctx, name)
	if err != nil {
		return err
	}
	for _, index := range indexes {
		// describeFields leaves the hidden key out, so a field of that name is an ordinary column.
		isOnHiddenKey := slices.Equal(index.columns, []string{hiddenKey}) && shape.Field(hiddenKey) == nil
		if index.name == primaryIndex && isOnHiddenKey {
			shape.RowNumber = hiddenKey
			continue
		}
		// A primary key that cannot find rows, such as one on a column's prefix, is still reported. Binding then
		// refuses it. Otherwise it would take the table to have no key, and only ever append rows.
		if index.name == primaryIndex {
			shape.PrimaryKey = index.columns
		}
		if index.findsRows {
			shape.Unique = append(shape.Unique, index.columns)
			shape.UniqueNames = append(shape.UniqueNames, index.name)
		}
	}
	if len(shape.PrimaryKey) == 1 {
		if f := shape.Field(shape.PrimaryKey[0]); f != nil && f.Type == table.Int && !isBit(f) {
			shape.RowNumber = f.Name
		}
	}
	return nil
}
