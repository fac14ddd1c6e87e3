package standardsql

import (
	"strconv"
	"strings"

	"mergeq/database/backend"
)

func (d *Dialect) SelectDedupRuns(stream string) backend.Statement {
	return d.Statement("SELECT run, state, pages, entries, oldest, newest, touched FROM own.dedup_runs WHERE table_name = $1", stream)
}

func (d *Dialect) SaveDedupRun(stream string, run backend.DedupRun) backend.Statement {
	return d.Statement(`INSERT INTO own.dedup_runs VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
		ON CONFLICT (table_name, run) DO UPDATE SET state = excluded.state, pages = excluded.pages,
			entries = excluded.entries, oldest = excluded.oldest, newest = excluded.newest, touched = excluded.touched`,
		stream, run.ID, int(run.State), run.Pages, run.Entries, run.Oldest, run.Newest, run.Touched)
}

func (d *Dialect) DeleteDedupRuns(stream string, ids []int64) []backend.Statement {
	condition := " WHERE table_name = $1 AND run IN (" + numberList(ids) + ")"
	return []backend.Statement{
		d.Statement("DELETE FROM own.dedup_runs"+condition, stream),
		d.Statement("DELETE FROM own.dedup_pages"+condition, stream),
	}
}

func (d *Dialect) DeleteDedupPages(stream string, run int64, first int) backend.Statement {
	return d.Statement("DELETE FROM own.dedup_pages WHERE table_name = $1 AND run = $2 AND page >= $3", stream, run, first)
}

func numberList(numbers []int64) string {
	texts := make([]string, len(numbers))
	for i, number := range numbers {
		texts[i] = strconv.FormatInt(number, 10)
	}
	return strings.Join(texts, ",")
}
