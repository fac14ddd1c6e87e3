package standardsql

import (
	"mergeq/database/backend"
)

func (d *Dialect) SaveDedupRun(stream string, run backend.DedupRun) backend.Statement {
	return d.Statement(`INSERT INTO own.dedup_runs VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
		ON CONFLICT (table_name, run) DO UPDATE SET state = excluded.state, pages = excluded.pages,
			entries = excluded.entries, oldest = excluded.oldest, newest = excluded.newest, touched = excluded.touched`,
		stream, run.ID, int(run.State), run.Pages, run.Entries, run.Oldest, run.Newest, run.Touched)
}

func (d *Dialect) DeleteDedupRuns(stream string, ids []int64) []backend.Statement {
	condition := " WHERE table_name = $1 AND run IN (" + NumberList(ids) + ")"
	return []backend.Statement{
		d.Statement("DELETE FROM own.dedup_runs"+condition, stream),
		d.Statement("DELETE FROM own.dedup_pages"+condition, stream),
	}
}

func (d *Dialect) DeleteDedupPages(stream string, run int64, first int) backend.Statement {
	return d.Statement("DELETE FROM own.dedup_pages WHERE table_name = $1 AND run = $2 AND page >= $3", stream, run, first)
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
