package database

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"mergeq/table"
)

// A Declaration is what a name stands for. Streams and tables share one set of names, so there are three kinds.
//
//   - A table with its own stream has a resolved Definition, and the Shape that it was resolved against.
//   - A shared stream has Stream and Tables. One lock, one generation and one revision cover them all.
//   - A table that a shared stream feeds has a Definition that names the stream. Its entry reserves the name,
//     and remembers the last definition after the table has left. Updates and reads use the copy in the stream's Tables.
type Declaration struct {
	Definition table.Definition `json:"definition,omitzero"`
	Shape      *table.Shape     `json:"shape,omitzero"`
	// Created is set if mergeq created the database's table, and so may add columns to it.
	Created bool `json:"created,omitzero"`

	Stream *table.StreamDefinition `json:"stream,omitzero"`
	// Tables is in the order of their names.
	Tables []FedTable `json:"tables,omitzero"`
	// PartitionType is set when the first table joins a stream with PartitionBy, and holds until the stream is purged.
	PartitionType table.PartitionType `json:"partition_type,omitzero"`

	Withdrawn bool `json:"withdrawn,omitzero"`
	// Purged is set on a withdrawn stream whose topic, rejects, dedup entries and history are gone.
	// Only then may the name be declared as another kind.
	Purged bool `json:"purged,omitzero"`
}

// A ResolvedTable is a resolved definition, with the shape that it was resolved against.
type ResolvedTable struct {
	Definition table.Definition `json:"definition"`
	Shape      *table.Shape     `json:"shape"`
}

// A FedTable is one of a shared stream's tables.
type FedTable struct {
	ResolvedTable
	// Joined is the stream's generation just before the table joined. It tells the table from an earlier one of the same name.
	Joined int64 `json:"joined"`
	// First is the table as it joined, or nil if it has not been changed since.
	First *ResolvedTable `json:"first,omitzero"`
}

// FedBy returns the shared stream that feeds the declared table, or last fed it. It is "" for the other kinds.
func (d *Declaration) FedBy() string { return d.Definition.Stream }

// Settings returns the settings of the stream, whether that is shared or a table's own.
func (d *Declaration) Settings() *table.StreamSettings {
	if d.Stream != nil {
		return &d.Stream.StreamSettings
	}
	return &d.Definition.StreamSettings
}

// Foreign reports whether the stream reads someone else's topic.
func (d *Declaration) Foreign() bool { return d.Stream != nil && d.Stream.Topic != "" }

// Table returns the shared stream's table with a name, or nil.
func (d *Declaration) Table(name string) *FedTable {
	i := slices.IndexFunc(d.Tables, func(t FedTable) bool { return t.Definition.Name == name })
	if i < 0 {
		return nil
	}
	return &d.Tables[i]
}

// Equal reports whether two declarations would be stored alike.
func (d *Declaration) Equal(other *Declaration) bool {
	a, errA := json.Marshal(d, json.Deterministic(true))
	b, errB := json.Marshal(other, json.Deterministic(true))
	return errA == nil && errB == nil && bytes.Equal(a, b)
}

// Declaration returns the entry's declaration. A name that was never declared counts as
// withdrawn and purged, and has no Shape.
func (e *Entry) Declaration() (Declaration, error) { return parseDeclaration(e.Name, e.declaration) }

func parseDeclaration(name, text string) (Declaration, error) {
	if text == "" {
		return Declaration{Withdrawn: true, Purged: true}, nil
	}
	var d Declaration
	if err := json.Unmarshal([]byte(text), &d); err != nil {
		return Declaration{}, fmt.Errorf("read the definition of %s: %w", name, err)
	}
	return d, nil
}

// setDeclaration replaces the declaration in memory, and raises the generation.
func (e *Entry) setDeclaration(d Declaration) error {
	text, err := json.Marshal(d)
	if err != nil {
		return err
	}
	e.declaration = string(text)
	// A count alone would repeat after a restore, and a server could keep the definition that was lost.
	e.Generation = max(e.Generation+1, time.Now().UnixMilli())
	return nil
}

// Declare replaces the stream's declaration, as of the commit.
func (l *Ledger) Declare(d Declaration) error {
	l.declared = true
	return l.setDeclaration(d)
}

// A LockedName is a second entry that a transaction holds: that of a table which its stream feeds.
type LockedName struct {
	Entry
	session *session
}

// LockName locks another entry until the transaction ends, and creates it if the name is new.
// The transaction holds its stream's lock already, so it waits only for LockWait, and then returns ErrLocked.
func (l *Ledger) LockName(ctx context.Context, name string) (*LockedName, error) {
	if err := l.session.Lock(ctx, name); err != nil {
		return nil, fmt.Errorf("database: lock the name %s: %w", name, err)
	}
	reader, err := openLedger(ctx, l.session, name)
	if err != nil {
		return nil, err
	}
	return &LockedName{Entry: reader.Entry, session: l.session}, nil
}

// Declare replaces the entry's declaration, in the transaction that holds it.
func (n *LockedName) Declare(ctx context.Context, d Declaration) error {
	if err := n.setDeclaration(d); err != nil {
		return err
	}
	if err := n.session.exec(ctx, n.session.sql.SaveDeclaration(n.Name, n.Generation, n.declaration)); err != nil {
		return fmt.Errorf("database: store the definition of %s: %w", n.Name, err)
	}
	return nil
}

// KeepRevision stores a declaration that is being replaced, for the records that it accepted.
func (l *Ledger) KeepRevision(ctx context.Context, revision uint64, d Declaration) error {
	text, err := json.Marshal(d)
	if err != nil {
		return err
	}
	save := l.session.sql.SaveRevision(l.Name, int64(revision), string(text))
	if err := l.session.exec(ctx, save); err != nil {
		return fmt.Errorf("database: keep the earlier definition: %w", err)
	}
	return nil
}

// Revision returns a declaration that KeepRevision stored, or ErrNoRevision.
func (db *DB) Revision(ctx context.Context, name string, revision uint64) (Declaration, error) {
	texts, err := readColumn[string](ctx, db, db.engine.Dialect().SelectRevision(name, int64(revision)))
	if err != nil {
		return Declaration{}, err
	}
	if len(texts) == 0 {
		return Declaration{}, ErrNoRevision
	}
	return parseDeclaration(name, texts[0])
}
