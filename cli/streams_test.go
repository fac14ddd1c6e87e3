package cli_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/test/apptest"
)

// The table comes first, as a file may have it.
const streamFile = `
tables:
  - name: daily
    stream: calls
    key: [customer, day]
    columns:
      - {name: customer, type: text, from: subject}
      - {name: day, type: date, from: time, bucket: day}
      - {name: calls, type: int, merge: count}
streams:
  - {name: calls, id: id}
`

func TestLifeOfAStream(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	sh := shell{t: t, url: server.URL}
	assert.Contains(t, sh.run(0, "streams"), "There are no streams")
	assert.Equal(t, "Declared calls.\nDeclared daily.\n", sh.run(0, "tables", "declare", save(t, "calls.yaml", streamFile)))
	assert.Regexp(t, `calls +id +1 +daily`, sh.run(0, "streams"))
	assert.Regexp(t, `daily +customer, day +3 +- +stream calls`, sh.run(0, "tables"))

	// What is shown can be declared again.
	shown := sh.run(0, "streams", "show", "calls", "--json")
	assert.Equal(t, "Declared calls.\n", sh.run(0, "streams", "declare", save(t, "calls.json", shown)))

	const event = `{"id": "e1", "subject": "acme", "time": "2027-01-01T09:14:00Z"}` + "\n"
	assert.Contains(t, sh.fed(event+event).run(0, "write", "calls"), "Queued 2 writes")
	assert.Contains(t, sh.run(0, "depth"), "calls")
	sh.run(0, "update", "calls")
	assert.Regexp(t, `acme +2027-01-01 +1\n`, sh.run(0, "rows", "daily"))

	code, output := sh.try(t.Context(), "streams", "withdraw", "calls")
	assert.NotZero(t, code)
	assert.Contains(t, output, "daily")
	sh.run(0, "tables", "withdraw", "daily")
	assert.Equal(t, "Withdrew calls.\n", sh.run(0, "streams", "withdraw", "calls"))
}

func TestABadRowDoesNotStopAFileForAStreamThatRejects(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	stream := server.DeclareStream("s", `{"on_invalid": "reject"}`)
	fed := server.Declare("t", apptest.With(apptest.Counter, `"stream": "s"`))
	sh := shell{t: t, url: server.URL}
	file := save(t, "rows.csv", "k;n\na;1\na\na;1.5\na;2\na;3;4\n")
	assert.Contains(t, sh.run(0, "write", "s", file, "--decimal", "comma"), "Queued 5 writes")
	assert.EqualValues(t, 3, stream.Update().Get("rejected").Int())
	assert.JSONEq(t, `[{"k":"a","n":3,"a":null}]`, fed.Rows())
}
