package merging_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/queue"
	"mergeq/test/apptest"
)

func TestRecordsOfOtherProducers(t *testing.T) {
	const good = `{"k": "a", "n": 1}`
	records := []struct{ value, reason string }{
		{value: good},
		{"", "holds no write"},
		{"[]", "holds no write"},
		{"plain text", "not valid JSON"},
		{"\x00\xff\xfe", "not valid JSON"},
		{good + `{"k": "a", "n": `, "not valid JSON"},
		{strings.Repeat(good, 2000) + "}", "not valid JSON"}, // It is several chunks long.
		{strings.Repeat("[", 20_000), "not valid JSON"},
		{`{"k": "\ud800"}`, "not valid JSON"},
		{`{"k": "\u0000"}`, "NUL"},
		{`{"k": "a", "\u0000": 1}`, "is not declared"},
		{`{"n": 1}`, "part of the key"},
		{"[7, " + good + "]", "is not a JSON object"},
		{value: "\ufeff" + good},
	}
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start(budget(1<<20)).Declare("t", apptest.Counter)
		for _, r := range records {
			require.NoError(t, in.Queue.Append(t.Context(), in.Namespace+".t", []queue.Record{{Value: []byte(r.value)}}))
		}
		counts(t, `{"records": 14, "rejected": 12}`, table.Update())
		require.JSONEq(t, `[{"k": "a", "n": 3, "a": null}]`, table.Rows())
		for _, reject := range table.Get("/rejects").Get("rejects").Array() {
			r := records[reject.Get("offset").Int()]
			require.Contains(t, reject.Get("error").String(), r.reason)
			if r.reason == "not valid JSON" && !reject.Get("write_base64").Exists() {
				require.Equal(t, r.value, reject.Get("write").String())
			}
		}
	})
}
