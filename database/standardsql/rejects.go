package standardsql

import (
	"fmt"

	"mergeq/database/backend"
)

// RejectWords is the SQL that differs between databases in the portable statements on rejects.
type RejectWords struct {
	// Write is the name of the column "write", in quotes if it needs them. EmptyWrite is an empty value for that column.
	Write, EmptyWrite string
	// QueuedAt gives the column "queued_at" as a time, or in Unix microseconds.
	QueuedAt string
	// OpenLength gives the length of the whole write of the open reject "r", without loading it.
	OpenLength string
	// Hint follows the table's name in a query of whole rejects, to choose its primary key. It may be empty.
	Hint string
}

// RejectCondition returns a filter as a condition with its arguments, of which $1 is the stream.
func RejectCondition(filter backend.RejectFilter) (string, []any) {
	if ids := filter.Range; ids != nil {
		return "table_name = $1 AND id BETWEEN $2 AND $3", []any{filter.Stream, ids.First, ids.Last}
	}
	if origin := filter.Origin; origin != nil {
		return "table_name = $1 AND log_id = $2 AND record_partition = $3 AND record_offset = $4",
			[]any{filter.Stream, origin.LogID, origin.Partition, origin.Offset}
	}
	return "table_name = $1 AND id IN (" + NumberList(filter.IDs) + ")", []any{filter.Stream}
}

// RejectQuery returns the template that selects the open or the settled rejects which meet a condition.
func (p *Portable) RejectQuery(settled bool, condition string) string {
	return fmt.Sprintf(`SELECT id, log_id, record_partition, record_offset, write_index, %s, %s, error, for_table
		FROM %s%s WHERE %s ORDER BY id`, p.Rejects.QueuedAt, p.Rejects.Write, rejectTable(settled), p.Rejects.Hint, condition)
}

// RejectSizes returns the template that selects the ID and size of each reject in a page, with its arguments.
func (p *Portable) RejectSizes(filter backend.RejectFilter, page backend.RejectPage) (string, []any) {
	length := p.Rejects.OpenLength
	if filter.Settled {
		length = p.settledLength()
	}
	condition, args := RejectCondition(filter)
	return fmt.Sprintf(`SELECT id, size FROM (
		SELECT id, size, sum(size) OVER (ORDER BY id) - size AS bytes_before FROM (
			SELECT id, %d + %s + length(error) AS size
			FROM %s r WHERE %s ORDER BY id LIMIT %d
		) candidates
	) summed WHERE bytes_before < %d`, page.Overhead, length, rejectTable(filter.Settled), condition, page.Limit, page.Bytes), args
}

// settledLength gives the length of a settled reject's write, which is always whole in its row.
func (p *Portable) settledLength() string { return "length(" + p.Rejects.Write + ")" }

func (p *Portable) SelectRejects(filter backend.RejectFilter) backend.Statement {
	condition, args := RejectCondition(filter)
	return p.Build(p.RejectQuery(filter.Settled, condition), args...)
}

func (p *Portable) MeasureRejectPage(filter backend.RejectFilter, page backend.RejectPage) backend.Statement {
	sizes, args := p.RejectSizes(filter, page)
	return p.Build("SELECT coalesce(max(id), 0), coalesce(sum(size), 0) FROM ("+sizes+") page", args...)
}

func (p *Portable) KeepDiscarded(filter backend.RejectFilter, logID string) backend.Statement {
	condition, args := RejectCondition(filter)
	args = append(args, logID)
	return p.Build(fmt.Sprintf(`INSERT INTO own.settled_rejects
		SELECT table_name, id, log_id, record_partition, record_offset, write_index, queued_at, %s, '', for_table
		FROM own.rejects WHERE %s AND log_id = $%d`, p.Rejects.EmptyWrite, condition, len(args)), args...)
}

func (p *Portable) EraseCorrections(stream string, ids []int64) backend.Statement {
	condition, args := RejectCondition(backend.RejectFilter{Stream: stream, IDs: ids})
	return p.Build("UPDATE own.settled_rejects SET "+p.Rejects.Write+" = "+p.Rejects.EmptyWrite+" WHERE "+condition, args...)
}

func (p *Portable) SelectOutcomes(query backend.OutcomeQuery) backend.Statement {
	size := "0"
	if query.Settled {
		size = p.settledLength()
	}
	return p.Build(fmt.Sprintf(`SELECT id, record_offset, write_index, %s, for_table, %s FROM %s
		WHERE table_name = $1 AND log_id = $2 AND record_partition = $3 AND for_table IN ('', $4)
		AND record_offset >= $5 AND (record_offset > $5 OR write_index >= $6) AND record_offset < $7
		ORDER BY record_offset, write_index LIMIT $8`, p.Rejects.QueuedAt, size, rejectTable(query.Settled)),
		query.Stream, query.From.LogID, query.From.Partition, query.Table, query.From.Offset, query.FromIndex, query.EndOffset, query.Limit)
}

func (p *Portable) CountRejects(filter backend.RejectFilter) backend.Statement {
	condition, args := RejectCondition(filter)
	return p.Build("SELECT count(*) FROM own.rejects WHERE "+condition, args...)
}

func (p *Portable) TallyRejects(stream string) backend.Statement {
	return p.Build(`SELECT progress, (SELECT coalesce(max(id), 0) FROM own.rejects WHERE table_name = $1)
		FROM own.tables WHERE name = $1`, stream)
}

func (p *Portable) FindSettled(stream string) backend.Statement {
	return p.Build("SELECT 1 FROM own.settled_rejects WHERE table_name = $1 LIMIT 1", stream)
}

func rejectTable(settled bool) string {
	if settled {
		return "own.settled_rejects"
	}
	return "own.rejects"
}
