package metrics_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/httpapi/metrics"
	"mergeq/service"
	"mergeq/service/apply"
	"mergeq/service/servicetest"
	"mergeq/table"
)

func TestAFillCountsNoWriteAgain(t *testing.T) {
	const fed = `"stream": "s", "start": "earliest", "where": {"k": "a"}, ` + servicetest.Counter
	measured := metrics.New()
	server := servicetest.New(t).Start(func(config *service.Config) { config.Observe = measured.Observe })
	server.DeclareStream("s", `"id": "id"`)
	server.Declare("first", fed)
	server.Write("s", `{"id": 1, "k": "a", "n": 1} {"id": 1, "k": "a", "n": 1} {"id": 2, "k": "b", "n": 1}`)
	server.Update("s")
	server.Declare("second", fed)
	server.Update("s")

	want := apply.Counts{Records: 1, Writes: 3, Duplicates: 1, Ignored: 1, Rows: table.RowCounts{Inserted: 2}}
	assert.Equal(t, want, measured.Totals("s").Counts)
}
