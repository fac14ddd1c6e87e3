package writes

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"mergeq/queue"
	"mergeq/test/apptest"
)

const maxBody = 16 << 20

func pack(t *testing.T, encoding, text string) string {
	t.Helper()
	var packed bytes.Buffer
	var w io.WriteCloser = gzip.NewWriter(&packed)
	if encoding == "zstd" {
		var err error
		w, err = zstd.NewWriter(&packed)
		require.NoError(t, err)
	}
	_, err := io.WriteString(w, text)
	require.NoError(t, errors.Join(err, w.Close()))
	return packed.String()
}

func TestSpellingsOfABody(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		const one = `{"k":"a","n":1}`
		table := in.Start().Declare("t", apptest.Counter)
		bodies := []string{
			"[" + one + "," + one + "]", one + "\n" + one + "\n", one + one, one + " \r\n\r\n" + one, "\ufeff" + one + "\n" + one,
			"{\n  \"k\": \"a\",\r\n  \"n\": \"1\"\n}\n" + one, `{"k":"a","n":1,"a":"` + strings.Repeat("x", 70_000) + `"}` + "\n" + one,
		}
		for _, body := range bodies {
			assert.EqualValues(t, 2, table.Write(body, "Content-Type", "application/x-www-form-urlencoded").Get("accepted").Int())
		}
		for _, encoding := range []string{"gzip", "zstd"} {
			table.Write(pack(t, encoding, one+one), "Content-Encoding", encoding)
		}
		assert.JSONEq(t, `{"accepted": 0, "offsets": []}`, table.Write("[]").Body)
		table.Update()
		assert.EqualValues(t, 2*(len(bodies)+2), gjson.Get(table.Rows(), "0.n").Int())
	})
}

func TestARefusedRequestQueuesNothing(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		const good = `{"k":"a","n":1}` + "\n"
		table := in.Start().Declare("t", apptest.With(apptest.Counter, `"partitions": 2`))
		for _, c := range []struct {
			last           string
			status         int
			column, detail string
		}{
			{`{"k":"b","n":"many"}`, 422, "n", "not a number"},
			{`{"k":"b","n":1.5}`, 422, "n", "whole number"},
			{`{"k":"b","a":"\u0000"}`, 422, "a", "NUL"},
			{`{"k":"b","a":5}`, 422, "a", "quotes"},
			{`{"k":null}`, 422, "k", "part of the key"},
			{`{"k":"b","n":1,"\u006e":2}`, 422, "n", "twice"},
			{`{"k":"b","N":1}`, 422, "N", "not declared"},
			{`{"k":"b","$op":"drop"}`, 422, "$op", "operations"},
			{`{"k":"` + strings.Repeat("x", 2048) + `"}`, 422, "k", "longer than"},
			{`7`, 422, "", "not a JSON object"},
			{`{"k":"b","a":"\ud800"}`, 400, "a", "surrogate"},
			{"{\"k\":\"b\",\"a\":\"\xff\"}", 400, "a", "UTF-8"},
			{`{"k":"b","n":NaN}`, 400, "n", "not valid JSON"},
			{`{"k":"b","n":`, 400, "n", "not valid JSON"},
			{`[`, 400, "", "not valid JSON"},
		} {
			reply := table.Do(c.status, post, "/writes", good+c.last)
			assert.Equal(t, c.column, reply.Get("column").String(), c.last)
			assert.Regexp(t, "^line 2, write 2: .*"+c.detail, reply.Get("detail").String())
		}
		table.Do(400, post, "/writes", " \n")
		table.Do(415, post, "/writes", good, "Content-Encoding", "br")
		table.Do(422, post, "/writes", good, "Idempotency-Key", strings.Repeat("x", 256))
		for _, encoding := range []string{"gzip", "zstd"} {
			packed := pack(t, encoding, good)
			table.Do(400, post, "/writes", packed[:len(packed)-3], "Content-Encoding", encoding)
			table.Do(400, post, "/writes", good, "Content-Encoding", encoding)
			table.Do(413, post, "/writes", pack(t, encoding, good+strings.Repeat(" ", maxBody)), "Content-Encoding", encoding)
		}
		assert.Zero(t, table.Get("/depth").Get("depth").Int())
	})
}

// sendPart starts a request that promises more than it sends.
func sendPart(t *testing.T, table apptest.Table, length int, part string) *net.TCPConn {
	t.Helper()
	host := strings.TrimPrefix(table.Server.URL, "http://")
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", host)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	// A refusal may close the connection first.
	_, _ = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", table.Path("/writes"), host, length, part)
	return conn.(*net.TCPConn)
}

func status(t *testing.T, conn net.Conn) int {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	return response.StatusCode
}

func TestABodyCutOffOrPromisedTooLarge(t *testing.T) {
	table := apptest.New(t, apptest.Embedded).Start().Declare("t", apptest.Counter)
	cut := sendPart(t, table, 100, `{"k":"a","n":1}`+"\n")
	require.NoError(t, cut.CloseWrite())
	assert.Equal(t, 400, status(t, cut))
	assert.Equal(t, 413, status(t, sendPart(t, table, maxBody+1, "")), "refused before it is sent")
	assert.Zero(t, table.Get("/depth").Get("depth").Int())
}

func TestTheLargestBody(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", apptest.Counter)
		write := `{"k":"a","n":1,"a":"` + strings.Repeat("x", 1024-22) + `"}`
		body := strings.Repeat(write, maxBody/len(write))
		require.Len(t, body, maxBody)
		table.Write(body)
		table.Update()
		assert.EqualValues(t, maxBody/len(write), gjson.Get(table.Rows(), "0.n").Int())
	})
}

func TestARecordsTimeIsTheLogs(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		table := in.Start().Declare("t", `{"columns": [{"name": "timestamp", "type": "timestamp"}]}`)
		table.Write(`{"timestamp": "2001-01-01T00:00:00Z"}`)
		assert.WithinDuration(t, time.Now(), table.Get("/records").Get("timestamp").Time(), time.Hour)
	})
}

type failingQueue struct {
	queue.Queue
	err error
}

func (q *failingQueue) Append(context.Context, string, []queue.Record) error { return q.err }
func (q *failingQueue) Ping(context.Context) error                           { return q.err }

func TestQueueFailuresSayWhetherTheWriteMayBeKept(t *testing.T) {
	in := apptest.New(t, apptest.Embedded)
	server := in.Start()
	server.Declare("t", apptest.Counter)
	server.Do(200, get, "/readyz", "")
	for _, c := range []struct {
		err    error
		status int
		want   string
	}{
		{context.DeadlineExceeded, 503, `["unavailable","unknown"]`},
		{queue.ErrNotQueued, 503, `["unavailable","no"]`},
		{errors.Join(queue.ErrNotQueued, queue.ErrFull), 503, `["disk_full","no"]`},
		{errors.Join(queue.ErrNotQueued, queue.ErrBusy), 429, `["busy","no"]`},
	} {
		server := in.Start(func(o *apptest.Options) { o.Service.Queue = &failingQueue{in.Queue, c.err} })
		reply := server.Table("t").Do(c.status, post, "/writes", `{"k":"a"}`)
		assert.Equal(t, c.want, reply.Get("[code,queued]").Raw)
		assert.NotEmpty(t, reply.Header.Get("Retry-After"))
		server.Do(503, get, "/readyz", "")
		server.Do(200, get, "/healthz", "")
	}
}
