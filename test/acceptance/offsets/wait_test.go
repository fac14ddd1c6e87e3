package offsets

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/test/apptest"
)

func TestARequestSentAgainGetsTheSameRejects(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		var body strings.Builder
		for i := range 1200 {
			fmt.Fprintf(&body, `{"k":"%d","n":9223372036854775807}{"k":"%[1]d","n":1}`, i)
		}
		server := in.Start()
		for name, definition := range map[string]string{"queued": apptest.Counter, "direct": direct(apptest.Counter)} {
			table := server.Declare(name, apptest.With(definition, `"partitions": 3`))
			send := func(body, key string) apptest.Reply {
				return table.Do(200, post, "/writes?wait=true", body, "Idempotency-Key", key)
			}
			first := send(body.String(), "first")
			assert.Equal(t, `[1200,1000]`, first.Get("[rejected,rejects.#]").Raw, name)
			assert.Equal(t, `[1,1]`, send(`{"k":"0","n":1}`, "second").Get("[rejected,rejects.#]").Raw, name)
			assert.Equal(t, `[0,0]`, send(`{"k":"new","n":1}`, "third").Get("[rejected,rejects.#]").Raw, name)

			again := send(body.String(), "first")
			assert.Equal(t, first.Get("[rejected,rejects.#.id]").Raw, again.Get("[rejected,rejects.#.id]").Raw, name)
			assert.Equal(t, `[0,0]`, send(`{"k":"new","n":1}`, "third").Get("[rejected,rejects.#]").Raw, name)
		}
	})
}
