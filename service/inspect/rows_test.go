package inspect_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/service/inspect"
	"mergeq/service/intake"
	"mergeq/service/mempool"
	"mergeq/service/servicetest"
)

// unlimited returns a reservation that grants whatever is asked of it.
func unlimited() *mempool.Reservation { return new(mempool.Reservation) }

// show returns a counter's rows as "a=1 b=2".
func show(page inspect.Page) string {
	var rows []string
	for _, row := range page.Rows {
		rows = append(rows, fmt.Sprintf("%s=%d", row[0].S, row[1].N))
	}
	return strings.Join(rows, " ")
}

// pages follows the cursors through all of a table.
func (f fixture) pages(limit int, memory *mempool.Reservation) []inspect.Page {
	f.t.Helper()
	var pages []inspect.Page
	cursor := ""
	for {
		page, err := f.Inspect.Rows(f.t.Context(), "t", inspect.Selection{Cursor: cursor, Limit: limit}, memory)
		require.NoError(f.t, err)
		memory.Release()
		pages = append(pages, page)
		if page.Next == "" {
			return pages
		}
		cursor = page.Next
	}
}

func (f fixture) pending(key string) string {
	f.t.Helper()
	page, err := f.Inspect.Pending(f.t.Context(), "t", []string{key}, unlimited())
	require.NoError(f.t, err)
	return show(page)
}

func TestPagesHoldEachRowOnceInKeyOrder(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.in.Exec("INSERT INTO t VALUES ('d', 4), ('b', 2), ('a', 1), ('c', 3)")
		pages := f.pages(2, unlimited())
		require.Len(t, pages, 2, "a last page that is full has no cursor")
		assert.Equal(t, "a=1 b=2", show(pages[0]))
		assert.Equal(t, "c=3 d=4", show(pages[1]))

		_, err := f.Inspect.Rows(t.Context(), "t", inspect.Selection{Cursor: "not a cursor", Limit: 2}, unlimited())
		servicetest.RequireFault(t, err, fault.InvalidParameter)
	})
}

func TestAPageEndsEarlyWhenMemoryIsShort(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		const rows = 8
		for i := range rows {
			f.in.Exec(fmt.Sprintf("INSERT INTO t VALUES ('%d' || hex(zeroblob(75000)), %d)", i, i))
		}
		pool := mempool.New(2 << 20)
		other, own := pool.Reserve(), pool.Reserve()
		require.NoError(t, other.Ensure(1<<20))

		pages := f.pages(rows, &own)
		assert.Greater(t, len(pages), 1)
		var numbers []int64
		for _, page := range pages {
			for _, row := range page.Rows {
				numbers = append(numbers, row[1].N)
			}
		}
		assert.Equal(t, []int64{0, 1, 2, 3, 4, 5, 6, 7}, numbers)
	})
}

func TestAPendingRowIsWhatAnUpdateWillStore(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		retried := intake.Request{Body: []byte(`{"k": "a", "n": 10}`), IdempotencyKey: "once"}
		send := func() {
			_, err := f.Intake.Write(t.Context(), f.Catalog.Cached("t"), retried)
			require.NoError(t, err)
		}
		send()
		f.Update("t")
		f.Pause("t")
		send()
		f.Write("t", addOne+`{"k": "b", "n": 5}`)

		assert.Equal(t, "a=11", f.pending("a"))
		assert.Equal(t, "b=5", f.pending("b"))
		assert.Empty(t, f.pending("c"))
		stored, err := f.Inspect.Rows(t.Context(), "t", inspect.Selection{Key: []string{"a"}}, unlimited())
		require.NoError(t, err)
		assert.Equal(t, "a=10", show(stored), "the read changes nothing")

		f.Resume("t")
		f.Update("t")
		assert.Equal(t, "a=11 b=5", show(f.pages(10, unlimited())[0]))
	})
}

func TestAPendingDeleteHidesTheStoredRow(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.Declare("t", servicetest.Counter+`, "ops": ["merge", "delete"]`)
		f.in.Exec("INSERT INTO t VALUES ('a', 10)")
		f.Write("t", `{"$op": "delete", "k": "a"}`)
		assert.Empty(t, f.pending("a"))
		f.Write("t", addOne)
		assert.Equal(t, "a=1", f.pending("a"))
	})
}

func TestMergedShowsARangeAloneAndWhole(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		counter := f.Catalog.CachedTable("t")
		f.Write("t", `{"k": "a", "n": 10}`)
		f.Update("t")
		f.Write("t", addOne+addOne)
		page, err := f.Inspect.Merged(t.Context(), counter, inspect.Range{From: checkpoint.Stored, To: checkpoint.Latest}, unlimited())
		require.NoError(t, err)
		assert.Equal(t, "a=2", show(page))

		_, err = f.Admin.Trim(t.Context(), "t", checkpoint.Stored)
		require.NoError(t, err)
		first, err := checkpoint.ParsePosition("0", checkpoint.Now())
		require.NoError(t, err)
		_, err = f.Inspect.Merged(t.Context(), counter, inspect.Range{From: first, To: checkpoint.Latest}, unlimited())
		servicetest.RequireFault(t, err, fault.InvalidParameter)
	})
}

func TestRejectsOfOneKeyComeInPages(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.Write("t", strings.Repeat(`{"k": "x", "n": -1} {"k": "y", "n": -1}`, 3))
		f.Update("t")

		query := inspect.RejectQuery{Key: []string{"x"}, After: 1, Limit: 1}
		page, err := f.Inspect.Rejects(t.Context(), f.Catalog.Cached("t"), query, unlimited())
		require.NoError(t, err)
		require.Len(t, page.Rejects, 1)
		assert.EqualValues(t, 3, page.Rejects[0].ID)
		assert.True(t, page.More)
		assert.EqualValues(t, 3, page.Count, "the tally covers every page")
		assert.EqualValues(t, 5, page.LastID)
	})
}
