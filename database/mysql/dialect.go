package mysql

import (
	"regexp"
	"strconv"
	"strings"

	"mergeq/database/backend"
	"mergeq/database/standardsql"
)

// dialect implements backend.Dialect, whose comments say what each statement does. It adds the
// upserts to the portable statements, and delete.go adds the deletes.
//
// Its upserts are safe because each of mergeq's tables has one unique index. They name
// the new row with VALUES(), which MySQL has deprecated, since MariaDB knows no other way.
type dialect struct {
	standardsql.Portable
	// prefix starts the name of each of mergeq's own tables. Such a name needs no quotes.
	prefix string
}

func newDialect(namespace string) *dialect {
	d := &dialect{prefix: "_" + namespace + "_"}
	d.Build = d.numberedStatement
	// Both hints make the server read in the order of an index, since a long event or write may not fit in its sort buffer.
	d.HistoryHint = " FORCE INDEX (by_number)"
	d.Rejects = standardsql.RejectWords{
		Hint:       " FORCE INDEX (PRIMARY)",
		Write:      "`write`",
		EmptyWrite: "''",
		QueuedAt:   "timestampdiff(MICROSECOND, '1970-01-01 00:00:00', queued_at)", // The column holds UTC.
		OpenLength: wholeWriteLength(),
	}
	return d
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

var numberedParameter = regexp.MustCompile(`\$\d+`)

// numberedStatement is statement for a template whose parameters are $1, $2 and so on.
// The driver knows only ?, so an argument is passed once for each of its uses.
func (d *dialect) numberedStatement(template string, args ...any) backend.Statement {
	var inOrder []any
	template = numberedParameter.ReplaceAllStringFunc(template, func(parameter string) string {
		number, _ := strconv.Atoi(parameter[1:]) // The pattern admits only digits.
		inOrder = append(inOrder, args[number-1])
		return "?"
	})
	return d.statement(template, inOrder...)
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

func (d *dialect) SaveEvent(stream string, row backend.EventRow) backend.Statement {
	return d.statement(`INSERT INTO own.history VALUES (?, ?, ?, ?, ?)
		ON DUPLICATE KEY UPDATE number = VALUES(number), event = VALUES(event)`, stream, row.Kind, row.Slot, row.Number, row.Event)
}

func (d *dialect) SaveRevision(stream string, revision int64, declaration string) backend.Statement {
	return d.statement("INSERT INTO own.revisions VALUES (?, ?, ?) ON DUPLICATE KEY UPDATE declaration = VALUES(declaration)",
		stream, revision, declaration)
}

// SelectRejectPage bounds the IDs by the page's first and last. With IN, the server could choose to sort the writes.
func (d *dialect) SelectRejectPage(filter backend.RejectFilter, page backend.RejectPage) backend.Statement {
	sizes, args := d.RejectSizes(filter, page)
	condition, _ := standardsql.RejectCondition(filter) // It has the same arguments.
	bounded := condition + " AND id BETWEEN (SELECT min(id) FROM page) AND (SELECT max(id) FROM page)"
	return d.numberedStatement("WITH page AS ("+sizes+") "+d.RejectQuery(filter.Settled, bounded), args...)
}

func (d *dialect) SaveDedupRun(stream string, run backend.DedupRun) backend.Statement {
	return d.statement(`INSERT INTO own.dedup_runs VALUES (?, ?, ?, ?, ?, ?, ?, ?)
		ON DUPLICATE KEY UPDATE state = VALUES(state), pages = VALUES(pages), entries = VALUES(entries),
			oldest = VALUES(oldest), newest = VALUES(newest), touched = VALUES(touched)`,
		stream, run.ID, int(run.State), run.Pages, run.Entries, run.Oldest, run.Newest, run.Touched)
}

func (d *dialect) FindOldDedupEntry(stream string, before int64) backend.Statement {
	return d.statement("SELECT 1 FROM own.memos WHERE table_name = ? AND at < ? LIMIT 1", stream, before)
}
