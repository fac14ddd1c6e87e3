package httpapi_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/test/apptest"
)

func TestHistoryIsPagedAndFilteredByKind(t *testing.T) {
	counter := apptest.New(t, apptest.Embedded).Start().Declare("counter", apptest.With(apptest.Counter, `"partitions": 2`))
	counter.Do(200, http.MethodPost, "/pause?partition=1", "")
	counter.Do(200, http.MethodPost, "/pause", "")
	counter.Do(200, http.MethodPost, "/seek", `{"to": "stored"}`)
	counter.Do(200, http.MethodPost, "/resume?partition=1", "")
	assert.Equal(t, `[["resume","seek","pause","pause"],null]`, counter.Get("/updates").Get("[updates.#.kind,next]").Raw)

	const pauses = "/updates?kind=pause&kind=resume&limit=2"
	first := counter.Get(pauses)
	assert.Equal(t, `[[[1],[0]],[[0],[0,1]]]`, first.Get("[updates.#.changed,updates.#.paused]").Raw)
	last := counter.Get(pauses + "&cursor=" + first.Get("next").Str)
	assert.Equal(t, `[[[1]],null]`, last.Get("[updates.#.changed,next]").Raw)

	assert.JSONEq(t, `{"updates": [], "next": null}`, counter.Get("/updates?kind=gap").Body)
	counter.Do(422, http.MethodGet, "/updates?kind=skip", "")
	counter.Do(422, http.MethodGet, "/updates?cursor=x", "")
}
