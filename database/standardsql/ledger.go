package standardsql

import (
	"fmt"
	"strconv"
	"strings"

	"mergeq/database/backend"
)

// SelectEntries is a union, since a join would repeat the declaration for each partition.
// The column "revision" holds the generation.
func (d *Dialect) SelectEntries(query backend.EntryQuery) backend.Statement {
	declaration := "declaration"
	if query.SkipDeclarations {
		declaration = "''"
	}
	streams := fmt.Sprintf("SELECT name, %d, revision, %s, progress FROM own.tables", backend.StreamRow, declaration)
	const partitions = "SELECT table_name, partition_number, 0, '', progress FROM own.partition_checkpoints"
	if query.Stream == nil {
		return d.Statement(streams + " UNION ALL " + partitions)
	}
	return d.Statement(streams+" WHERE name = $1 UNION ALL "+partitions+" WHERE table_name = $1", *query.Stream)
}

func (d *Dialect) SelectProgress(stream string) backend.Statement {
	return d.Statement("SELECT progress FROM own.tables WHERE name = $1", stream)
}

func (d *Dialect) SumGenerations() backend.Statement {
	return d.Statement("SELECT coalesce(sum(revision), 0) FROM own.tables")
}

func (d *Dialect) SaveDeclaration(stream string, generation int64, declaration string) backend.Statement {
	return d.Statement("UPDATE own.tables SET revision = $1, declaration = $2 WHERE name = $3", generation, declaration, stream)
}

func (d *Dialect) SaveCheckpoint(stream, progress string, changed []backend.PartitionRow) []backend.Statement {
	update := d.Statement("UPDATE own.tables SET progress = $1 WHERE name = $2", progress, stream)
	if len(changed) == 0 {
		return []backend.Statement{update}
	}
	args := []any{stream}
	var tuples []string
	for _, row := range changed {
		args = append(args, row.Progress)
		tuples = append(tuples, fmt.Sprintf("($1, %d, $%d)", row.Partition, len(args)))
	}
	upsert := d.Statement("INSERT INTO own.partition_checkpoints VALUES "+strings.Join(tuples, ", ")+
		" ON CONFLICT (table_name, partition_number) DO UPDATE SET progress = excluded.progress", args...)
	return []backend.Statement{update, upsert}
}

func (d *Dialect) DeletePartitions(stream string, first int) backend.Statement {
	return d.Statement("DELETE FROM own.partition_checkpoints WHERE table_name = $1 AND partition_number >= $2", stream, first)
}

func (d *Dialect) SaveEvent(stream string, row backend.EventRow) backend.Statement {
	return d.Statement(`INSERT INTO own.history (table_name, kind, slot, number, event) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (table_name, kind, slot) DO UPDATE SET number = excluded.number, event = excluded.event`,
		stream, row.Kind, row.Slot, row.Number, row.Event)
}

func (d *Dialect) SelectEvents(stream string, kinds []string, before int64, limit int) backend.Statement {
	condition := "table_name = $1 AND number < $2"
	args := []any{stream, before, limit}
	if len(kinds) > 0 {
		var parameters []string
		for _, kind := range kinds {
			args = append(args, kind)
			parameters = append(parameters, "$"+strconv.Itoa(len(args)))
		}
		condition += " AND kind IN (" + strings.Join(parameters, ", ") + ")"
	}
	return d.Statement("SELECT number, event FROM own.history WHERE "+condition+" ORDER BY number DESC LIMIT $3", args...)
}

func (d *Dialect) SaveRevision(stream string, revision int64, declaration string) backend.Statement {
	return d.Statement(`INSERT INTO own.revisions VALUES ($1, $2, $3)
		ON CONFLICT (table_name, revision) DO UPDATE SET declaration = excluded.declaration`, stream, revision, declaration)
}

func (d *Dialect) SelectRevision(stream string, revision int64) backend.Statement {
	return d.Statement("SELECT declaration FROM own.revisions WHERE table_name = $1 AND revision = $2", stream, revision)
}

func selectRejects(filter backend.RejectFilter) string {
	return "SELECT id, log_id, record_partition, record_offset, write_index, queued_at, write, error, for_table FROM " +
		rejectTable(filter.Settled) + " WHERE "
}

func (d *Dialect) SelectRejects(filter backend.RejectFilter) backend.Statement {
	condition, args := rejectCondition(filter)
	return d.Statement(selectRejects(filter)+condition+" ORDER BY id", args...)
}

func (d *Dialect) SelectRejectPage(filter backend.RejectFilter, page backend.RejectPage) backend.Statement {
	condition, args := rejectCondition(filter)
	ids := "SELECT id FROM (" + rejectSizes(filter, condition, page) + ") page"
	return d.Statement(selectRejects(filter)+"table_name = $1 AND id IN ("+ids+") ORDER BY id", args...)
}

func (d *Dialect) MeasureRejectPage(filter backend.RejectFilter, page backend.RejectPage) backend.Statement {
	condition, args := rejectCondition(filter)
	return d.Statement("SELECT coalesce(max(id), 0), coalesce(sum(size), 0) FROM ("+rejectSizes(filter, condition, page)+") page", args...)
}

func (d *Dialect) CountRejects(filter backend.RejectFilter) backend.Statement {
	condition, args := rejectCondition(filter)
	return d.Statement("SELECT count(*) FROM own.rejects WHERE "+condition, args...)
}

