package standardsql

import (
	"fmt"
	"strings"

	"mergeq/database/backend"
)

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

func (d *Dialect) SaveRevision(stream string, revision int64, declaration string) backend.Statement {
	return d.Statement(`INSERT INTO own.revisions VALUES ($1, $2, $3)
		ON CONFLICT (table_name, revision) DO UPDATE SET declaration = excluded.declaration`, stream, revision, declaration)
}

func (d *Dialect) SelectRejectPage(filter backend.RejectFilter, page backend.RejectPage) backend.Statement {
	sizes, args := d.RejectSizes(filter, page)
	return d.Statement(d.RejectQuery(filter.Settled, "table_name = $1 AND id IN (SELECT id FROM ("+sizes+") page)"), args...)
}

func (d *Dialect) DeleteRejects(filter backend.RejectFilter) backend.Statement {
	condition, args := RejectCondition(filter)
	return d.Statement("DELETE FROM own.rejects WHERE "+condition, args...)
}

func (d *Dialect) DeleteOldSettled(stream string, start backend.Origin, limit int) backend.Statement {
	return d.Statement(`DELETE FROM own.settled_rejects WHERE table_name = $1 AND id IN (
		SELECT id FROM own.settled_rejects
		WHERE table_name = $1 AND record_partition = $2 AND (record_offset < $3 OR log_id <> $4) LIMIT $5)`,
		stream, start.Partition, start.Offset, start.LogID, limit)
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
