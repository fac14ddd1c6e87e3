package database

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"

	"mergeq/database/backend"
)

// A Checkpoint is how far a stream's log has been applied. It commits with the rows.
//
// It is stored as JSON: each of its Partitions in a row of its own, and the rest in the stream's row.
type Checkpoint struct {
	// Serial counts the commits.
	Serial int64 `json:"serial"`
	// LogID names the topic that the offsets are in, so that one that replaced it cannot pass for it.
	LogID string `json:"log_id"`
	// Partitions is indexed by the partition's number.
	Partitions []PartitionCheckpoint `json:"-"`
	// Seeks counts the times that an offset was moved without applying records, so that a running update notices a seek.
	Seeks int64 `json:"seeks,omitzero"`
	// Newest is the latest append time that has been applied.
	Newest      time.Time `json:"newest,omitzero"`
	LastSuccess time.Time `json:"last_success,omitzero"`
	// LastClaim is when a server last took the turn to update automatically.
	LastClaim time.Time `json:"last_claim,omitzero"`
	// Forced is when a definition was last forced past a backlog. Records that were appended
	// by then are read under today's definition, whatever revision they name.
	Forced time.Time `json:"forced,omitzero"`
	// Failure is why the last update failed. It is kept here to outlast the offset store.
	Failure Failure `json:"failure,omitzero"`
	// LegacyKeysUntil is set by the migration from format 1, in Unix microseconds. See LedgerReader.LegacyKeysUntil.
	LegacyKeysUntil *int64 `json:"legacy_keys_until,omitzero"`
	// Shared is set once a table has joined a shared stream. From then on the ledger keeps what a fill needs.
	Shared bool `json:"shared,omitzero"`
	// LastDirect is when a shared stream last applied a write that is not in its log.
	LastDirect time.Time `json:"last_direct,omitzero"`
	// LogAge dates the start of a foreign topic, whose records' own times cannot be trusted.
	LogAge LogAge `json:"log_age,omitzero"`
	// Untimed is set once a batch has ended with a record whose time is another program's, and so could not move Newest.
	Untimed bool `json:"untimed,omitzero"`
	// Milestone dates the backlog of a stream that is Untimed or reads a foreign topic.
	Milestone Milestone `json:"milestone,omitzero"`

	// The Ledger keeps these: how many rejects there are, the last ID given to one, and how many events there have been.
	Rejects      int64 `json:"rejects,omitzero"`
	LastRejectID int64 `json:"last_reject_id,omitzero"`
	Events       int64 `json:"events,omitzero"`
	// EventsByKind is how many events each ring of the history has been given.
	EventsByKind map[string]int64 `json:"events_by_kind,omitempty"`
}

// A LogAge is what the server's clock has shown of a log. The zero LogAge knows nothing.
type LogAge struct {
	// Since is a time that no record in the log was appended before.
	Since time.Time `json:"since,omitzero"`
	// Ends are where the partitions ended just after SeenAt. Once the log has lost every record before them, SeenAt becomes Since.
	Ends   []int64   `json:"ends,omitempty"`
	SeenAt time.Time `json:"seen_at,omitzero"`
}

// A Milestone is where a log's partitions ended just after some time on the server's clock.
// Once the checkpoint has passed it, every record that is still to be applied was appended after that time.
type Milestone struct {
	LogID string    `json:"log_id"`
	Ends  []int64   `json:"ends,omitempty"`
	At    time.Time `json:"at"`
}

// A streamProgress is the JSON in a stream's own row.
type streamProgress struct {
	Checkpoint
	// PartitionCount is how many rows of partitions were stored with it, so that the loss of the last one shows.
	PartitionCount int `json:"partition_count,omitzero"`
}

// A Failure is why an update failed. The zero Failure means that it did not.
type Failure struct {
	Message string `json:"message"`
	Gap     bool   `json:"gap,omitzero"`
}

// A PartitionCheckpoint is the checkpoint of one partition.
type PartitionCheckpoint struct {
	// Offset is the first that has not been applied.
	Offset int64 `json:"offset"`
	Paused bool  `json:"paused,omitzero"`
	// Last is the last record applied, in whole or in part. Reading it again shows whether the log lost its end and then grew again.
	Last *Mark `json:"last,omitzero"`
	// Partial is how much of the record at Offset has been applied.
	Partial Partial `json:"partial,omitzero"`
	// ReplayTo is where the partition stood before it was moved back. The records below it
	// have had their first application, so they are now read under today's definition.
	ReplayTo int64 `json:"replay_to,omitzero"`
	// SkippedTo is past the last record that a seek or a gap passed over. Every later record below Offset was applied.
	SkippedTo int64 `json:"skipped_to,omitzero"`
	// IDSince is past the last record that a shared stream applied under another id than today's, or under none.
	IDSince int64 `json:"id_since,omitzero"`
	// QueuedTo is past the last record that a table in direct mode had to queue. It lets a
	// direct write know of a backlog without asking the queue.
	QueuedTo int64 `json:"queued_to,omitzero"`
	// Trimmed is the last record trimmed. It shows whether the log still holds every record since some time.
	Trimmed *Mark `json:"trimmed,omitzero"`
	// Producers are those whose records have lately been applied.
	Producers []Producer `json:"producers,omitempty"`
	// Tables holds, by name, the tables of a shared stream that joined it after the start of the partition.
	Tables map[string]TableCheckpoint `json:"tables,omitempty"`
	// Skipped is the writes in a shared stream's log that no table got: those that a seek or a gap passed over,
	// and records that the queue stored twice. The ranges are in order, and none touches another.
	Skipped []PlaceRange `json:"skipped,omitempty"`
}

