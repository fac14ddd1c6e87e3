package admin_test

import (
	"testing"
	"testing/synctest"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/service/servicetest"
)

const addOne = `{"k": "a", "n": 1}`

// A fixture is a server with the counter t, which rejects a negative sum.
type fixture struct {
	*servicetest.Server
	in *servicetest.Install
	t  *testing.T
}

// withCounter runs a test on a fake clock, with a new fixture.
func withCounter(t *testing.T, test func(*testing.T, fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		in := servicetest.New(t)
		in.Exec(servicetest.CheckedCounter)
		f := fixture{Server: in.Start(), in: in, t: t}
		f.Declare("t", servicetest.Counter)
		test(t, f)
	})
}

// queue queues so many records that each add one.
func (f fixture) queue(records int) {
	for range records {
		f.Write("t", addOne)
	}
}

func (f fixture) sum() int64 { return f.in.Number("SELECT sum(n) FROM t") }

// lastEvent returns the newest event in the history, without its time.
func (f fixture) lastEvent() string {
	f.t.Helper()
	history, err := f.Inspect.History(f.t.Context(), f.Catalog.Cached("t"), database.HistoryQuery{Limit: 1})
	require.NoError(f.t, err)
	require.Len(f.t, history.Events, 1)
	var event map[string]any
	require.NoError(f.t, json.Unmarshal(history.Events[0], &event))
	delete(event, "at")
	text, err := json.Marshal(event)
	require.NoError(f.t, err)
	return string(text)
}
