package backend

import "mergeq/table"

// A Statement is SQL with its arguments, ready for the engine's Querier.
type Statement struct {
	SQL  string
	Args []any
}

// A Dialect builds the statements that package database runs through a Querier. It does no I/O.
// The tables and columns that it names are those of the engine's migrations.
//
// Rejects, dedup entries and pages of ids come in bulk, so they are stored through Rows, like users' rows.
// Their tables, "rejects", "memos" and "dedup_pages", must have their columns in the same order in every database.
type Dialect interface {
	TableSQL
	EntrySQL
	HistorySQL
	RejectSQL
	SettledSQL
	DedupSQL
	CleanupSQL
	PairingSQL
}

// TableSQL names and defines users' tables.
type TableSQL interface {
	// CreateTable has a primary key unless key is empty.
	CreateTable(quotedName string, columns []NewColumn, key []string) string
	AddColumn(quotedName string, column NewColumn) string
	// IsNamed reports whether a table has a name, which is given as in Refusal.Table.
	IsNamed(shape *table.Shape, name string) bool
}

// A NewColumn is a column to create.
type NewColumn struct {
	Name string
	Type table.Type
	// IsKey makes the column NOT NULL.
	IsKey bool
}

// EntrySQL reads and writes each stream's own row, and the rows of its partitions.
type EntrySQL interface {
	// SelectEntries gives the name, partition, generation, declaration and progress of both kinds
	// of row, in any order. The stream's own has the partition StreamRow, and a partition's has
	// the generation 0 and the declaration "". It is one statement so that it sees one moment.
	SelectEntries(query EntryQuery) Statement
	// SelectProgress gives the progress in the stream's own row, or no row.
	SelectProgress(stream string) Statement
	// SumGenerations gives the sum of all streams' generations, or 0.
	SumGenerations() Statement
	SaveDeclaration(stream string, generation int64, declaration string) Statement
	// SaveCheckpoint sets the progress in the stream's row, and inserts or replaces the rows of
	// the changed partitions. Every batch runs these statements, so there should be few.
	SaveCheckpoint(stream, progress string, changed []PartitionRow) []Statement
	// DeletePartitions deletes the rows of the partitions from first on.
	DeletePartitions(stream string, first int) Statement
}

// StreamRow is the partition that SelectEntries gives for a stream's own row.
const StreamRow = -1

// An EntryQuery chooses what SelectEntries reads.
type EntryQuery struct {
	// Stream is nil for all streams.
	Stream *string
	// SkipDeclarations gives "" for each declaration, which is most of an entry's size.
	SkipDeclarations bool
}

// A PartitionRow is the checkpoint of one partition, as JSON.
type PartitionRow struct {
	Partition int
	Progress  string
}

// An EventRow is one event of a stream's history.
type EventRow struct {
	Kind string
	// Slot is its place in the ring of its kind, and Number its place among all the stream's events.
	Slot, Number int64
	// Event is JSON.
	Event string
}

// HistorySQL keeps a stream's past: its events and its earlier declarations.
type HistorySQL interface {
	// SaveEvent inserts an event, or replaces the one that has its kind and slot.
	SaveEvent(stream string, row EventRow) Statement
	// SelectEvents gives the number and text of up to limit events whose number is below before, highest first.
	// Unless kinds is empty, it gives only those of these kinds.
	SelectEvents(stream string, kinds []string, before int64, limit int) Statement
	// SaveRevision inserts or replaces a declaration.
	SaveRevision(stream string, revision int64, declaration string) Statement
	// SelectRevision gives that declaration, or no row.
	SelectRevision(stream string, revision int64) Statement
}

// RejectSQL reads and deletes rejects. Here and in SettledSQL, a time comes as a time.Time or in Unix microseconds.
type RejectSQL interface {
	// SelectRejects gives each reject's columns after table_name, in the order of their IDs.
	SelectRejects(filter RejectFilter) Statement
	// SelectRejectPage is SelectRejects for the first page only.
	SelectRejectPage(filter RejectFilter, page RejectPage) Statement
	// MeasureRejectPage gives the last ID and the size of that page, or two zeros. It loads no write.
	MeasureRejectPage(filter RejectFilter, page RejectPage) Statement
	CountRejects(filter RejectFilter) Statement
	// TallyRejects gives the progress in the stream's row, and the highest ID of its rejects or 0.
	TallyRejects(stream string) Statement
	DeleteRejects(filter RejectFilter) Statement
}

// A RejectFilter chooses some of a stream's rejects. Exactly one of Range, IDs and Origin is set.
type RejectFilter struct {
	Stream string
	Range  *RejectRange
	IDs    []int64
	Origin *Origin
	// Settled chooses among the settled rejects, and not the open ones. Only the statements that select heed it.
	Settled bool
}