// A Partial is the first part of a record that a batch ended inside. The zero Partial is none.
type Partial struct {
	// Writes is the index of the first write that has not been applied.
	Writes int `json:"writes"`
	// Verdict is what deduplication decided about the whole record, with its first part.
	Verdict Verdict `json:"verdict,omitzero"`
}

// A Verdict is what a record's sequence number and idempotency key say of it. The values are stored.
type Verdict uint8

// The verdicts.
const (
	FirstArrival Verdict = iota
	Duplicate
	// KeyReused is a record whose idempotency key came earlier with other writes.
	KeyReused
)

// A Mark identifies a record.
type Mark struct {
	Offset int64     `json:"offset"`
	Time   time.Time `json:"time"`
	Hash   uint64    `json:"hash,string"`
}

// A Producer is what has been applied from one Kafka producer in one partition.
type Producer struct {
	ID uint64    `json:"id,string"`
	At time.Time `json:"at"`
	// Every sequence number up to Highest has been applied, except those in Holes.
	Highest uint64 `json:"highest"`
	Holes   []Hole `json:"holes,omitempty"`
}

// A Hole is the sequence numbers [From, To).
type Hole struct {
	From uint64 `json:"from"`
	To   uint64 `json:"to"`
}

// Offset returns the first offset of a partition that has not been applied.
func (c *Checkpoint) Offset(partition int) int64 { return c.Partitions[partition].Offset }

// Cover extends the checkpoint to so many partitions. A new partition starts at 0.
func (c *Checkpoint) Cover(partitions int) {
	for len(c.Partitions) < partitions {
		c.Partitions = append(c.Partitions, PartitionCheckpoint{})
	}
}

// Checkpoints returns the checkpoints of at least the named streams that have one, with one query.
func (db *DB) Checkpoints(ctx context.Context, names ...string) (map[string]*Checkpoint, error) {
	query := backend.EntryQuery{SkipDeclarations: true}
	if len(names) == 1 {
		query.Stream = &names[0]
	}
	entries, err := db.readEntries(ctx, query)
	if err != nil {
		return nil, err
	}
	checkpoints := make(map[string]*Checkpoint, len(entries))
	for i := range entries {
		checkpoints[entries[i].Name] = &entries[i].Checkpoint
	}
	return checkpoints, nil
}

// Serial returns the Serial of a stream's checkpoint, or ErrNoTable. It reads no partition's row.
func (db *DB) Serial(ctx context.Context, name string) (int64, error) {
	texts, err := readColumn[[]byte](ctx, db, db.engine.Dialect().SelectProgress(name))
	if err != nil {
		return 0, err
	}
	if len(texts) == 0 {
		return 0, ErrNoTable
	}
	var progress streamProgress
	if err := json.Unmarshal(texts[0], &progress); err != nil {
		return 0, err
	}
	return progress.Serial, nil
}

// saveCheckpoint stores the stream's row, and the rows of just those partitions that have changed.
func (l *Ledger) saveCheckpoint() error {
	progress, err := json.Marshal(&streamProgress{Checkpoint: l.Checkpoint, PartitionCount: len(l.Checkpoint.Partitions)})
	if err != nil {
		return err
	}
	changed, err := l.changedPartitions()
	if err != nil {
		return err
	}
	if err := l.group.checkSave(changed); err != nil {
		return err
	}
	statements := l.session.sql.SaveCheckpoint(l.Name, string(progress), changed)
	if count := len(l.Checkpoint.Partitions); count < len(l.storedPartitions) {
		statements = append(statements, l.session.sql.DeletePartitions(l.Name, count))
	}
	l.session.execAtCommit(statements...)
	return nil
}

func (l *Ledger) changedPartitions() ([]backend.PartitionRow, error) {
	var changed []backend.PartitionRow
	for p := range l.Checkpoint.Partitions {
		progress, err := json.Marshal(&l.Checkpoint.Partitions[p])
		if err != nil {
			return nil, err
		}
		if p >= len(l.storedPartitions) || string(progress) != l.storedPartitions[p] {
			changed = append(changed, backend.PartitionRow{Partition: p, Progress: string(progress)})
		}
	}
	return changed, nil
}
