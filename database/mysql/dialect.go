package mysql

import (
	"fmt"
	"strconv"
	"strings"

	"mergeq/database/backend"
)

// dialect implements backend.Dialect, whose comments say what each statement does.
//
// Its upserts are safe because each of mergeq's tables has one unique index. They name
// the new row with VALUES(), which MySQL has deprecated, since MariaDB knows no other way.
type dialect struct {
	// prefix starts the name of each of mergeq's own tables. Such a name needs no quotes.
	prefix string
}

// ownName returns the name of one of mergeq's own tables, without quotes. They are in the URL's database.
func (d *dialect) ownName(name string) string { return d.prefix + name }

// quote returns a name as an SQL identifier.
func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// expand turns a template into SQL. As in the migrations, a template has "own." before mergeq's tables.
func (d *dialect) expand(template string) string {
	return strings.ReplaceAll(template, "own.", d.prefix)
}

func (d *dialect) statement(template string, args ...any) backend.Statement {
	return backend.Statement{SQL: d.expand(template), Args: args}
}

// numberList returns what goes in the brackets of IN.
func numberList[N int | int64](numbers []N) string {
	if len(numbers) == 0 {
		return "NULL"
	}
	texts := make([]string, len(numbers))
	for i, number := range numbers {
		texts[i] = strconv.FormatInt(int64(number), 10)
	}
	return strings.Join(texts, ",")
}

// SelectEntries is a union, since a join would repeat the declaration for each partition.
// The column "revision" holds the generation.
func (d *dialect) SelectEntries(query backend.EntryQuery) backend.Statement {
	declaration := "declaration"
	if query.SkipDeclarations {
		declaration = "''"
	}
	streams := fmt.Sprintf("SELECT name, %d, revision, %s, progress FROM own.tables", backend.StreamRow, declaration)
	const partitions = "SELECT table_name, partition_number, 0, '', progress FROM own.partition_checkpoints"
	if query.Stream == nil {
		return d.statement(streams + " UNION ALL " + partitions)
	}
	return d.statement(streams+" WHERE name = ? UNION ALL "+partitions+" WHERE table_name = ?", *query.Stream, *query.Stream)
}

func (d *dialect) SelectProgress(stream string) backend.Statement {
	return d.statement("SELECT progress FROM own.tables WHERE name = ?", stream)
}

func (d *dialect) SumGenerations() backend.Statement {
	return d.statement("SELECT coalesce(sum(revision), 0) FROM own.tables")
}

func (d *dialect) SaveDeclaration(stream string, generation int64, declaration string) backend.Statement {
	return d.statement("UPDATE own.tables SET revision = ?, declaration = ? WHERE name = ?", generation, declaration, stream)
}

func (d *dialect) SaveCheckpoint(stream, progress string, changed []backend.PartitionRow) []backend.Statement {
	update := d.statement("UPDATE own.tables SET progress = ? WHERE name = ?", progress, stream)
	if len(changed) == 0 {
		return []backend.Statement{update}
	}
	var args []any
	var tuples []string
	for _, row := range changed {
		args = append(args, stream, row.Partition, row.Progress)
		tuples = append(tuples, "(?, ?, ?)")
	}
	upsert := d.statement("INSERT INTO own.partition_checkpoints VALUES "+strings.Join(tuples, ", ")+
		" ON DUPLICATE KEY UPDATE progress = VALUES(progress)", args...)
	return []backend.Statement{update, upsert}
}

func (d *dialect) DeletePartitions(stream string, first int) backend.Statement {
	return d.deleteFrom("partition_checkpoints", "table_name = ? AND partition_number + 0 >= ?", stream, first)
}

// deleteFrom deletes by a condition on the start of a table's primary key. A DELETE waits for each locked row that it reads,
// and the server may choose to read all of a small table, other streams' rows too. Only this form of DELETE can forbid that.
//
// The index must be used for equality alone. A range reads the row after its end, which may be another stream's, and MySQL turns
// a range or an IN into a scan if it takes the table to be tiny. Where a stream's rows are few, "+ 0" keeps a column out
// of the index. Where they are many, there are deleteListed and deleteFound.
func (d *dialect) deleteFrom(name backend.OwnTable, condition string, args ...any) backend.Statement {
	return d.statement(fmt.Sprintf("DELETE t FROM own.%s t FORCE INDEX (PRIMARY) WHERE %s", name, condition), args...)
}

