package database

import (
	"cmp"
	"context"
	"math"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mergeq/database/backend"
)

// HistoryLength is how many events of each kind a stream keeps. Every kind has a ring of its own, so that nothing
// frequent, be it updates or a script's pauses, can push out something rare, such as a seek that skipped records.
const HistoryLength = 1000

// An Event is an entry in a stream's history. It is stored as JSON.
type Event interface {
	// EventKind names the ring that the event goes in.
	EventKind() string
}

// AddEvent puts an event in the stream's history, in place of the oldest of its kind if that ring is full.
// It is stored by the commit.
func (l *Ledger) AddEvent(event Event) error {
	text, err := json.Marshal(event)
	if err != nil {
		return err
	}
	cp := &l.Checkpoint
	if cp.EventsByKind == nil {
		cp.EventsByKind = map[string]int64{}
	}
	kind := event.EventKind()
	slot := cp.EventsByKind[kind] % HistoryLength
	cp.EventsByKind[kind]++
	cp.Events++
	row := backend.EventRow{Kind: kind, Slot: slot, Number: cp.Events, Event: string(text)}
	l.session.execAtCommit(l.session.sql.SaveEvent(l.Name, row))
	return nil
}

// A HistoryQuery chooses a page of a stream's events.
type HistoryQuery struct {
	// Kinds is empty for all.
	Kinds []string
	// Before is the Next of the page before, or 0 for the first page.
	Before int64
	// Limit is at least 1.
	Limit int
}

// A HistoryPage is some of a stream's events, newest first.
type HistoryPage struct {
	Events []jsontext.Value
	// Next is 0 on the last page.
	Next int64
}

// History returns a page of a stream's events. Those that are added meanwhile do not shift the later pages.
func (db *DB) History(ctx context.Context, name string, query HistoryQuery) (HistoryPage, error) {
	before := cmp.Or(query.Before, math.MaxInt64)
	// The extra event shows whether there is another page.
	statement := db.engine.Dialect().SelectEvents(name, query.Kinds, before, query.Limit+1)
	rows, err := read(ctx, db, db.engine.Connect, func(ctx context.Context, s *session) ([]numberedEvent, error) {
		return backend.Collect(ctx, s, scanNumberedEvent, statement.SQL, statement.Args...)
	})
	if err != nil {
		return HistoryPage{}, err
	}
	var page HistoryPage
	if len(rows) > query.Limit {
		rows = rows[:query.Limit]
		page.Next = rows[query.Limit-1].number
	}
	for _, row := range rows {
		page.Events = append(page.Events, row.text)
	}
	return page, nil
}

type numberedEvent struct {
	number int64
	text   []byte
}

func scanNumberedEvent(row backend.Scanner) (numberedEvent, error) {
	var e numberedEvent
	err := row.Scan(&e.number, &e.text)
	return e, err
}
