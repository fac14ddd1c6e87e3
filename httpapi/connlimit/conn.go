package connlimit

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// progressBytes is how much must be sent or received for it to count as progress.
	progressBytes = 32 << 10
	// freeHeaderBytes of a header that is arriving, and freeHeaderCost of a parsed one, are part of a connection's cost.
	freeHeaderBytes = 1 << 10
	freeHeaderCost  = 4 << 10
	// fieldCost is what a header field takes beside its text. A field can be five bytes on the wire,
	// so a header that has not been parsed yet is charged headerGrowth times its size.
	fieldCost    = 120
	headerGrowth = fieldCost / 5
	// maxHeaderBytes caps that charge. The server itself refuses a longer header.
	maxHeaderBytes = 72 << 10
	// streamCost estimates an HTTP/2 request, which has a goroutine and buffers of its own.
	streamCost = 32 << 10
	// streamWindow is how much of a body an HTTP/2 client may send before the handler reads it.
	// connWindow is the same for all the streams of a connection together.
	streamWindow = 512 << 10
	connWindow   = 2 * streamWindow
)

// ErrNoRoom means that other connections hold the memory that a request needs.
var ErrNoRoom = errors.New("the server has all the connections and headers that it has memory for")

// A Conn is a connection that a Listener accepted. The methods for handlers do nothing on a nil Conn,
// so that a handler also works behind any other listener.
type Conn struct {
	net.Conn
	listener *Listener
	closed   atomic.Bool
	// serving counts the requests that the server is working on. At zero, the connection waits for its client.
	serving atomic.Int32
	// lastProgress is a reading of clock, and transferred counts the bytes since then.
	lastProgress atomic.Int64
	transferred  atomic.Int64
	// writeStart is a reading of clock while a Write runs, and zero otherwise.
	writeStart atomic.Int64

	// inHeader is set while the next bytes to arrive are a header's, and headerBytes counts them.
	inHeader    atomic.Bool
	headerBytes atomic.Int64
	// headerCharge is the part of charged that is for the current header, whether arriving or parsed.
	headerCharge atomic.Int64

	// charged is all that the connection holds of the listener's memory. It and windows are guarded by listener.mu.
	charged int
	// windows is the sum of the open HTTP/2 streams' windows. No more than connWindow of it is charged.
	windows int
}

var processStart = time.Now()

// clock reads the monotonic clock as a number that can be stored atomically.
func clock() int64 { return int64(time.Since(processStart)) }

type contextKey struct{}

// Configure sets the hooks and the HTTP/2 limits that the charges rely on.
func Configure(server *http.Server) {
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, contextKey{}, unwrap(conn))
	}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if c := unwrap(conn); c != nil {
			c.changeState(state)
		}
	}
	server.HTTP2 = &http.HTTP2Config{
		MaxReadFrameSize:              16 << 10,
		MaxReceiveBufferPerConnection: connWindow,
		MaxReceiveBufferPerStream:     streamWindow,
		WriteByteTimeout:              time.Minute,
	}
}

// unwrap returns the Conn under a connection, or nil if there is none.
func unwrap(conn net.Conn) *Conn {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	c, _ := conn.(*Conn)
	return c
}

// Of returns the connection that a request came on, or nil if no Listener accepted it.
func Of(r *http.Request) *Conn {
	c, _ := r.Context().Value(contextKey{}).(*Conn)
	return c
}

// changeState runs when a header has been parsed, and when the connection turns idle.
// Either way, what was charged for the header until then is refunded.
func (c *Conn) changeState(state http.ConnState) {
	c.inHeader.Store(state != http.StateActive)
	c.headerBytes.Store(0)
	headerCharge := c.headerCharge.Swap(0)
	c.listener.refund(c, Charge{bytes: int(headerCharge)})
	if state == http.StateActive {
		c.noteProgress()
	}
}

// A Charge is what an HTTP/2 request holds of its connection's memory.
type Charge struct{ bytes, window int }

