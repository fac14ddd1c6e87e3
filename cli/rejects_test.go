package cli_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/test/apptest"
)

// reject sets aside so many more writes to a row, whose sum it first fills.
func reject(counter apptest.Table, key string, count int) {
	counter.Write(`{"$op": "set", "k": "` + key + `", "n": 9223372036854775807}` + strings.Repeat(`{"k": "`+key+`", "n": 1}`, count))
	counter.Update()
}

func TestRejectsAreSettledByKeyAndThroughAnID(t *testing.T) {
	counter := apptest.New(t, apptest.Embedded).Start().Declare("counter", apptest.Counter)
	sh := shell{t: t, url: counter.Server.URL}
	reject(counter, "a,b", 2)
	reject(counter, "c", 3)
	assert.Contains(t, sh.run(0, "rejects", "counter", "--key", "a,b"), "2 rejects in all. To settle no later one, give --through 2.")

	sh.run(2, "rejects", "discard", "counter", "1", "--key", "c")
	sh.run(2, "rejects", "discard", "counter", "1", "--through", "2")
	assert.Equal(t, "Discarded 0 rejects.\n", sh.run(0, "rejects", "discard", "counter", "--through", "0"))
	assert.Contains(t, sh.run(3, "rejects", "retry", "counter", "--through", "3"), "3 writes failed again")
	assert.Equal(t, "Discarded 1 reject.\n", sh.run(0, "rejects", "discard", "counter", "--key", "c", "--through", "3"))
	assert.Equal(t, "Discarded 2 rejects.\n", sh.run(0, "rejects", "discard", "counter", "--key", "a,b"))
	assert.Equal(t, "[4,5]", counter.Get("/rejects").Get("rejects.#.id").Raw)
}

func TestDiscardingAllSparesRejectsThatComeMeanwhile(t *testing.T) {
	counter := apptest.New(t, apptest.Embedded).Start().Declare("counter", apptest.Counter)
	reject(counter, "a", 2)
	sh := interleaved(t, counter.Server, func() { reject(counter, "a", 30) })
	assert.Equal(t, "Discarded 2 rejects.\n", sh.run(0, "rejects", "discard", "counter", "--all"))
}
