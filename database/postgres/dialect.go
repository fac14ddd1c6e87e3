package postgres

import (
	"mergeq/database/backend"
	"mergeq/database/standardsql"
)

// dialect is the standard one, except that it saves a checkpoint with one statement.
type dialect struct{ *standardsql.Dialect }

func newDialect(schema string) *dialect {
	return &dialect{standardsql.NewDialect(standardsql.Quote(schema)+".", "$", columnTypes)}
}

const saveCheckpoint = `
	WITH stream AS (UPDATE own.tables SET progress = $2 WHERE name = $1)
	INSERT INTO own.partition_checkpoints SELECT $1, unnest($3::integer[]), unnest($4::text[])
	ON CONFLICT (table_name, partition_number) DO UPDATE SET progress = excluded.progress`

func (d *dialect) SaveCheckpoint(stream, progress string, changed []backend.PartitionRow) []backend.Statement {
	if len(changed) == 0 {
		return d.Dialect.SaveCheckpoint(stream, progress, nil)
	}
	partitions := make([]int32, len(changed))
	texts := make([]string, len(changed))
	for i, row := range changed {
		partitions[i] = int32(row.Partition)
		texts[i] = row.Progress
	}
	return []backend.Statement{d.Statement(saveCheckpoint, stream, progress, partitions, texts)}
}
