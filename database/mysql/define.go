package mysql

import (
	"errors"
	"fmt"
	"strings"

	gomysql "github.com/go-sql-driver/mysql"

	"mergeq/database/backend"
	"mergeq/table"
)

const (
	// typeComment starts the comment of each column that mergeq creates. The column's table.Type follows it.
	typeComment = "mergeq:"
	// hiddenKey numbers the rows of a table without a key. It has the name of the one that MySQL itself can generate.
	hiddenKey = "my_row_id"

	widestPrecision, widestScale = 65, 30
	// maxIndexBytes is the size of InnoDB's longest key.
	maxIndexBytes = 3072
)

// A columnType is the type of a column that mergeq creates, with the bytes that it takes in an index. Those are 0 if they vary.
type columnType struct {
	sql        string
	indexBytes int
}

// columnTypes has text for JSON, because MySQL's own type rounds long numbers and MariaDB's
// refuses deep nesting. The JSON functions of both read text. MariaDB's UUID type refuses some UUIDs.
var columnTypes = map[table.Type]columnType{
	table.Text: {sql: "LONGTEXT"}, table.JSON: {sql: "LONGTEXT"}, table.Bytes: {sql: "LONGBLOB"},
	table.Int: {"BIGINT", 8}, table.Float: {"DOUBLE", 8}, table.Decimal: {"DECIMAL(65,30)", 30}, table.Bool: {"BOOLEAN", 1},
	table.Timestamp: {"DATETIME(6)", 8}, table.Date: {"DATE", 3}, table.UUID: {"CHAR(36) CHARACTER SET ascii", uuidCharacters},
}

// binaryCollation is a placeholder at the end of a CREATE TABLE. Define replaces it with the collation of the server's flavor.
const binaryCollation = "COLLATE=BINARY_NO_PAD"

func (d *dialect) CreateTable(quotedName string, columns []backend.NewColumn, key []string) string {
	var clauses []string
	keyBytes := variableKeyBytes(columns)
	for _, column := range columns {
		clauses = append(clauses, columnClause(column, keyBytes))
	}
	if len(key) == 0 {
		// Pages seek by this, and many servers demand a primary key for replication.
		clauses = append(clauses, quote(hiddenKey)+" BIGINT UNSIGNED NOT NULL AUTO_INCREMENT INVISIBLE")
		key = []string{hiddenKey}
	}
	clauses = append(clauses, "PRIMARY KEY ("+quoteAll("", key)+")")
	return "CREATE TABLE " + quotedName + " (" + strings.Join(clauses, ", ") + ") ENGINE=InnoDB ROW_FORMAT=DYNAMIC " + binaryCollation
}

func (d *dialect) AddColumn(quotedName string, column backend.NewColumn) string {
	return "ALTER TABLE " + quotedName + " ADD COLUMN " + columnClause(column, maxIndexBytes)
}

// variableKeyBytes shares the room in the key's index among its columns of text and bytes, and returns the part of each.
func variableKeyBytes(columns []backend.NewColumn) int {
	room, sharers := maxIndexBytes, 0
	for _, column := range columns {
		if !column.IsKey {
			continue
		}
		size := columnTypes[column.Type].indexBytes
		room -= size
		if size == 0 {
			sharers++
		}
	}
	return room / max(sharers, 1)
}

func columnClause(column backend.NewColumn, keyBytes int) string {
	typ := columnTypes[column.Type].sql
	if column.IsKey {
		switch column.Type {
		case table.Text, table.JSON:
			const bytesPerCharacter = 4
			typ = fmt.Sprintf("VARCHAR(%d)", keyBytes/bytesPerCharacter)
		case table.Bytes:
			typ = fmt.Sprintf("VARBINARY(%d)", keyBytes)
		default:
		}
		typ += " NOT NULL"
	}
	return quote(column.Name) + " " + typ + " COMMENT '" + typeComment + string(column.Type) + "'"
}

// quoteAll lists quoted names, each after a prefix such as "t.".
func quoteAll(prefix string, names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = prefix + quote(name)
	}
	return strings.Join(quoted, ", ")
}

// objectionToDDL returns the server's reason if it will not have such a table, or will not let the user make it.
func objectionToDDL(err error) (reason string, objects bool) {
	e, ok := errors.AsType[*gomysql.MySQLError](err)
	if !ok {
		return "", false
	}
	// The SQLSTATE class 42 is for syntax and access rules. The two numbers are objections that have another class.
	const erTooManyColumns = 1117
	return e.Message, string(e.SQLState[:2]) == "42" || e.Number == erTooManyColumns || e.Number == erInvalidCharacters
}
