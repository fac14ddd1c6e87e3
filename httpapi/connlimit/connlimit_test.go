package connlimit

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A pipeListener makes its connections in memory, so that synctest can run the clock.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	conn, open := <-l
	if !open {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l pipeListener) Close() error   { close(l); return nil }
func (l pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

// handle answers at once, or after a minute of work on the path /slow.
func handle(w http.ResponseWriter, r *http.Request) {
	conn := Of(r)
	charge, err := conn.Begin(w, r)
	if err != nil {
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	defer conn.End(charge)
	if r.URL.Path == "/slow" {
		time.Sleep(time.Minute)
	}
}

func (l *Listener) usage() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.used
}

// serve starts a server with room for so many connections, and returns a way to connect.
func serve(t *testing.T, conns int) (*Listener, func() net.Conn) {
	pipes := make(pipeListener, 1000)
	listener := NewListener(pipes, conns*plainCost*16/15+1, false)
	server := &http.Server{Handler: http.HandlerFunc(handle)}
	Configure(server)
	go server.Serve(listener) //nolint:errcheck // It ends when the server is closed.
	t.Cleanup(func() {
		require.NoError(t, server.Close())
		time.Sleep(time.Hour) // The slow handlers end.
		assert.Zero(t, listener.usage())
	})
	return listener, func() net.Conn {
		client, accepted := net.Pipe()
		pipes <- accepted
		synctest.Wait()
		return client
	}
}

func request(t *testing.T, conn net.Conn, path, fields string) {
	t.Helper()
	_, err := fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: a\r\n%s\r\n", path, fields)
	require.NoError(t, err)
}

// answer requires a 200, and reports whether the server closes the connection after it.
func answer(t *testing.T, conn net.Conn) (closes bool) {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, http.StatusOK, response.StatusCode)
	return response.Close
}

func TestTheLongestStalledConnectionMakesRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, connect := serve(t, 3)
		working := connect()
		request(t, working, "/slow", "")
		oldest := connect()
		time.Sleep(time.Second)
		newer := connect()
		time.Sleep(10 * time.Second)

		latest := connect()
		request(t, latest, "/", "")
		answer(t, latest)

		_, err := oldest.Read(make([]byte, 1))
		assert.ErrorIs(t, err, io.EOF)
		request(t, newer, "/", "")
		answer(t, newer)
		answer(t, working)
	})
}

func TestBusyConnectionsTakeTurnsWithOneThatWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener, connect := serve(t, 1)
		busy := connect()
		request(t, busy, "/", "")
		assert.False(t, answer(t, busy))

		waiting := connect()
		assert.Equal(t, plainCost, listener.usage())
		request(t, busy, "/", "")
		assert.True(t, answer(t, busy))
		request(t, waiting, "/", "")
		answer(t, waiting)
	})
}

func TestOnlyABlockedConnectionIsClosedAsBlocked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipes := make(pipeListener, 1)
		_, accepted := net.Pipe()
		pipes <- accepted
		conn, err := NewListener(pipes, 1<<20, false).Accept()
		require.NoError(t, err)
		time.Sleep(time.Minute)
		conn.(*Conn).CloseIfBlocked()
		require.False(t, conn.(*Conn).closed.Load(), "it is only idle")

		time.AfterFunc(patience, conn.(*Conn).CloseIfBlocked)
		_, err = conn.Write([]byte("never read"))
		assert.ErrorIs(t, err, io.ErrClosedPipe)
	})
}

func manyFields(count int) string {
	var fields strings.Builder
	for i := range count {
		fmt.Fprintf(&fields, "%x:\r\n", i)
	}
	return fields.String()
}

func TestHeadersAreChargedUntilTheirRequestEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener, connect := serve(t, 100)
		conn := connect()
		request(t, conn, "/slow", manyFields(8000))
		synctest.Wait()
		assert.Greater(t, listener.usage(), 8000*fieldCost)
		answer(t, conn)
		synctest.Wait()
		assert.Equal(t, plainCost, listener.usage())
	})
}

func TestUnfinishedHeadersStayWithinTheMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener, connect := serve(t, 100)
		for range 20 {
			conn := connect()
			go fmt.Fprintf(conn, "GET / HTTP/1.1\r\n%s", manyFields(8000)) //nolint:errcheck // It may be evicted.
		}
		synctest.Wait()
		assert.Greater(t, listener.usage(), listener.memory/2)
		assert.LessOrEqual(t, listener.usage(), listener.memory)

		healthy := connect()
		request(t, healthy, "/", "")
		answer(t, healthy)
	})
}

func TestHTTP2StreamsAreChargedEachForItself(t *testing.T) {
	var listener *Listener
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn := Of(r)
		charge, err := conn.Begin(w, r)
		assert.NoError(t, err)
		before := listener.usage()
		conn.End(charge)
		assert.Equal(t, before-streamCost-1000, listener.usage())
	}))
	listener = NewListener(server.Listener, 10<<20, true)
	server.Listener, server.EnableHTTP2 = listener, true
	Configure(server.Config)
	server.StartTLS()
	defer server.Close()

	response, err := server.Client().Post(server.URL, "text/plain", strings.NewReader(strings.Repeat("x", 1000)))
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	assert.Equal(t, 2, response.ProtoMajor)
}

func TestTheStreamsOfAConnectionShareItsWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipes := make(pipeListener, 1)
		_, accepted := net.Pipe()
		pipes <- accepted
		listener := NewListener(pipes, 10<<20, true)
		conn, err := listener.Accept()
		require.NoError(t, err)

		const streams = 250
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil)
		request.ProtoMajor, request.ContentLength = 2, -1
		for range streams {
			charge, err := conn.(*Conn).Begin(httptest.NewRecorder(), request)
			require.NoError(t, err)
			defer conn.(*Conn).End(charge)
		}
		assert.Equal(t, tlsCost+streams*streamCost+connWindow, listener.usage())
		t.Cleanup(func() { assert.Equal(t, tlsCost, listener.usage()) })
	})
}
