package mysql

// This file has the dialect's deletes, which must not wait for another stream's rows. A DELETE waits for each locked row
// that it reads, and the server may choose to read all of a small table. Only the multiple-table form, DELETE t FROM,
// can force an index.
//
// The index must be used for equality alone. A range reads the row after its end, which may be another stream's, and MySQL
// turns a range or an IN into a scan if it takes the table to be tiny. Where a stream's rows are few, "+ 0" keeps a column
// out of the index. Where they are many, their keys are listed or selected first, and joined to the table.

import (
	"fmt"
	"strings"

	"mergeq/database/backend"
	"mergeq/database/standardsql"
)

func (d *dialect) DeletePartitions(stream string, first int) backend.Statement {
	return d.deleteFrom("partition_checkpoints", "table_name = ? AND partition_number + 0 >= ?", stream, first)
}

func (d *dialect) DeleteRejects(filter backend.RejectFilter) backend.Statement {
	condition, args := standardsql.RejectCondition(filter)
	query := "SELECT id AS k FROM own.rejects WHERE " + condition
	return d.numberedStatement(deleteFound(backend.Rejects, query, "bigint", "t.table_name = $1 AND t.id = listed.k"), args...)
}

func (d *dialect) DeleteOldSettled(stream string, start backend.Origin, limit int) backend.Statement {
	return d.deleteSome(backend.SettledRejects, limit, "table_name = ? AND record_partition = ? AND (record_offset < ? OR log_id <> ?)",
		stream, start.Partition, start.Offset, start.LogID)
}

func (d *dialect) DeleteDedupRuns(stream string, ids []int64) []backend.Statement {
	return []backend.Statement{d.deleteListed(backend.DedupRuns, stream, "run", ids), d.deleteListed(backend.DedupPages, stream, "run", ids)}
}

func (d *dialect) DeleteDedupPages(stream string, run int64, first int) backend.Statement {
	return d.deleteFrom(backend.DedupPages, "table_name = ? AND run = ? AND page + 0 >= ?", stream, run, first)
}

func (d *dialect) DeleteOldDedupEntries(stream string, before int64, limit int) backend.Statement {
	const query = "SELECT hex(id) AS k FROM own.memos FORCE INDEX (by_age) WHERE table_name = ? AND at < ? LIMIT ?"
	return d.statement(deleteFound(backend.DedupEntries, query, "char(32)", "t.id = unhex(listed.k)"), stream, before, limit)
}

func (d *dialect) Erase(from backend.OwnTable, stream string, limit int) backend.Statement {
	return d.deleteSome(from, limit, "table_name = ?", stream)
}

func (d *dialect) EraseTable(from backend.OwnTable, stream, tableName string, limit int) backend.Statement {
	return d.deleteSome(from, limit, "table_name = ? AND for_table = ?", stream, tableName)
}

// deleteFrom deletes by a condition on the start of a table's primary key.
func (d *dialect) deleteFrom(name backend.OwnTable, condition string, args ...any) backend.Statement {
	return d.statement(fmt.Sprintf("DELETE t FROM own.%s t FORCE INDEX (PRIMARY) WHERE %s", name, condition), args...)
}

// deleteListed deletes a stream's rows whose column, the second of the primary key, holds one of some numbers.
func (d *dialect) deleteListed(name backend.OwnTable, stream, column string, numbers []int64) backend.Statement {
	list := "[]"
	if len(numbers) > 0 {
		list = "[" + standardsql.NumberList(numbers) + "]"
	}
	return d.statement(deleteEach(name, "?", "bigint", "t.table_name = ? AND t."+column+" = listed.k"), list, stream)
}

// deleteEach deletes the rows that match the elements of a JSON array. The condition knows an element as listed.k.
func deleteEach(name backend.OwnTable, array, elementType, condition string) string {
	return fmt.Sprintf(`DELETE t FROM JSON_TABLE(%s, '$[*]' COLUMNS (k %s PATH '$')) listed
		STRAIGHT_JOIN own.%s t FORCE INDEX (PRIMARY) ON %s`, array, elementType, name, condition)
}

// deleteFound is deleteEach for the values k that a query gives. The query runs as a statement
// of its own, because only then does it take no locks. Callers delete a page at a time, which bounds the array.
// MariaDB would cut it at group_concat_max_len, which each connection sets far higher.
func deleteFound(name backend.OwnTable, query, elementType, condition string) string {
	return "SELECT json_arrayagg(k) INTO @found FROM (" + query + ") found; " + deleteEach(name, "@found", elementType, condition)
}

// primaryKeys has the key of each table in which a stream has any number of rows.
var primaryKeys = map[backend.OwnTable]string{
	backend.Rejects:        "table_name, id",
	backend.SettledRejects: "table_name, id",
	backend.DedupEntries:   "id",
	backend.DedupRuns:      "table_name, run",
	backend.DedupPages:     "table_name, run, page",
	backend.History:        "table_name, kind, slot",
	backend.Revisions:      "table_name, revision",
}

// deleteSome deletes up to limit rows. The multiple-table DELETE has no LIMIT, so a subquery chooses them.
func (d *dialect) deleteSome(name backend.OwnTable, limit int, condition string, args ...any) backend.Statement {
	key := primaryKeys[name]
	index := "PRIMARY"
	if name == backend.DedupEntries {
		index = "by_age" // Their key does not start with the stream.
	}
	var equal []string
	for column := range strings.SplitSeq(key, ", ") {
		equal = append(equal, "t."+column+" = chosen."+column)
	}
	return d.statement(fmt.Sprintf(`DELETE t FROM (SELECT %s FROM own.%s FORCE INDEX (%s) WHERE %s LIMIT %d) chosen
		STRAIGHT_JOIN own.%[2]s t FORCE INDEX (PRIMARY) ON %[6]s`, key, name, index, condition, limit, strings.Join(equal, " AND ")), args...)
}