// SettledSQL keeps what became of a shared stream's rejects. Their table has the columns of the open ones.
type SettledSQL interface {
	// KeepDiscarded copies those of some open rejects that are in a log to the settled ones, with an empty write and error.
	KeepDiscarded(filter RejectFilter, logID string) Statement
	// EraseCorrections empties the writes of some settled rejects.
	EraseCorrections(stream string, ids []int64) Statement
	// SelectOutcomes gives the ID, offset, index, time and table of some rejects, ordered by offset and index.
	// A last column is the length of a settled one's write, and 0 for an open one.
	SelectOutcomes(query OutcomeQuery) Statement
	// FindSettled gives the number 1 if the stream has a settled reject, or else no row.
	FindSettled(stream string) Statement
	// DeleteOldSettled deletes up to limit of a partition's settled rejects that are before start, or in another log.
	DeleteOldSettled(stream string, start Origin, limit int) Statement
}

// An OutcomeQuery chooses up to Limit rejects that are for Table or for all tables.
// They lie from the write FromIndex of the record From up to EndOffset, which is exclusive.
type OutcomeQuery struct {
	Stream, Table string
	Settled       bool
	From          Origin
	FromIndex     int
	EndOffset     int64
	Limit         int
}

// A RejectRange is the IDs [First, Last].
type RejectRange struct{ First, Last int64 }

// An Origin is a record, as its rejects name it.
type Origin struct {
	LogID     string
	Partition int
	Offset    int64
}

// A RejectPage bounds a page to Limit rejects. The reject that brings its size to Bytes is its last.
// The size of a reject is Overhead plus the lengths of its write and its error.
type RejectPage struct{ Limit, Bytes, Overhead int }

// DedupSQL keeps the runs in which a stream remembers ids and idempotency keys.
type DedupSQL interface {
	// SelectDedupRuns gives the fields of each DedupRun, in their order.
	SelectDedupRuns(stream string) Statement
	// SaveDedupRun inserts or replaces a run's row.
	SaveDedupRun(stream string, run DedupRun) Statement
	// DeleteDedupRuns deletes the rows of some runs, and their pages.
	DeleteDedupRuns(stream string, ids []int64) []Statement
	// DeleteDedupPages deletes a run's pages from the number first on.
	DeleteDedupPages(stream string, run int64, first int) Statement
}

// A DedupRun is a run's own row. Its times are in Unix microseconds.
type DedupRun struct {
	// ID is random, so that it never names other contents, even after a rollback or a restore.
	ID    int64
	State RunState
	// Pages counts the pages that are stored, from number 0 on.
	Pages   int
	Entries int
	// Oldest and Newest are the range of the entries' append times.
	Oldest, Newest int64
	// Touched is when a server last added to a run that is being built, by that server's clock.
	Touched int64
}

// A RunState says whether a run counts. The values are stored.
type RunState int

// A run that is too large for one transaction is building before it is live, and retired while it is deleted.
const (
	RunLive RunState = iota
	RunBuilding
	RunRetired
)

// CleanupSQL deletes what a stream no longer needs, a bounded number of rows at a time.
type CleanupSQL interface {
	// FindOldDedupEntry gives the number 1 if an entry is from before a time in Unix microseconds, or else no row.
	FindOldDedupEntry(stream string, before int64) Statement
	// DeleteOldDedupEntries deletes up to limit such entries.
	DeleteOldDedupEntries(stream string, before int64, limit int) Statement
	// Erase deletes up to limit of the stream's rows from one of mergeq's tables.
	Erase(from OwnTable, stream string, limit int) Statement
	// EraseTable is Erase for the rows that belong to one table of a shared stream. from is Rejects, SettledRejects or DedupEntries.
	EraseTable(from OwnTable, stream, tableName string, limit int) Statement
}

// An OwnTable is one of mergeq's tables, named without schema or prefix.
type OwnTable string

// The tables in which a stream has any number of rows.
const (
	Rejects        OwnTable = "rejects"
	SettledRejects OwnTable = "settled_rejects"
	DedupEntries   OwnTable = "memos"
	DedupRuns      OwnTable = "dedup_runs"
	DedupPages     OwnTable = "dedup_pages"
	History        OwnTable = "history"
	Revisions      OwnTable = "revisions"
)

// PairingSQL reads and writes the one row that says which queue the database belongs with.
type PairingSQL interface {
	SelectPairing() Statement
	// SwapPairing sets the row's text if that is exactly old.
	SwapPairing(old, text string) Statement
}