// Begin marks the connection as being served, and charges it for the request.
// Unless it returns ErrNoRoom, the caller must pass the charge to End.
func (c *Conn) Begin(w http.ResponseWriter, r *http.Request) (Charge, error) {
	if c == nil {
		return Charge{}, nil
	}
	if c.listener.crowded.Load() {
		// Busy connections are never evicted, so they must take turns with those that wait.
		w.Header().Set("Connection", "close")
	}
	charge := requestCost(r)
	if charge.bytes > 0 && !c.listener.charge(c, charge) {
		// Closing the connection frees the header now, and not after the rest of the body has come.
		w.Header().Set("Connection", "close")
		return Charge{}, ErrNoRoom
	}
	c.Resume()
	if r.ProtoMajor == 1 {
		// The header outlives the handler, while the server waits for the rest of an unread body.
		c.headerCharge.Add(int64(charge.bytes))
		return Charge{}, nil
	}
	return charge, nil
}

// End undoes Begin.
func (c *Conn) End(charge Charge) {
	if c != nil {
		c.AwaitClient()
		c.listener.refund(c, charge)
	}
}

// AwaitClient says that a handler is about to wait for the client to send or to read. Resume ends the wait.
func (c *Conn) AwaitClient() {
	if c != nil {
		c.noteProgress()
		c.serving.Add(-1)
	}
}

// Resume says that it is the server's turn again.
func (c *Conn) Resume() {
	if c != nil {
		c.serving.Add(1)
	}
}

// requestCost estimates what a request holds beyond the cost of its connection.
func requestCost(r *http.Request) Charge {
	// The target is held as it was sent, and again as parsed parameters of as little as two bytes each.
	cost := len(r.Host) + 2*len(r.RequestURI) + 12*len(r.URL.RawQuery)
	for name, values := range r.Header {
		for _, value := range values {
			cost += fieldCost + len(name) + len(value)
		}
	}
	cost = max(cost-freeHeaderCost, 0)
	switch {
	case r.ProtoMajor == 1:
		return Charge{bytes: cost}
	case r.ContentLength < 0:
		return Charge{bytes: cost + streamCost, window: streamWindow}
	default:
		return Charge{bytes: cost + streamCost, window: int(min(r.ContentLength, streamWindow))}
	}
}

// Read holds back the bytes of a large header until there is room to parse them.
func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.countTransfer(n)
	if !c.inHeader.Load() {
		return n, err
	}
	if !c.chargeHeader(n) {
		return 0, net.ErrClosed
	}
	return n, err
}

// chargeHeader waits for room, and returns false if the connection is closed first. The wait has an
// end: it is no progress, so of two connections that wait for each other's memory, one evicts the other.
func (c *Conn) chargeHeader(arrived int) bool {
	total := c.headerBytes.Add(int64(arrived))
	due := headerGrowth * (min(total, maxHeaderBytes) - freeHeaderBytes)
	missing := due - c.headerCharge.Load()
	if missing <= 0 {
		return true
	}
	for !c.listener.charge(c, Charge{bytes: int(missing)}) {
		if c.closed.Load() {
			return false
		}
		time.Sleep(roomPoll)
	}
	c.headerCharge.Add(missing)
	return true
}

// Write notes when it started, so that CloseIfBlocked can tell how long it has been blocked.
func (c *Conn) Write(p []byte) (int, error) {
	c.writeStart.Store(clock())
	n, err := c.Conn.Write(p)
	c.writeStart.Store(0)
	c.countTransfer(n)
	return n, err
}

// CloseIfBlocked closes a connection whose client has stopped reading from it altogether.
// On HTTP/2 a deadline cannot end an answer then, because resetting a stream is itself a write.
func (c *Conn) CloseIfBlocked() {
	if c == nil {
		return
	}
	start := c.writeStart.Load()
	if start != 0 && time.Duration(clock()-start) >= patience {
		_ = c.Close() // The blocked write reports it.
	}
}

func (c *Conn) countTransfer(bytes int) {
	if c.transferred.Add(int64(bytes)) >= progressBytes {
		c.noteProgress()
	}
}

func (c *Conn) noteProgress() {
	c.transferred.Store(0)
	c.lastProgress.Store(clock())
}

// CloseWrite lets the server deliver a refusal before it closes on a body that it has not read.
func (c *Conn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}

// Close gives back the connection's memory.
func (c *Conn) Close() error {
	c.listener.mu.Lock()
	c.listener.forget(c)
	c.listener.mu.Unlock()
	return c.Conn.Close()
}
