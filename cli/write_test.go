package cli_test

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

// manyWrites are padded, so that they fill several requests.
const manyWrites = 5000

var padding = strings.Repeat(" ", 2000)

// A layout spells a file of writes that each add 1 to n, and set a to their number.
type layout struct {
	begin, write, between, end string
	// lastLine is where the last write begins.
	lastLine int
}

var layouts = map[string]layout{
	"ndjson":       {"", `{"k":"x","n":1,"a":"%d"%s}`, "\r\n", "\r\n", manyWrites},
	"array":        {"[", `{"k":"x","n":1,"a":"%d"%s}`, ",", "]", 1},
	"pretty array": {"[\n", "  {\n\"k\":\"x\",\"n\":1,\"a\":\"%d\"%s\n  }", ",\n", "\n]\n", 3*manyWrites - 1},
	"concatenated": {"", "{\"k\":\"x\",\n\"n\":1,\"a\":\"%d\"%s}", "", "", manyWrites},
	"csv":          {"Title\nk;n;a\n", `x;1;"%[2]s%[1]d"`, "\n", "\n", manyWrites + 2},
}

func (l layout) file() string {
	writes := make([]string, manyWrites)
	for i := range writes {
		writes[i] = fmt.Sprintf(l.write, i+1, padding)
	}
	return l.begin + strings.Join(writes, l.between) + l.end
}

// requireApplied checks that the first n writes, and no others, were queued once and in order.
func requireApplied(t *testing.T, counter apptest.Table, n int) {
	t.Helper()
	counter.Update()
	row := gjson.Get(counter.Rows(), "0")
	require.EqualValues(t, n, row.Get("n").Int())
	require.Equal(t, fmt.Sprint(n), strings.TrimSpace(row.Get("a").String()))
}

func packed(t *testing.T, text string) string {
	var out strings.Builder
	w := gzip.NewWriter(&out)
	_, err := io.WriteString(w, text)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return out.String()
}

func TestBadWriteLateInAFile(t *testing.T) {
	testenv.Slow(t)
	lastOne := regexp.MustCompile(`1([,;][^1]*)$`)
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		sh := shell{t: t, url: server.URL}
		for name, l := range layouts {
			counter, good := server.Declare(strings.ReplaceAll(name, " ", "_"), apptest.Counter), l.file()
			head, tail := good[:len(good)-3000], good[len(good)-3000:]
			printed := sh.run(3, "write", counter.Name, save(t, "writes", head+lastOne.ReplaceAllString(tail, `"one"$1`)))
			assert.Contains(t, printed, fmt.Sprintf(`writes, line %d: column "n": "one" is not a number`, l.lastLine), name)
			assert.Regexp(t, `the 4,999 writes before .* --resume 4999\n`, printed, name)
			assert.Greater(t, counter.Get("/depth").Get("depth").Int(), int64(1))
			requireApplied(t, counter, manyWrites-1)

			assert.Contains(t, sh.fed(packed(t, good)).run(0, "write", counter.Name, "--resume", "4999"), "Queued 1 write ")
			requireApplied(t, counter, manyWrites)
		}
	})
}

func TestFaultsInInput(t *testing.T) {
	testenv.Slow(t)
	server := apptest.New(t, apptest.Embedded).Start()
	sh := shell{t: t, url: server.URL}
	const first, second = `{"k":"x","n":1,"a":"1"}`, `{"k":"x","n":1,"a":"2"}`
	cut := packed(t, first+"\n"+second[:10])
	for i, input := range []string{
		first + "\n" + `{"k":"x","n":` + "\n" + second + "\n" + second,
		first + "\n" + second[:10],
		first + "\n42\n" + second,
		first + "\n" + `{"k":"` + strings.Repeat("x", 17<<20) + `"}`,
		first + "\n" + `{"k":"x","n":"1.234,5"}` + "\n" + `{"k":"x","n":"1,2,3"}`,
		"[" + first + ",\n]",
		"[" + first + "\n",
		cut[:len(cut)-4],
	} {
		counter := server.Declare(fmt.Sprint("t", i), apptest.Counter)
		result, _, _ := strings.Cut(sh.fed(input).run(3, "write", counter.Name, "--json"), "\n")
		assert.Equal(t, "1", gjson.Get(result, "resume").String(), result)
		assert.Equal(t, int64(2), gjson.Get(result, "line").Int(), result)
		requireApplied(t, counter, 1)
	}
	assert.Contains(t, sh.run(3, "write", "t0", save(t, "export.csv", "")), "is empty")
	assert.Contains(t, sh.fed(first).run(1, "write", "t0", "--resume", "2"), "too few writes")
}

func TestSpellingFlagsReachBothFormats(t *testing.T) {
	days := apptest.New(t, apptest.Embedded).Start().Declare("days", `{"key": ["day"], "columns": [{"name": "day", "type": "date"}, {"name": "x", "type": "float", "merge": "sum"}]}`)
	sh := shell{t: t, url: days.Server.URL}
	csv, json := save(t, "a.CSV", "day;x;remark\n03/04/2024;1,125;ok\n"), save(t, "b.json", `{"day": "03/04/2024", "x": "1.000"}`)
	assert.Regexp(t, `line 1: .* --date-order=mdy\nNothing was queued`, sh.run(3, "write", "days", json))
	sh.run(0, "write", "days", csv, json, "--date-order=dmy", "--decimal=comma", "--ignore=remark")
	days.Update()
	assert.JSONEq(t, `[{"day": "2024-04-03", "x": 1001.125}]`, days.Rows())
}

