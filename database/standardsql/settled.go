package standardsql

import (
	"fmt"

	"mergeq/database/backend"
)

func (d *Dialect) KeepDiscarded(filter backend.RejectFilter, logID string) backend.Statement {
	condition, args := rejectCondition(filter)
	return d.Statement(fmt.Sprintf(`INSERT INTO own.settled_rejects
		SELECT table_name, id, log_id, record_partition, record_offset, write_index, queued_at, %s, '', for_table
		FROM own.rejects WHERE %s AND log_id = $%d`, noText, condition, len(args)+1), append(args, logID)...)
}

// noText is an empty write. SQLite's substr gives null for a write that is empty already.
const noText = "coalesce(substr(write, 1, 0), write)"

func (d *Dialect) EraseCorrections(stream string, ids []int64) backend.Statement {
	condition, args := rejectCondition(backend.RejectFilter{Stream: stream, IDs: ids})
	return d.Statement("UPDATE own.settled_rejects SET write = "+noText+" WHERE "+condition, args...)
}

func (d *Dialect) SelectOutcomes(query backend.OutcomeQuery) backend.Statement {
	size := "0"
	if query.Settled {
		size = "length(write)"
	}
	return d.Statement(fmt.Sprintf(`SELECT id, record_offset, write_index, queued_at, for_table, %s FROM %s
		WHERE table_name = $1 AND log_id = $2 AND record_partition = $3 AND for_table IN ('', $4)
		AND record_offset >= $5 AND (record_offset > $5 OR write_index >= $6) AND record_offset < $7
		ORDER BY record_offset, write_index LIMIT $8`, size, rejectTable(query.Settled)),
		query.Stream, query.From.LogID, query.From.Partition, query.Table, query.From.Offset, query.FromIndex, query.EndOffset, query.Limit)
}

func (d *Dialect) FindSettled(stream string) backend.Statement {
	return d.Statement("SELECT 1 FROM own.settled_rejects WHERE table_name = $1 LIMIT 1", stream)
}

func (d *Dialect) DeleteOldSettled(stream string, start backend.Origin, limit int) backend.Statement {
	return d.Statement(`DELETE FROM own.settled_rejects WHERE table_name = $1 AND id IN (
		SELECT id FROM own.settled_rejects
		WHERE table_name = $1 AND record_partition = $2 AND (record_offset < $3 OR log_id <> $4) LIMIT $5)`,
		stream, start.Partition, start.Offset, start.LogID, limit)
}

func rejectTable(settled bool) string {
	if settled {
		return "own.settled_rejects"
	}
	return "own.rejects"
}
