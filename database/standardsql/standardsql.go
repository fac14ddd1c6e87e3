// Package standardsql is the SQL that several databases share, in two layers.
//
// [Portable] has the statements that every database accepts (portable.go, rejects.go). Each dialect embeds it.
//
// [Dialect] adds the rest for PostgreSQL and SQLite: users' tables in this file, and the upserts and deletes on
// mergeq's own tables in ledger.go and dedup.go. It assumes names in double quotes, numbered parameters, ON CONFLICT,
// LIMIT in subqueries, and two statements in one call. An engine that has all those can embed it, and replace
// single statements. Any other embeds only Portable, as MySQL does.
package standardsql

import (
	"strings"

	"mergeq/database/backend"
	"mergeq/table"
)

// Dialect implements backend.Dialect, whose comments say what each statement does.
type Dialect struct {
	Portable
	// Prefix stands before the name of each of mergeq's own tables: a quoted schema and a dot, or the start of a name.
	Prefix string
	// ParameterMark stands before a parameter's number.
	ParameterMark string
	// ColumnTypes has the SQL type for a new column of each type.
	ColumnTypes map[table.Type]string
}

// NewDialect returns a Dialect with the three fields of the same names.
func NewDialect(prefix, parameterMark string, columnTypes map[table.Type]string) *Dialect {
	d := &Dialect{Prefix: prefix, ParameterMark: parameterMark, ColumnTypes: columnTypes}
	d.Build = d.Statement
	d.Rejects = RejectWords{
		Write: "write",
		// No literal is an empty blob in both databases. SQLite's substr gives null for a write that is empty already.
		EmptyWrite: "coalesce(substr(write, 1, 0), write)",
		QueuedAt:   "queued_at",
		OpenLength: "length(write)",
	}
	return d
}

// Expand turns a template into the engine's SQL. As in the migrations, a template
// has "own." before mergeq's tables. Its parameters are $1, $2 and so on.
func (d *Dialect) Expand(template string) string {
	return strings.ReplaceAll(strings.ReplaceAll(template, "$", d.ParameterMark), "own.", d.Prefix)
}

// Statement expands a template, and gives it its arguments.
func (d *Dialect) Statement(template string, args ...any) backend.Statement {
	return backend.Statement{SQL: d.Expand(template), Args: args}
}

// Quote returns a name as an SQL identifier.
func Quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// ColumnList lists the columns' quoted names, each after a prefix such as "t.".
func ColumnList(t *table.Table, prefix string, columns []int) string {
	names := make([]string, len(columns))
	for i, index := range columns {
		names[i] = prefix + Quote(t.Open[index].Name)
	}
	return strings.Join(names, ", ")
}

// AndFilter returns what a condition needs at its end to leave out the rows that the key's index does not cover.
func AndFilter(t *table.Table) string {
	if t.Filter == "" {
		return ""
	}
	return " AND (" + t.Filter + ")"
}

func (d *Dialect) CreateTable(quotedName string, columns []backend.NewColumn, key []string) string {
	var clauses []string
	for _, column := range columns {
		clauses = append(clauses, d.columnClause(column))
	}
	if len(key) > 0 {
		var names []string
		for _, name := range key {
			names = append(names, Quote(name))
		}
		clauses = append(clauses, "PRIMARY KEY ("+strings.Join(names, ", ")+")")
	}
	return "CREATE TABLE " + quotedName + " (" + strings.Join(clauses, ", ") + ")"
}

func (d *Dialect) AddColumn(quotedName string, column backend.NewColumn) string {
	return "ALTER TABLE " + quotedName + " ADD COLUMN " + d.columnClause(column)
}

func (d *Dialect) columnClause(column backend.NewColumn) string {
	clause := Quote(column.Name) + " " + d.ColumnTypes[column.Type]
	if column.IsKey {
		clause += " NOT NULL"
	}
	return clause
}

func (d *Dialect) IsNamed(shape *table.Shape, name string) bool {
	return shape.QuotedName == Quote(name) || strings.HasSuffix(shape.QuotedName, "."+Quote(name))
}
