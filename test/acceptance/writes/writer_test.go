package writes

import (
	"encoding/json"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/client"
	"mergeq/test/apptest"
)

func TestTheGoWriterSendsAllButTheBadWrites(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.With(apptest.Counter, `"partitions": 2`))
		c := &client.Client{URL: table.Server.URL}
		var failures []*client.WriteError
		w := c.NewWriter("t", client.WriterOptions{Linger: time.Hour, OnError: func(err *client.WriteError) { failures = append(failures, err) }})
		for i := range 1000 {
			write := map[string]any{"k": fmt.Sprint(i % 10), "n": 1}
			if i%10 == 3 {
				write["n"] = fmt.Sprint("bad ", i)
			}
			require.NoError(t, w.Write(t.Context(), write))
		}
		var problem *client.Problem
		require.ErrorAs(t, w.WriteAndWait(t.Context(), json.RawMessage(`{"k": "0", "other": 1}`)), &problem)
		assert.Equal(t, client.ErrorCodeInvalidWrite, problem.Code)
		assert.Equal(t, "other", problem.Column)
		require.NoError(t, w.Close(t.Context()))

		require.Len(t, failures, 100)
		for i, failure := range failures {
			value := fmt.Sprintf(`"bad %d"`, 10*i+3)
			assert.JSONEq(t, `{"k": "3", "n": `+value+`}`, string(failure.Writes[0]))
			assert.ErrorContains(t, failure, value)
		}
		table.Update()
		var sums []int
		for row, err := range client.ReadRows[struct{ N int }](t.Context(), c, "t", client.RowQuery{Limit: 4}) {
			require.NoError(t, err)
			sums = append(sums, row.N)
		}
		assert.Equal(t, []int{100, 100, 100, 100, 100, 100, 100, 100, 100}, sums)
	})
}

func TestTheGoClientKeepsEveryDigit(t *testing.T) {
	type account struct {
		Key     string      `json:"k"`
		Units   int64       `json:"units"`
		Balance json.Number `json:"balance"`
		At      time.Time   `json:"at"`
	}
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", `{"key": ["k"], "columns": [{"name": "k", "type": "text"}, {"name": "units", "type": "int", "merge": "sum"},
			{"name": "balance", "type": "decimal", "merge": "sum"}, {"name": "at", "type": "timestamp"}]}`)
		c := &client.Client{URL: table.Server.URL}
		const key = "a/b?&é"
		at := time.Date(2027, 1, 2, 3, 4, 5, 6000, time.FixedZone("", 3600))
		w := c.NewWriter("t", client.WriterOptions{})
		require.NoError(t, w.Write(t.Context(), account{key, math.MaxInt64 - 1, "12345678901234567890.123456788", at}))
		require.NoError(t, w.Write(t.Context(), account{key, 1, "0.000000001", at}))
		require.NoError(t, w.Close(t.Context()))

		read := func(pending bool) (account, bool) {
			row, found, err := client.ReadRow[account](t.Context(), c, "t", client.RowQuery{Key: []string{key}, Pending: pending})
			require.NoError(t, err)
			return row, found
		}
		want := account{key, math.MaxInt64, "12345678901234567890.123456789", at.UTC()}
		_, found := read(false)
		assert.False(t, found)
		pending, _ := read(true)
		assert.Equal(t, want, pending)
		table.Update()
		stored, found := read(false)
		assert.True(t, found)
		assert.Equal(t, want, stored)
	})
}
