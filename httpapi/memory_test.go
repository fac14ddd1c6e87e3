package httpapi_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

const documentsTable = `{"key": ["k"], "columns": [{"name": "k", "type": "int"}, {"name": "j", "type": "json"}]}`

// dial opens a connection, for a test that must control each byte.
func dial(t *testing.T, table apptest.Table) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(table.Server.URL, "http://"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// stallUpload starts a request that promises more than it sends.
func stallUpload(t *testing.T, table apptest.Table, promised int, sent string) net.Conn {
	conn := dial(t, table)
	// A refusal may close the connection first.
	_, _ = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", table.Path("/writes"), promised, sent)
	return conn
}

func TestBareHeadersTakeNoMemoryFromOtherWrites(t *testing.T) {
	table := apptest.New(t, apptest.Embedded).Start().Declare("t", apptest.Counter)
	const write = `{"k":"a","n":1}`
	slow := stallUpload(t, table, len(write), "")
	for range 600 {
		stallUpload(t, table, 16<<20, "")
	}
	table.Write(write)
	table.Write(write + strings.Repeat(" ", 15<<20))

	_, err := io.WriteString(slow, write)
	require.NoError(t, err)
	status, err := bufio.NewReader(slow).ReadString('\n')
	require.NoError(t, err)
	assert.Contains(t, status, "202")
}

func TestStalledUploadsGiveWayToHealthyOnes(t *testing.T) {
	testenv.Slow(t)
	table := apptest.New(t, apptest.Embedded).Start().Declare("t", apptest.Counter)
	statuses := make(chan string, 8)
	for range cap(statuses) {
		conn := stallUpload(t, table, 14<<20, `{"k":"stalled"}`+strings.Repeat(" ", 9<<20))
		go func() {
			status, _ := bufio.NewReader(conn).ReadString('\n') // It is empty if the test ends first.
			statuses <- status
		}()
	}
	table.Write(`{"k":"a","n":1}`)
	table.Write(`{"k":"a","n":1}` + strings.Repeat(" ", 15<<20))
	assert.Contains(t, <-statuses, "408")

	table.Update()
	assert.JSONEq(t, `[{"k":"a","n":2,"a":null}]`, table.Rows())
}

func TestARequestThatDecodesToTooMuchIsRefused(t *testing.T) {
	testenv.Slow(t)
	table := apptest.New(t, apptest.Embedded).Start().Declare("t", documentsTable)
	tenMegabytes := `{"k":1,"j":[0` + strings.Repeat(",1e999", 10_000) + "]}\n"
	// The second is long enough to be checked in halves, each of which is within the limit.
	for _, writes := range []int{14, 20} {
		refusal := table.Do(413, http.MethodPost, "/writes", strings.Repeat(tenMegabytes, writes))
		assert.Contains(t, refusal.Get("detail").String(), "128 MiB")
	}
	assert.Zero(t, table.Get("/depth").Get("depth").Int())
	table.Write(strings.Repeat(tenMegabytes, 13))
}

const largeRows, largeRowSize = 20, 2 << 20

// withLargeRows returns a table whose rows, and the records that made them, have 2 MiB each.
func withLargeRows(t *testing.T) apptest.Table {
	table := apptest.New(t, apptest.Embedded).Start().Declare("t", documentsTable)
	for k := range largeRows {
		table.Write(fmt.Sprintf(`{"k":%d,"j":"%s"}`, k, strings.Repeat("x", largeRowSize)))
	}
	table.Update()
	return table
}

// getPatiently asks again after a 429, which a slow machine can cause by making a read wait too long.
func getPatiently(t *testing.T, table apptest.Table, route string) apptest.Reply {
	for {
		reply, err := table.Server.Try(http.MethodGet, table.Path(route), "")
		if !assert.NoError(t, err) || reply.Status != http.StatusTooManyRequests {
			return reply
		}
	}
}

func TestReadersThatShareTheMemoryEachGetEverything(t *testing.T) {
	testenv.Slow(t)
	table := withLargeRows(t)
	var readers sync.WaitGroup
	defer readers.Wait()
	for range 3 {
		for _, route := range []string{"/rows?format=ndjson", "/records?from=earliest"} {
			readers.Go(func() {
				lines := getPatiently(t, table, route).Body
				assert.Equal(t, largeRows, strings.Count(lines, "\n"), route)
				assert.Greater(t, len(lines), largeRows*largeRowSize, route)
			})
		}
	}
	page := getPatiently(t, table, "/rows")
	rows := page.Get("rows.#").Int()
	for page.Get("next").String() != "" {
		page = getPatiently(t, table, "/rows?cursor="+page.Get("next").String())
		rows += page.Get("rows.#").Int()
	}
	assert.EqualValues(t, largeRows, rows)
}

// startReading returns the body of a 200, of which it has read next to nothing.
func startReading(t *testing.T, table apptest.Table, route string) io.Reader {
	conn := dial(t, table)
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err := fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n", table.Path(route))
	require.NoError(t, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // Its connection is closed.
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode)
	return response.Body
}

func TestStalledReadersGiveWayToHealthyOnes(t *testing.T) {
	testenv.Slow(t)
	table := withLargeRows(t)
	// A page ends early when memory is short, so it takes several more than would fill the memory for answers.
	var stalled []io.Reader
	for range 10 {
		stalled = append(stalled, startReading(t, table, "/rows"))
	}
	assert.Greater(t, len(table.Get("/rows?key=3").Body), largeRowSize)

	// Which of them gives way depends on whose timer fires while the memory is wanted.
	var err error
	for i := 0; err == nil && i < len(stalled); i++ {
		_, err = io.Copy(io.Discard, stalled[i])
	}
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
}