// deleteListed deletes a stream's rows whose column, the second of the primary key, holds one of some numbers.
func (d *dialect) deleteListed(name backend.OwnTable, stream, column string, numbers []int64) backend.Statement {
	list := "[]"
	if len(numbers) > 0 {
		list = "[" + numberList(numbers) + "]"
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

// deleteSome deletes up to limit rows. That form of DELETE has no LIMIT, so a subquery chooses them.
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

func (d *dialect) SaveEvent(stream string, row backend.EventRow) backend.Statement {
	return d.statement(`INSERT INTO own.history VALUES (?, ?, ?, ?, ?)
		ON DUPLICATE KEY UPDATE number = VALUES(number), event = VALUES(event)`, stream, row.Kind, row.Slot, row.Number, row.Event)
}

// SelectEvents sorts by an index, since a long event may not fit in the server's sort buffer.
func (d *dialect) SelectEvents(stream string, kinds []string, before int64, limit int) backend.Statement {
	condition := "table_name = ? AND number < ?"
	args := []any{stream, before}
	if len(kinds) > 0 {
		condition += " AND kind IN (?" + strings.Repeat(", ?", len(kinds)-1) + ")"
		for _, kind := range kinds {
			args = append(args, kind)
		}
	}
	return d.statement("SELECT number, event FROM own.history FORCE INDEX (by_number) WHERE "+condition+" ORDER BY number DESC LIMIT ?",
		append(args, limit)...)
}

func (d *dialect) SaveRevision(stream string, revision int64, declaration string) backend.Statement {
	return d.statement("INSERT INTO own.revisions VALUES (?, ?, ?) ON DUPLICATE KEY UPDATE declaration = VALUES(declaration)",
		stream, revision, declaration)
}

func (d *dialect) SelectRevision(stream string, revision int64) backend.Statement {
	return d.statement("SELECT declaration FROM own.revisions WHERE table_name = ? AND revision = ?", stream, revision)
}

// queuedAt is a reject's time in Unix microseconds. The column holds UTC.
const queuedAt = "timestampdiff(MICROSECOND, '1970-01-01 00:00:00', queued_at)"

func rejectTable(settled bool) string {
	if settled {
		return "own.settled_rejects"
	}
	return "own.rejects"
}

// selectRejects reads in the order of the primary key, so that no write has to pass through a sort.
func selectRejects(filter backend.RejectFilter, condition string) string {
	return fmt.Sprintf("SELECT id, log_id, record_partition, record_offset, write_index, %s, `write`, error, for_table "+
		"FROM %s FORCE INDEX (PRIMARY) WHERE %s ORDER BY id", queuedAt, rejectTable(filter.Settled), condition)
}

func (d *dialect) SelectRejects(filter backend.RejectFilter) backend.Statement {
	condition, args := rejectCondition(filter)
	return d.statement(selectRejects(filter, condition), args...)
}

// SelectRejectPage bounds the IDs by the page's first and last. With IN, the server could choose to sort the writes.
func (d *dialect) SelectRejectPage(filter backend.RejectFilter, page backend.RejectPage) backend.Statement {
	condition, args := rejectCondition(filter)
	bounded := condition + " AND id BETWEEN (SELECT min(id) FROM page) AND (SELECT max(id) FROM page)"
	return d.statement("WITH page AS ("+rejectSizes(filter, condition, page)+") "+selectRejects(filter, bounded), append(args, args...)...)
}

func (d *dialect) MeasureRejectPage(filter backend.RejectFilter, page backend.RejectPage) backend.Statement {
	condition, args := rejectCondition(filter)
	return d.statement("SELECT coalesce(max(id), 0), coalesce(sum(size), 0) FROM ("+rejectSizes(filter, condition, page)+") page", args...)
}

func (d *dialect) CountRejects(filter backend.RejectFilter) backend.Statement {
	condition, args := rejectCondition(filter)
	return d.statement("SELECT count(*) FROM own.rejects WHERE "+condition, args...)
}

func (d *dialect) TallyRejects(stream string) backend.Statement {
	return d.statement(`SELECT progress, (SELECT coalesce(max(id), 0) FROM own.rejects WHERE table_name = ?)
		FROM own.tables WHERE name = ?`, stream, stream)
}

func (d *dialect) DeleteRejects(filter backend.RejectFilter) backend.Statement {
	condition, args := rejectCondition(filter)
	query := "SELECT id AS k FROM own.rejects WHERE " + condition
	return d.statement(deleteFound(backend.Rejects, query, "bigint", "t.table_name = ? AND t.id = listed.k"), append(args, filter.Stream)...)
}

// rejectCondition returns a filter as a condition with its arguments.
func rejectCondition(filter backend.RejectFilter) (string, []any) {
	if ids := filter.Range; ids != nil {
		return "table_name = ? AND id BETWEEN ? AND ?", []any{filter.Stream, ids.First, ids.Last}
	}
	if origin := filter.Origin; origin != nil {
		return "table_name = ? AND log_id = ? AND record_partition = ? AND record_offset = ?",
			[]any{filter.Stream, origin.LogID, origin.Partition, origin.Offset}
	}
	return "table_name = ? AND id IN (" + numberList(filter.IDs) + ")", []any{filter.Stream}
}

// rejectSizes selects the ID and size of each reject in a page.
func rejectSizes(filter backend.RejectFilter, condition string, page backend.RejectPage) string {
	return fmt.Sprintf(`SELECT id, size FROM (
		SELECT id, size, sum(size) OVER (ORDER BY id) - size AS bytes_before FROM (
			SELECT id, %d + %s + length(error) AS size
			FROM %s r WHERE %s ORDER BY id LIMIT %d
		) candidates
	) summed WHERE bytes_before < %d`, page.Overhead, writeLength(filter.Settled), rejectTable(filter.Settled), condition, page.Limit, page.Bytes)
}

func (d *dialect) KeepDiscarded(filter backend.RejectFilter, logID string) backend.Statement {
	condition, args := rejectCondition(filter)
	return d.statement(`INSERT INTO own.settled_rejects
		SELECT table_name, id, log_id, record_partition, record_offset, write_index, queued_at, '', '', for_table
		FROM own.rejects WHERE `+condition+" AND log_id = ?", append(args, logID)...)
}

func (d *dialect) EraseCorrections(stream string, ids []int64) backend.Statement {
	condition, args := rejectCondition(backend.RejectFilter{Stream: stream, IDs: ids})
	return d.statement("UPDATE own.settled_rejects SET `write` = '' WHERE "+condition, args...)
}

func (d *dialect) SelectOutcomes(query backend.OutcomeQuery) backend.Statement {
	size := "0"
	if query.Settled {
		size = "length(`write`)"
	}
	from := query.From
	return d.statement(fmt.Sprintf(`SELECT id, record_offset, write_index, %s, for_table, %s FROM %s
		WHERE table_name = ? AND log_id = ? AND record_partition = ? AND for_table IN ('', ?)
		AND record_offset >= ? AND (record_offset > ? OR write_index >= ?) AND record_offset < ?
		ORDER BY record_offset, write_index LIMIT ?`, queuedAt, size, rejectTable(query.Settled)),
		query.Stream, from.LogID, from.Partition, query.Table, from.Offset, from.Offset, query.FromIndex, query.EndOffset, query.Limit)
}

func (d *dialect) FindSettled(stream string) backend.Statement {
	return d.statement("SELECT 1 FROM own.settled_rejects WHERE table_name = ? LIMIT 1", stream)
}

func (d *dialect) DeleteOldSettled(stream string, start backend.Origin, limit int) backend.Statement {
	return d.deleteSome(backend.SettledRejects, limit, "table_name = ? AND record_partition = ? AND (record_offset < ? OR log_id <> ?)",
		stream, start.Partition, start.Offset, start.LogID)
}

func (d *dialect) SelectDedupRuns(stream string) backend.Statement {
	return d.statement("SELECT run, state, pages, entries, oldest, newest, touched FROM own.dedup_runs WHERE table_name = ?", stream)
}

func (d *dialect) SaveDedupRun(stream string, run backend.DedupRun) backend.Statement {
	return d.statement(`INSERT INTO own.dedup_runs VALUES (?, ?, ?, ?, ?, ?, ?, ?)
		ON DUPLICATE KEY UPDATE state = VALUES(state), pages = VALUES(pages), entries = VALUES(entries),
			oldest = VALUES(oldest), newest = VALUES(newest), touched = VALUES(touched)`,
		stream, run.ID, int(run.State), run.Pages, run.Entries, run.Oldest, run.Newest, run.Touched)
}

func (d *dialect) DeleteDedupRuns(stream string, ids []int64) []backend.Statement {
	return []backend.Statement{d.deleteListed(backend.DedupRuns, stream, "run", ids), d.deleteListed(backend.DedupPages, stream, "run", ids)}
}

func (d *dialect) DeleteDedupPages(stream string, run int64, first int) backend.Statement {
	return d.deleteFrom(backend.DedupPages, "table_name = ? AND run = ? AND page + 0 >= ?", stream, run, first)
}

func (d *dialect) FindOldDedupEntry(stream string, before int64) backend.Statement {
	return d.statement("SELECT 1 FROM own.memos WHERE table_name = ? AND at < ? LIMIT 1", stream, before)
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

func (d *dialect) SelectPairing() backend.Statement {
	return d.statement("SELECT state FROM own.pairing")
}

func (d *dialect) SwapPairing(old, text string) backend.Statement {
	return d.statement("UPDATE own.pairing SET state = ? WHERE state = ?", text, old)
}