func TestByteThatTheEncodingLacksNamesItsLine(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	server.Declare("t", apptest.Counter)
	sh := shell{t: t, url: server.URL}
	for _, file := range []string{"k,n\n\xe9,1\n\x81,1\n", "k,n\r\xe9,1\r\x81,1\r", "{\"k\": \"\xe9\"}\n\n{\"k\": \"\x81\"}\n"} {
		assert.Regexp(t, `\b3: the text has bytes that are no character in windows-1252`, sh.fed(file).run(3, "write", "t", "--encoding=cp1252"))
	}
}

func TestPostgresExportLoads(t *testing.T) {
	in := apptest.New(t, apptest.Postgres)
	in.Exec("CREATE TABLE dump (id int PRIMARY KEY, tags text[], ns int[], doc jsonb, b bytea, until timestamptz, since date, note text)")
	dump := in.Start().Declare("dump", `{"all_columns": true}`)
	sh := shell{t: t, url: dump.Server.URL}
	file := "id,tags,ns,doc,b,until,since,note\n1,\"{\xe9,NULL}\",\"{1,2}\",{},\\x0102,infinity,-infinity,NULL\n"
	assert.Contains(t, sh.fed(file).run(3, "write", "dump"), "--encoding=windows-1252")
	sh.fed(file).run(0, "write", "dump", "--encoding=latin1", "--null=NULL", "--wait")
	assert.JSONEq(t, `[{"id": 1, "tags": ["é", null], "ns": [1, 2], "doc": {}, "b": "AQI=", "until": "infinity", "since": "-infinity", "note": null}]`, dump.Rows())
	assert.Contains(t, sh.fed("id,doc\n1,{a}\n").run(3, "write", "dump"), "is not JSON")
}

// behind returns a shell whose writes go through a proxy, which is told the number of each.
func behind(t *testing.T, server *apptest.Server, post func(n int64, w http.ResponseWriter, r *http.Request, pass http.Handler)) shell {
	var posts atomic.Int64
	pass := proxyTo(t, server)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			post(posts.Add(1), w, r, pass)
		} else {
			pass.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(front.Close)
	return shell{t: t, url: front.URL}
}

// loseAnswer lets the server queue the writes, and hangs up on the client.
func loseAnswer(r *http.Request, pass http.Handler) {
	pass.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

func TestLostAnswersNeverCountTwice(t *testing.T) {
	testenv.Slow(t)
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server, file := in.Start(), save(t, "writes.ndjson", layouts["ndjson"].file())
		flaky := behind(t, server, func(n int64, w http.ResponseWriter, r *http.Request, pass http.Handler) {
			if n%2 == 1 {
				loseAnswer(r, pass)
			}
			pass.ServeHTTP(w, r)
		})
		retried := server.Declare("retried", apptest.Counter)
		assert.Contains(t, flaky.run(0, "write", "retried", file), "Queued 5,000 writes")
		requireApplied(t, retried, manyWrites)

		dying := behind(t, server, func(n int64, w http.ResponseWriter, r *http.Request, pass http.Handler) {
			if n > 1 {
				loseAnswer(r, pass)
			}
			pass.ServeHTTP(w, r)
		})
		resumed := server.Declare("resumed", apptest.Counter)
		_, mark, _ := strings.Cut(dying.run(8, "write", "resumed", file, "--retry-for=0"), "--resume ")
		// Blank lines move every cut.
		shifted := strings.Repeat("\n", 1<<20) + layouts["ndjson"].file()
		shell{t: t, url: server.URL}.fed(shifted).run(0, "write", "resumed", "--resume", strings.TrimSpace(mark))
		requireApplied(t, resumed, manyWrites)
	})
}

func TestProxyWithALowerLimit(t *testing.T) {
	counter := apptest.New(t, apptest.Embedded).Start().Declare("counter", apptest.Counter)
	sh := behind(t, counter.Server, func(_ int64, w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if r.ContentLength <= 1<<20 {
			pass.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(http.StatusRequestEntityTooLarge)
	})
	sh.fed(layouts["array"].file()).run(0, "write", "counter")
	requireApplied(t, counter, manyWrites)
}

func TestOpenPipeIsFlushedAndCanBeInterrupted(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	for name, line := range map[string]string{"json": `{"k":"x","n":1,"a":"1"}` + "\n", "csv": "k,n,a\nx,1,1\n"} {
		counter := server.Declare(name, apptest.Counter)
		ctx, interrupt := context.WithCancel(t.Context())
		sh := behind(t, server, func(_ int64, w http.ResponseWriter, r *http.Request, pass http.Handler) {
			interrupt()
			pass.ServeHTTP(w, r)
		})
		open, keepOpen := io.Pipe()
		sh.stdin = io.MultiReader(strings.NewReader(line), open)
		code, printed := sh.try(ctx, "write", name)
		require.NoError(t, keepOpen.Close())
		assert.Equal(t, 130, code)
		assert.Contains(t, printed, "--resume 1\n")
		requireApplied(t, counter, 1)
	}
}
