package process

import (
	"bufio"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"mergeq/test/apptest"
	"mergeq/test/harness"
)

const get, put, post = http.MethodGet, http.MethodPut, http.MethodPost

func (s *server) dial(t *testing.T) net.Conn {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(s.URL, "http://"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestShutdownAnswersTheRequestsInFlight(t *testing.T) {
	const body = `{"k":"a","n":7}`
	for name, env := range map[string]func(*testing.T) []string{
		"embedded": func(t *testing.T) []string { return []string{"MERGEQ_DATA_DIR=" + t.TempDir()} }, apptest.Full.Name: apptest.Full.Environ,
	} {
		t.Run(name, func(t *testing.T) {
			env := env(t)
			s := serve(t, env)
			s.call(t, 201, put, "/v1/tables/t", apptest.Counter)
			writer, tail := s.dial(t), s.dial(t)
			answers, lines := bufio.NewReader(writer), bufio.NewReader(tail)
			_, _ = fmt.Fprint(tail, "GET /v1/tables/t/records?follow=true HTTP/1.1\r\nHost: localhost\r\n\r\n")
			_, _ = fmt.Fprintf(writer, "POST /v1/tables/t/writes HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(body))
			for _, begun := range []*bufio.Reader{answers, lines} {
				_, err := begun.Peek(1)
				require.NoError(t, err)
			}

			require.NoError(t, s.Signal(syscall.SIGTERM))
			s.awaitLog(t, "shutting down")
			_, _ = fmt.Fprint(writer, body)
			answer, err := io.ReadAll(answers)
			require.NoError(t, err)
			assert.Contains(t, string(answer), "202 Accepted")
			assert.NotContains(t, s.wait(), "still running", "a tail must not hold the shutdown up")

			s = serve(t, env)
			s.call(t, 200, post, "/v1/update", "")
			assert.EqualValues(t, 7, gjson.Get(s.call(t, 200, get, "/v1/tables/t/rows", ""), "rows.0.n").Int())
		})
	}
}

func TestAClientThatSendsNoHeadersIsDropped(t *testing.T) {
	t.Parallel()
	conn := serve(t, nil).dial(t)
	_, _ = fmt.Fprint(conn, "POST /v1/update HTTP/1.1\r\n")
	answer, err := io.ReadAll(conn)
	require.NoError(t, err)
	assert.NotContains(t, string(answer), "200")
}

func TestRefusalsToStartSayWhyAndKeepSecrets(t *testing.T) {
	const password = "hunter2"
	closed, err := harness.FreeAddr()
	require.NoError(t, err)
	taken := t.TempDir()
	serve(t, nil, "--data-dir", taken)
	for want, args := range map[string][]string{
		"open to anyone":                        {"--listen", "0.0.0.0:0"},
		"pages that you have not named":         {"--cors-origin", "*"},
		"an origin has no path":                 {"--cors-origin", "https://shop.example/cart"},
		"--pprof":                               {"--pprof", ":0"},
		"--data-dir":                            {"--database", "postgres://app:" + password + "@" + closed + "/app"},
		"cannot start without":                  {"--database", "postgres://app:" + password + "@" + closed + "/app", "--data-dir", "d"},
		"URL is not valid":                      {"--database", "postgres://app:" + password + "%zz@" + closed + "/app", "--data-dir", "d"},
		"sqlite:PATH":                           {"--database", "oracle://app:" + password + "@" + closed},
		"give --kafka":                          {"--database", "mysql://app:" + password + "@" + closed + "/app"},
		"must name a user and a database":       {"--database", "mysql://app:" + password + "@" + closed, "--data-dir", "d"},
		"refused.*cannot start without":         {"--database", "mysql://app:" + password + "@" + closed + "/app", "--data-dir", "d"},
		"(?i)redis":                             {"--redis", "redis://:" + password + "%zz@" + closed},
		"line 1":                                {"--tokens-file", write(t, "tokens", password+" admin")},
		"--tls-key":                             {"--tls-cert", "cert.pem"},
		"another|in use":                        {"--data-dir", taken},
		`table "t": there is no field "colums"`: {"--tables", write(t, "tables.yaml", "tables: [{name: t, colums: []}]")},
	} {
		output, err := command(t, append([]string{"serve"}, args...)...).CombinedOutput()
		require.Error(t, err, args)
		assert.Regexp(t, want, string(output))
		assert.NotContains(t, string(output), password)
	}
}

func TestTokensOverTLS(t *testing.T) {
	// The library's test server has a certificate for loopback, and a client that trusts it.
	donor := httptest.NewTLSServer(nil)
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	asPEM := func(kind string, data []byte) string {
		return write(t, "file.pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data})))
	}
	line, err := command(t, "token", "--scopes", "admin").Output()
	require.NoError(t, err)
	secret := strings.Fields(string(line))[0]

	s := serve(t, nil, "--tokens-file", write(t, "tokens", string(line)), "--log-level", "debug",
		"--tls-cert", asPEM("CERTIFICATE", donor.Certificate().Raw), "--tls-key", asPEM("PRIVATE KEY", key))
	require.True(t, strings.HasPrefix(s.URL, "https://"))
	s.HTTP = donor.Client()
	s.call(t, 401, put, "/v1/tables/t", apptest.Counter)
	s.call(t, 201, put, "/v1/tables/t", apptest.Counter, "Authorization", "Bearer "+secret)
	assert.NotContains(t, s.stop(), secret)
}

func TestTheDataFolderIsPrivate(t *testing.T) {
	s := serve(t, nil)
	s.call(t, 201, put, "/v1/tables/t", apptest.Counter)
	s.call(t, 200, post, "/v1/tables/t/writes?wait=true", `{"k":"a"}`)
	var names []string
	require.NoError(t, filepath.WalkDir(filepath.Join(s.dir, "mergeq-data"), func(path string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		info, err := entry.Info()
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, path)
		names = append(names, entry.Name())
		return nil
	}))
	assert.Subset(t, names, []string{"queue.db", "queue.db-wal", "tables.db", "tables.db-wal"})
}

func TestTablesAreDeclaredFromAFile(t *testing.T) {
	dir := t.TempDir()
	for _, text := range []string{
		"tables:\n  - name: t\n    key: [k]\n    columns:\n      - {name: k, type: text}\n      - {name: n, type: int, merge: sum}\n",
		"name: other\ncolumns: [{name: a, type: text}]\n---\n" + apptest.With(apptest.Counter, `"name": "t", "partitions": 1.0`),
		"\ufeff" + `{"tables": [` + apptest.With(apptest.Counter, `"name": "t"`) + "]}\r\n",
	} {
		s := serve(t, nil, "--data-dir", dir, "--tables", write(t, "tables", text))
		s.call(t, 200, post, "/v1/tables/t/writes?wait=true", `{"k":"a","n":1}`)
		s.stop()
	}
	assert.JSONEq(t, `[{"k":"a","n":3,"a":null}]`, gjson.Get(serve(t, nil, "--data-dir", dir).call(t, 200, get, "/v1/tables/t/rows", ""), "rows").Raw)
}

func TestStreamsAreDeclaredFromAFile(t *testing.T) {
	dir := t.TempDir()
	file := write(t, "tables", `
tables:
  - {name: t, stream: s, start: earliest, key: [k], columns: [{name: k, type: text}, {name: n, type: int, merge: count}]}
streams:
  - {name: s, id: id}
`)
	// A second start must neither fill the table again nor forget the id.
	for range 2 {
		s := serve(t, nil, "--data-dir", dir, "--tables", file)
		s.call(t, 200, post, "/v1/streams/s/writes?wait=true", `{"id": 1, "k": "a"}`)
		assert.JSONEq(t, `[{"k":"a","n":1}]`, gjson.Get(s.call(t, 200, get, "/v1/tables/t/rows", ""), "rows").Raw)
		s.stop()
	}
}

func TestWhatAServerShowsDeclaresAnother(t *testing.T) {
	first := serve(t, nil, "--data-dir", t.TempDir())
	first.call(t, 201, put, "/v1/streams/s", `{"id": ["source", "id"], "partitions": 2, "partition_by": "k", "auto_update": {"every": "1h"}}`)
	first.call(t, 201, put, "/v1/tables/t", `{"stream": "s", "start": "earliest", "where": {"type": ["a", 1]}, "key": ["k", "month"], "columns": [
		{"name": "k", "type": "text"}, {"name": "month", "type": "date", "from": "at", "bucket": "month", "close_after": "72h"},
		{"name": "users", "type": "int", "from": "user", "merge": "distinct"}, {"name": "n", "type": "int", "at_least": 0}]}`)
	shown := func(s *server, paths ...string) (answers string) {
		for _, path := range paths {
			answers += s.call(t, 200, get, path, "")
		}
		return answers
	}
	lists := []string{"/v1/streams", "/v1/tables"}
	want := shown(first, lists...)

	// The second file is declared over what the first has left.
	dir := t.TempDir()
	for _, text := range []string{want, shown(first, "/v1/tables/t", "/v1/streams/s")} {
		second := serve(t, nil, "--data-dir", dir, "--tables", write(t, "tables", text))
		assert.Equal(t, want, shown(second, lists...))
		second.stop()
	}
}

func TestOriginsComeFromFlagsOrTheVariable(t *testing.T) {
	const first, second = "https://A.example/", "https://b.example:443"
	for _, s := range []*server{
		serve(t, nil, "--cors-origin", first, "--cors-origin", second),
		serve(t, []string{"MERGEQ_CORS_ORIGIN=" + first + ", " + second}),
	} {
		s.call(t, 201, put, "/v1/tables/t", apptest.Counter)
		for origin, status := range map[string]int{"https://a.example": 202, "https://b.example": 202, "https://c.example": 403} {
			s.call(t, status, post, "/v1/tables/t/writes", `{"k":"a"}`, "Origin", origin)
		}
	}
	serve(t, []string{"MERGEQ_CORS_ORIGIN="}).call(t, 403, post, "/v1/tables/t/writes", `{"k":"a"}`, "Origin", "https://a.example")
}