func (d *Dialect) TallyRejects(stream string) backend.Statement {
	return d.Statement(`SELECT progress, (SELECT coalesce(max(id), 0) FROM own.rejects WHERE table_name = $1)
		FROM own.tables WHERE name = $1`, stream)
}

func (d *Dialect) DeleteRejects(filter backend.RejectFilter) backend.Statement {
	condition, args := rejectCondition(filter)
	return d.Statement("DELETE FROM own.rejects WHERE "+condition, args...)
}

// rejectCondition returns a filter as a condition with its arguments, of which $1 is the stream.
func rejectCondition(filter backend.RejectFilter) (string, []any) {
	if ids := filter.Range; ids != nil {
		return "table_name = $1 AND id BETWEEN $2 AND $3", []any{filter.Stream, ids.First, ids.Last}
	}
	if origin := filter.Origin; origin != nil {
		return "table_name = $1 AND log_id = $2 AND record_partition = $3 AND record_offset = $4",
			[]any{filter.Stream, origin.LogID, origin.Partition, origin.Offset}
	}
	return "table_name = $1 AND id IN (" + numberList(filter.IDs) + ")", []any{filter.Stream}
}

// rejectSizes selects the ID and size of each reject in a page. Both databases know a write's length without loading it.
func rejectSizes(filter backend.RejectFilter, condition string, page backend.RejectPage) string {
	return fmt.Sprintf(`SELECT id, size FROM (
		SELECT id, size, sum(size) OVER (ORDER BY id) - size AS bytes_before FROM (
			SELECT id, %d + length(write) + length(error) AS size
			FROM %s WHERE %s ORDER BY id LIMIT %d
		) candidates
	) summed WHERE bytes_before < %d`, page.Overhead, rejectTable(filter.Settled), condition, page.Limit, page.Bytes)
}

// dedupEntryIsOld uses the index by age. That counts in steps of about a minute, so that the
// entries of one batch share a key in it, which is far cheaper to add to.
const dedupEntryIsOld = "table_name = $1 AND at >> 26 <= CAST($2 AS bigint) >> 26 AND at < $2"

func (d *Dialect) FindOldDedupEntry(stream string, before int64) backend.Statement {
	return d.Statement("SELECT 1 FROM own.memos WHERE "+dedupEntryIsOld+" LIMIT 1", stream, before)
}

func (d *Dialect) DeleteOldDedupEntries(stream string, before int64, limit int) backend.Statement {
	const ids = "SELECT id FROM own.memos WHERE " + dedupEntryIsOld + " LIMIT $3"
	return d.Statement("DELETE FROM own.memos WHERE id IN ("+ids+")", stream, before, limit)
}

// eraseTemplates find their rows through a subquery, because DELETE has no LIMIT.
var eraseTemplates = map[backend.OwnTable]string{
	backend.Rejects: `DELETE FROM own.rejects
		WHERE table_name = $1 AND id IN (SELECT id FROM own.rejects WHERE table_name = $1 LIMIT $2)`,
	backend.SettledRejects: `DELETE FROM own.settled_rejects
		WHERE table_name = $1 AND id IN (SELECT id FROM own.settled_rejects WHERE table_name = $1 LIMIT $2)`,
	backend.DedupEntries: `DELETE FROM own.memos
		WHERE id IN (SELECT id FROM own.memos WHERE table_name = $1 LIMIT $2)`,
	backend.DedupRuns: `DELETE FROM own.dedup_runs
		WHERE table_name = $1 AND run IN (SELECT run FROM own.dedup_runs WHERE table_name = $1 LIMIT $2)`,
	backend.DedupPages: `DELETE FROM own.dedup_pages
		WHERE (table_name, run, page) IN (SELECT table_name, run, page FROM own.dedup_pages WHERE table_name = $1 LIMIT $2)`,
	backend.History: `DELETE FROM own.history
		WHERE table_name = $1 AND (kind, slot) IN (SELECT kind, slot FROM own.history WHERE table_name = $1 LIMIT $2)`,
	backend.Revisions: `DELETE FROM own.revisions
		WHERE table_name = $1 AND revision IN (SELECT revision FROM own.revisions WHERE table_name = $1 LIMIT $2)`,
}

func (d *Dialect) Erase(from backend.OwnTable, stream string, limit int) backend.Statement {
	return d.Statement(eraseTemplates[from], stream, limit)
}

func (d *Dialect) EraseTable(from backend.OwnTable, stream, tableName string, limit int) backend.Statement {
	inStream := "table_name = $1 AND "
	if from == backend.DedupEntries {
		inStream = "" // Their ID is their whole key.
	}
	ids := fmt.Sprintf("SELECT id FROM own.%s WHERE table_name = $1 AND for_table = $2 LIMIT $3", from)
	return d.Statement(fmt.Sprintf("DELETE FROM own.%s WHERE %sid IN (%s)", from, inStream, ids), stream, tableName, limit)
}

func (d *Dialect) SelectPairing() backend.Statement {
	return d.Statement("SELECT state FROM own.pairing")
}

func (d *Dialect) SwapPairing(old, text string) backend.Statement {
	return d.Statement("UPDATE own.pairing SET state = $1 WHERE state = $2", text, old)
}
