package databasetest

import (
	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"mergeq/database"
)

// An Event is an entry for a history.
type Event struct {
	Kind string `json:"kind"`
	N    int    `json:"n"`
}

// EventKind implements database.Event.
func (e Event) EventKind() string { return e.Kind }

// history returns a page of a stream's events, and its Next.
func (f *fixture) history(stream string, query database.HistoryQuery) ([]Event, int64) {
	page, err := f.db.History(f.Context(), stream, query)
	require.NoError(f, err)
	events := make([]Event, len(page.Events))
	for i, text := range page.Events {
		require.NoError(f, json.Unmarshal(text, &events[i]))
	}
	return events, page.Next
}

func historyHasARingForEachKind(f *fixture) {
	f.commit(func(tx *database.Tx) { require.NoError(f, tx.AddEvent(Event{Kind: "seek"})) })
	f.commit(func(tx *database.Tx) {
		for n := range database.HistoryLength + 1 {
			require.NoError(f, tx.AddEvent(Event{"update", n}))
		}
	})
	f.commit(func(tx *database.Tx) { require.NoError(f, tx.AddEvent(Event{"seek", 1})) })

	want := []Event{{"seek", 1}}
	for n := database.HistoryLength; n > 0; n-- {
		want = append(want, Event{"update", n})
	}
	events, _ := f.history(f.Name(), database.HistoryQuery{Limit: 2 * database.HistoryLength})
	require.Equal(f, append(want, Event{"seek", 0}), events)
}

func historyIsPagedAndFiltered(f *fixture) {
	f.commit(func(tx *database.Tx) {
		for n, kind := range []string{"seek", "update", "gap", "seek", "update", "gap"} {
			require.NoError(f, tx.AddEvent(Event{kind, n}))
		}
	})
	query := database.HistoryQuery{Kinds: []string{"gap", "seek"}, Limit: 2}
	events, next := f.history(f.Name(), query)
	require.Equal(f, []Event{{"gap", 5}, {"seek", 3}}, events)

	f.commit(func(tx *database.Tx) { require.NoError(f, tx.AddEvent(Event{"seek", 6})) })
	query.Before = next
	events, next = f.history(f.Name(), query)
	require.Equal(f, []Event{{"gap", 2}, {"seek", 0}}, events)
	require.Zero(f, next, "a full page can be the last")
}
