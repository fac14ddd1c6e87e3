package cli_test

import (
	"context"
	"encoding/pem"
	"io"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"mergeq/cli"
	"mergeq/httpapi/access"
	"mergeq/test/apptest"
)

// A shell runs commands against one server.
type shell struct {
	t     *testing.T
	url   string
	stdin io.Reader
}

// try returns the exit code, and what was printed on both streams.
func (s shell) try(ctx context.Context, args ...string) (int, string) {
	var printed strings.Builder
	console := &cli.Console{In: s.stdin, Out: &printed, Err: &printed}
	return console.Run(ctx, new(cli.Commands), append(args, "--server", s.url)), printed.String()
}

func (s shell) run(code int, args ...string) string {
	s.t.Helper()
	got, printed := s.try(s.t.Context(), args...)
	require.Equal(s.t, code, got, "mergeq %q: %s", args, printed)
	return printed
}

func (s shell) fed(input string) shell {
	s.stdin = strings.NewReader(input)
	return s
}

func save(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func proxyTo(t *testing.T, server *apptest.Server) *httputil.ReverseProxy {
	target, err := url.Parse(server.URL)
	require.NoError(t, err)
	return httputil.NewSingleHostReverseProxy(target)
}

const twoTables = `
tables:
  - name: hits
    key: [k]
    columns: [{name: k, type: text}, {name: n, type: int, merge: sum}]
---
name: spare
key: []
columns: [{name: at, type: timestamp, epoch: ms}]
`

func TestLifeOfATable(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		sh := shell{t: t, url: in.Start().URL}
		assert.Equal(t, "Declared hits.\nDeclared spare.\n", sh.run(0, "tables", "declare", save(t, "tables.yaml", twoTables)))
		assert.Regexp(t, `hits +k +2 +1 +queue`, sh.run(0, "tables"))
		assert.Regexp(t, `at +timestamp +last +epoch ms`, sh.run(0, "tables", "show", "spare"))
		sh.run(0, "tables", "declare", save(t, "hits.json", sh.run(0, "tables", "show", "hits", "--json")))

		assert.Contains(t, sh.fed("k,n\na,1\na,2\n").run(0, "write", "hits"), "Queued 2 writes")
		assert.Regexp(t, `hits +ok +1 `, sh.run(0, "depth"))
		assert.Regexp(t, `0:0  {"k":"a","n":"1"}\n.*0:0  {"k":"a","n":"2"}\n$`, sh.run(0, "tail", "hits"))
		assert.Equal(t, "k  n\na  3\n", sh.run(0, "rows", "hits", "--key", "a", "--pending"))
		sh.run(6, "tables", "withdraw", "hits")

		sh.run(0, "pause", "hits")
		assert.Equal(t, "paused", gjson.Get(sh.run(0, "depth", "hits", "--json"), "state").String())
		assert.Contains(t, sh.run(0, "update"), "more is queued")
		sh.run(0, "resume", "hits")
		assert.Contains(t, sh.run(0, "update", "hits", "--dry-run"), "dry run")
		assert.Regexp(t, `hits +2 +1 +0`, sh.run(0, "update", "hits"))

		assert.Contains(t, sh.run(6, "seek", "hits", "--to", "earliest"), "give --force")
		sh.run(0, "seek", "hits", "--to=-1h", "--force")
		sh.run(0, "update")
		assert.Equal(t, "k,n\na,6\n", sh.run(0, "rows", "hits", "--format", "csv"))
		assert.Contains(t, sh.run(0, "trim", "hits"), "Removed 1 applied record")
		sh.run(0, "tables", "withdraw", "hits")
		sh.run(4, "rows", "hits")
	})
}

func TestRejects(t *testing.T) {
	counter := apptest.New(t, apptest.Embedded).Start().Declare("counter", apptest.Counter)
	sh := shell{t: t, url: counter.Server.URL}
	counter.Write(`{"k": "a", "n": 1}` + strings.Repeat(`{"k": "a", "n": 9223372036854775807}`, 4))
	assert.Contains(t, sh.run(0, "update"), "see mergeq rejects counter")
	assert.Regexp(t, `(?s)\n2 +0:0 .*out of range.*--after 2`, sh.run(0, "rejects", "counter", "--limit", "2"))

	sh.run(2, "rejects", "discard", "counter")
	assert.Contains(t, sh.run(3, "rejects", "retry", "counter", "--all"), "4 writes failed again")
	sh.run(0, "rejects", "retry", "counter", "1", "--write", `{"k": "a", "n": 9}`)
	assert.Equal(t, "Discarded 1 reject.\n", sh.run(0, "rejects", "discard", "counter", "2"))
	assert.Equal(t, "Discarded 2 rejects.\n", sh.run(0, "rejects", "discard", "counter", "--all"))
	assert.JSONEq(t, `[{"k": "a", "n": 10, "a": null}]`, counter.Rows())
}

func TestDataCannotCommandTheTerminal(t *testing.T) {
	counter := apptest.New(t, apptest.Embedded).Start().Declare("counter", apptest.Counter)
	sh := shell{t: t, url: counter.Server.URL}
	write := "{\"k\": \"\\u001b[2J\u009b\u202e\", \"n\": 9223372036854775807}"
	counter.Write(write + write)
	counter.Update()
	for _, command := range []string{"rows counter", "rows counter --json", "tail counter --from=0", "tail counter --from=0 --json", "rejects counter"} {
		assert.Contains(t, sh.run(0, strings.Fields(command)...), `\u001b[2J\u009b\u202e`, command)
	}
}

// An interrupter ends a command once it has printed so many times.
type interrupter struct {
	strings.Builder
	left      int
	interrupt func()
}

func (w *interrupter) Write(p []byte) (int, error) {
	if w.left--; w.left == 0 {
		w.interrupt()
	}
	return w.Builder.Write(p)
}

func TestWatchAndFollowRunUntilInterrupted(t *testing.T) {
	counter := apptest.New(t, apptest.Embedded).Start().Declare("counter", apptest.Counter)
	counter.Write(`{"k": "a"} {"k": "b"}`)
	for _, command := range []string{"depth --watch --interval=1ms --json", "tail counter --follow"} {
		ctx, interrupt := context.WithCancel(t.Context())
		out := &interrupter{left: 2, interrupt: interrupt}
		code := (&cli.Console{Out: out, Err: out}).Run(ctx, new(cli.Commands), strings.Fields(command+" --server="+counter.Server.URL))
		assert.Zero(t, code)
		assert.Equal(t, 2, strings.Count(out.String(), "\n"), out.String())
	}
}

func TestTokensAndTLS(t *testing.T) {
	line, err := access.NewLine(access.Rights{Scopes: []string{"monitor"}})
	require.NoError(t, err)
	server := apptest.New(t, apptest.Embedded).Start(func(o *apptest.Options) {
		o.API.Tokens, err = access.Parse(line)
		require.NoError(t, err)
	})
	front := httptest.NewTLSServer(proxyTo(t, server))
	defer front.Close()
	sh := shell{t: t, url: front.URL}
	ca := "--ca-file=" + save(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})))

	assert.Contains(t, sh.run(7, "depth"), "certificate")
	assert.Contains(t, sh.run(5, "depth", ca), "MERGEQ_TOKEN")
	sh.run(0, "depth", ca, "--token-file", save(t, "token", "\ufeff"+line+"\r\n"))
	t.Setenv("MERGEQ_TOKEN", strings.Fields(line)[0])
	sh.run(0, "depth", ca)
	sh.run(5, "update", ca)
	front.Close()
	assert.Contains(t, sh.run(7, "depth", ca), "cannot reach")
}
