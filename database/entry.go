package database

import (
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"mergeq/table"
)

// An Entry is what the ledger holds for one table name.
type Entry struct {
	Name string
	// Generation grows with each change to the declaration.
	Generation int64
	Checkpoint Checkpoint

	declaration string
}

// A Declaration is a resolved definition, with the shape that it was resolved against.
type Declaration struct {
	Definition table.Definition `json:"definition"`
	Shape      *table.Shape     `json:"shape"`
	// Created is set if mergeq created the database's table, and so may add columns to it.
	Created   bool `json:"created,omitzero"`
	Withdrawn bool `json:"withdrawn,omitzero"`
	// Purged is set on a withdrawn table whose topic, rejects, memos and history are gone.
	Purged bool `json:"purged,omitzero"`
}

// Declaration returns the table's declaration. A name that was never declared counts as
// withdrawn and purged, and has no Shape.
func (e *Entry) Declaration() (d Declaration, err error) {
	if e.declaration == "" {
		return Declaration{Withdrawn: true, Purged: true}, nil
	}
	if err = json.Unmarshal([]byte(e.declaration), &d); err != nil {
		err = fmt.Errorf("read the definition of %s: %w", e.Name, err)
	}
	return d, err
}

// A Checkpoint is how far a table's log has been applied. It commits with the rows.
type Checkpoint struct {
	// Serial counts the commits.
	Serial     int64                 `json:"serial"`
	LogID      string                `json:"log_id"`
	Partitions []PartitionCheckpoint `json:"partitions"`
	// Seeks counts the moves that applied nothing, so that a running update notices one.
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

	Rejects      int64 `json:"rejects,omitzero"`
	LastRejectID int64 `json:"last_reject_id,omitzero"`
	Events       int64 `json:"events,omitzero"`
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
	// Last is the last record applied, in whole or in part. It exposes a log that was cut and grew again.
	Last *Mark `json:"last,omitzero"`
	// Partial is how much of the record at Offset has been applied.
	Partial Partial `json:"partial,omitzero"`
	// ReplayTo is where the partition stood before it was moved back. The records below it
	// have had their first application, so they are now read under today's definition.
	ReplayTo int64 `json:"replay_to,omitzero"`
	// QueuedTo is past the last record that a table in direct mode had to queue. It lets a
	// direct write know of a backlog without asking the queue.
	QueuedTo int64 `json:"queued_to,omitzero"`
	// Trimmed is the last record trimmed. It tells whether the log still holds all since some time.
	Trimmed *Mark `json:"trimmed,omitzero"`
	// Producers are those whose records have lately been applied.
	Producers []Producer `json:"producers,omitempty"`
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
	// Every sequence number up to Highest has come, but for the Holes.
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

const selectEntries = "SELECT name, revision, declaration, progress FROM own.tables"

func scanEntry(scan func(...any) error) (e Entry, err error) {
	var checkpoint []byte
	if err = scan(&e.Name, &e.Generation, &e.declaration, &checkpoint); err == nil {
		err = json.Unmarshal(checkpoint, &e.Checkpoint)
	}
	return e, err
}
