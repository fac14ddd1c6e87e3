package offsets

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
	"mergeq/test/apptest"
)

// setAside applies records as another producer's, which no door has checked.
func setAside(t *testing.T, in *apptest.Install, table apptest.Table, values ...string) {
	for _, value := range values {
		require.NoError(t, in.Queue.Append(t.Context(), topic(table), []queue.Record{{Value: []byte(value)}}))
	}
	table.Update()
}

func badWrites(key string, count int) string {
	return strings.Repeat(fmt.Sprintf(`{"k": %q, "n": "many"}`, key), count)
}

// listed gives a page's count, last ID, IDs and cursor.
func listed(table apptest.Table, query string) string {
	return table.Get("/rejects?" + query).Get("[count,last_id,rejects.#.id,next]").Raw
}

func discarded(table apptest.Table, query string) int64 {
	return table.Do(200, http.MethodDelete, "/rejects?"+query, "").Get("discarded").Int()
}

func TestSettlingStopsAtTheLastRejectSeen(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		assert.Equal(t, `[0,0,[],null]`, listed(table, ""))
		setAside(t, in, table, badWrites("a", 2))
		assert.Equal(t, `[2,2,[1],"1"]`, listed(table, "limit=1"))
		assert.Equal(t, `[2,2,[],null]`, listed(table, "cursor=9223372036854775807"))
		setAside(t, in, table, badWrites("a", 30))

		for _, query := range []string{"through=", "through=-1", "through=x"} {
			table.Do(422, http.MethodDelete, "/rejects?"+query, "")
			table.Do(422, post, "/rejects/retry?"+query, "")
		}
		assert.Zero(t, discarded(table, "through=0"))
		assert.EqualValues(t, 2, table.Do(200, post, "/rejects/retry?through=2", "").Get("retried").Int())
		assert.EqualValues(t, 2, discarded(table, "through=2"))
		assert.Zero(t, discarded(table, "through=2"))
		assert.Equal(t, `[30,32,[3],"3"]`, listed(table, "limit=1"))
		assert.EqualValues(t, 30, discarded(table, ""))
	})
}

func TestRejectsAreFoundByTheValueOfTheirKey(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", `{"key": ["who", "day"], "columns": [
			{"name": "who", "type": "text"}, {"name": "day", "type": "int"}, {"name": "n", "type": "int"}]}`)
		setAside(t, in, table,
			`{"who": "ann", "day": 7, "n": "many"}`,
			`{"who": "ann", "day": 8, "n": "many"}`,
			`{"unknown": 1, "day": "7", "who": "\u0061nn"}`,
			`{"who": "bob", "day": 7, "n": {"who": "ann"}}`,
			`{"who": "ann", "day": 7.0, "n": `,
			`{"who": "ann"}`)

		const ann = "key=ann&key=7"
		assert.Equal(t, `[3,5,[1,3],"3"]`, listed(table, ann+"&limit=2"))
		assert.Equal(t, `[3,5,[5],null]`, listed(table, ann+"&cursor=3"))
		for _, query := range []string{"key=ann", "key=ann&key=x", "key="} {
			table.Do(422, get, "/rejects?"+query, "")
			table.Do(422, http.MethodDelete, "/rejects?"+query, "")
		}
		assert.EqualValues(t, 2, discarded(table, ann+"&through=4"))
		assert.EqualValues(t, 1, discarded(table, ann))
		assert.Equal(t, `[0,0,[],null]`, listed(table, ann))
		assert.Equal(t, `[3,6,[2,4,6],null]`, listed(table, ""))
		assert.EqualValues(t, 3, table.Get("/depth").Get("rejects").Int())
	})
}

func TestManyRejectsAreSearchedAndDiscardedInPages(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		setAside(t, in, table, strings.Repeat(badWrites("a", 1)+badWrites("b", 2), 10_000))
		assert.Equal(t, `[10000,29998,[29995],"29995"]`, listed(table, "key=a&limit=1&cursor=29992"))
		assert.EqualValues(t, 10_000, discarded(table, "key=a"))
		assert.EqualValues(t, 19_999, discarded(table, "through=29999"))
		assert.Equal(t, `[1,30000,[30000],null]`, listed(table, ""))
	})
}

func TestLargeRejectsComeInShortPagesAndWhole(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		text := `{"k": "a", ` + strings.Repeat("€\x01", 600_000)
		setAside(t, in, table, text, text+"\xff", text)

		for _, query := range []string{"", "key=a"} {
			assert.Equal(t, `[3,3,[1,2],"2"]`, listed(table, query))
			assert.Equal(t, `[3,3,[3],null]`, listed(table, query+"&cursor=2"))
		}
		page := table.Get("/rejects")
		assert.True(t, page.Get("rejects.0.write").Str == text, "the text differs")
		assert.True(t, page.Get("rejects.1.write_base64").Str == base64.StdEncoding.EncodeToString([]byte(text+"\xff")), "the bytes differ")
	})
}
