package standardsql

import (
	"fmt"
	"strconv"
	"strings"

	"mergeq/database/backend"
)

// Portable builds those statements of backend.Dialect that every database accepts: the queries, and the
// updates that need no upsert. Its fields hold the few words that differ. A dialect embeds it, and adds the rest.
type Portable struct {
	// Build turns a template into the engine's SQL, and gives it its arguments. A template has "own." before
	// mergeq's tables. Its parameters are $1, $2 and so on, and may come twice and in any order.
	Build func(template string, args ...any) backend.Statement
	// HistoryHint follows the table's name in a query of the history, to choose its index by number. It may be empty.
	HistoryHint string
	Rejects     RejectWords
}

// SelectEntries is a union, since a join would repeat the declaration for each partition.
// The column "revision" holds the generation.
func (p *Portable) SelectEntries(query backend.EntryQuery) backend.Statement {
	declaration := "declaration"
	if query.SkipDeclarations {
		declaration = "''"
	}
	streams := fmt.Sprintf("SELECT name, %d, revision, %s, progress FROM own.tables", backend.StreamRow, declaration)
	const partitions = "SELECT table_name, partition_number, 0, '', progress FROM own.partition_checkpoints"
	if query.Stream == nil {
		return p.Build(streams + " UNION ALL " + partitions)
	}
	return p.Build(streams+" WHERE name = $1 UNION ALL "+partitions+" WHERE table_name = $1", *query.Stream)
}

func (p *Portable) SelectProgress(stream string) backend.Statement {
	return p.Build("SELECT progress FROM own.tables WHERE name = $1", stream)
}

func (p *Portable) SumGenerations() backend.Statement {
	return p.Build("SELECT coalesce(sum(revision), 0) FROM own.tables")
}

func (p *Portable) SaveDeclaration(stream string, generation int64, declaration string) backend.Statement {
	return p.Build("UPDATE own.tables SET revision = $1, declaration = $2 WHERE name = $3", generation, declaration, stream)
}

func (p *Portable) SelectEvents(stream string, kinds []string, before int64, limit int) backend.Statement {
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
	return p.Build("SELECT number, event FROM own.history"+p.HistoryHint+" WHERE "+condition+" ORDER BY number DESC LIMIT $3", args...)
}

func (p *Portable) SelectRevision(stream string, revision int64) backend.Statement {
	return p.Build("SELECT declaration FROM own.revisions WHERE table_name = $1 AND revision = $2", stream, revision)
}

func (p *Portable) SelectPairing() backend.Statement {
	return p.Build("SELECT state FROM own.pairing")
}

func (p *Portable) SwapPairing(old, text string) backend.Statement {
	return p.Build("UPDATE own.pairing SET state = $1 WHERE state = $2", text, old)
}

func (p *Portable) SelectDedupRuns(stream string) backend.Statement {
	return p.Build("SELECT run, state, pages, entries, oldest, newest, touched FROM own.dedup_runs WHERE table_name = $1", stream)
}

// NumberList returns what goes in the parentheses of IN. For no numbers that is NULL, which matches no row.
func NumberList[N int | int64](numbers []N) string {
	if len(numbers) == 0 {
		return "NULL"
	}
	texts := make([]string, len(numbers))
	for i, number := range numbers {
		texts[i] = strconv.FormatInt(int64(number), 10)
	}
	return strings.Join(texts, ",")
}
