package merging_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

func TestAWriteThatWouldMakeItsRowTooLargeIsRejected(t *testing.T) {
	testenv.Slow(t)
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", `{"key": ["k"], "columns": [{"name": "k", "type": "int"},
			{"name": "a", "type": "json", "merge": "append"}, {"name": "b", "type": "json", "merge": "union"},
			{"name": "c", "type": "json", "merge": "patch"}, {"name": "n", "type": "int", "merge": "sum"}]}`)
		large := `["` + strings.Repeat("x", 11<<20) + `"]`
		for _, column := range []string{"a", "b", "c"} {
			table.Write(`{"k": 1, "n": 1, "` + column + `": ` + large + `}`)
		}
		table.Write(`{"k": 1, "n": 10, "c": {"small": true}}`)
		assert.EqualValues(t, 1, table.Update().Get("rejected").Int())

		assert.Contains(t, table.Get("/rejects").Get("rejects.0.error").Str, "merged values would grow past 32 MiB")
		assert.Equal(t, `[12,{"small":true}]`, strings.ReplaceAll(table.Get("/rows").Get("rows.0.[n,c]").Raw, " ", ""))
	})
}
