package client

import (
	"encoding/json"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReadRowsFetchesPagesAsTheyAreNeeded(t *testing.T) {
	queries := make(chan string, 10)
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		queries <- r.URL.RawQuery
		pages := map[string]string{"": `{"rows": [{"n": 9007199254740993}], "next": "b"}`, "b": `{"rows": [], "next": "c"}`, "c": `{"rows": [{"n": 2}], "next": null}`}
		_, _ = io.WriteString(w, pages[r.URL.Query().Get("cursor")])
	})
	rows := ReadRows[object](t.Context(), c, "t", RowQuery{Key: []string{"k"}})
	var all []any
	for row, err := range rows {
		require.NoError(t, err)
		all = append(all, row["n"])
	}
	assert.Equal(t, []any{json.Number("9007199254740993"), json.Number("2")}, all)
	assert.Equal(t, []string{"key=k", "cursor=b&key=k", "cursor=c&key=k"}, []string{<-queries, <-queries, <-queries})

	for _, err := range rows {
		require.NoError(t, err)
		break
	}
	assert.Equal(t, "key=k", <-queries)
	assert.Empty(t, queries)
}

func TestReadRowsEndsAtAnError(t *testing.T) {
	for _, c := range []*Client{answering(t, 404, ""), answering(t, 200, `{"rows": [{"n": 1.5}, {"n": 1}], "next": "b"}`)} {
		var errs []error
		for _, err := range ReadRows[numbered](t.Context(), c, "t", RowQuery{}) {
			errs = append(errs, err)
		}
		require.Len(t, errs, 1)
		assert.Error(t, errs[0])
	}
}

func TestReadRowTakesNoRowOfSeveral(t *testing.T) {
	c := answering(t, 200, `{"rows": [{"n": 1}, {"n": 2}], "next": null}`)
	_, found, err := ReadRow[numbered](t.Context(), c, "t", RowQuery{Key: []string{"k"}})
	assert.ErrorContains(t, err, "several rows")
	assert.False(t, found)
	_, _, err = ReadRow[numbered](t.Context(), c, "t", RowQuery{})
	assert.ErrorContains(t, err, "needs its Key")
}
