package httpapi

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mergeq/httpapi/connlimit"
)

const (
	// sendTimeout is how long a client may take to accept each part of an answer.
	sendTimeout = time.Minute
	// readerPatience is how long a client may accept nothing while other requests want its answer's memory.
	// It is longer than an upload's, because the kernel reports a reader's progress in large steps.
	readerPatience = 2 * time.Second
	// smallAnswer is the most that an answer may hold without a reservation. It is also the size of
	// the parts in which rows, records and rejects are sent.
	smallAnswer = 64 << 10
	// wantedAfterRefusal is how long a refusal for lack of memory shows that the memory is wanted.
	wantedAfterRefusal = time.Second
)

// Header values that all answers share, so that none allocates them. They must not be changed.
var (
	jsonType    = []string{"application/json"}
	ndjsonType  = []string{"application/x-ndjson"}
	csvType     = []string{"text/csv; charset=utf-8"}
	textType    = []string{"text/plain; charset=utf-8"}
	problemType = []string{"application/problem+json"}
	noSniff     = []string{"nosniff"}
)

// encodeOptions are lenient, since errors and rejects quote what a client sent, however bad that was.
var encodeOptions = json.JoinOptions(json.Deterministic(true), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// encodeLine returns a value as JSON, with a newline.
func encodeLine(value any) ([]byte, error) {
	text, err := json.Marshal(value, encodeOptions)
	if err != nil {
		return nil, err
	}
	return append(text, '\n'), nil
}

// ok answers 200 with a value as JSON.
func (c *call) ok(value any) error { return c.reply(http.StatusOK, value) }

// reply answers with a value as JSON.
func (c *call) reply(status int, value any) error {
	body, err := encodeLine(value)
	if err != nil {
		return err
	}
	if len(body) > smallAnswer {
		// Only a read may be refused at this point. Any other request has had its effect.
		err := c.memory.Ensure(len(body))
		if err != nil && c.r.Method == http.MethodGet {
			return err
		}
	}
	c.send(status, jsonType, body)
	return nil
}

// send sends a whole answer.
func (c *call) send(status int, contentType []string, body []byte) {
	c.w.Header()["Content-Length"] = []string{strconv.Itoa(len(body))}
	c.begin(status, contentType)
	_ = c.sendPart(body) // It fails only if the client has gone.
}

// begin sets the status and the headers. After that, a failure can no longer be answered as an error.
func (c *call) begin(status int, contentType []string) {
	header := c.w.Header()
	header["Content-Type"] = contentType
	header["X-Content-Type-Options"] = noSniff
	c.w.WriteHeader(status)
}

// abort breaks off an answer that has begun, and does not return. The status has gone out,
// so only the missing end of the body can show the client that the answer is incomplete.
func abort() { panic(http.ErrAbortHandler) }

// omitContentLength is for a HEAD request whose handler cuts a long answer short.
// The HTTP server would otherwise report the length of the shortened body.
func (c *call) omitContentLength() { c.w.Header()["Content-Length"] = nil }

// sendPart sends the next bytes of an answer that has begun.
func (c *call) sendPart(part []byte) error {
	return c.awaitReader(func(stall *stallTimer) error {
		// Each piece that the client accepts counts as progress.
		for piece := range slices.Chunk(part, 2*smallAnswer) {
			if _, err := c.w.Write(piece); err != nil {
				return err
			}
			stall.restart()
		}
		return nil
	})
}

// A partWriter is call.sendPart as an io.Writer.
type partWriter struct{ call *call }

func (w partWriter) Write(part []byte) (int, error) {
	if err := w.call.sendPart(part); err != nil {
		return 0, err
	}
	return len(part), nil
}

// sendIfFull sends a buffer if it has grown to a part's size, and returns the buffer to go on with.
func (c *call) sendIfFull(out []byte) ([]byte, error) {
	if len(out) < smallAnswer {
		return out, nil
	}
	if err := c.sendPart(out); err != nil {
		return nil, err
	}
	return reuse(out), nil
}

// reuse empties a buffer. One that a large value has grown is dropped, or it would outlive its reservation.
func reuse(out []byte) []byte {
	if cap(out) > 4*smallAnswer {
		return nil
	}
	return out[:0]
}

// flush sends what the connection has buffered. The answer may then pause for any time.
func (c *call) flush() error {
	controller := http.NewResponseController(c.w)
	if err := c.awaitReader(func(*stallTimer) error { return controller.Flush() }); err != nil {
		return err
	}
	if c.r.ProtoMajor == 1 {
		return nil
	}
	// HTTP/2 resets a request at its deadline even if nothing is being written.
	return controller.SetWriteDeadline(time.Time{})
}

// awaitReader runs a write that blocks until the client reads. It cuts off a client that has
// stopped reading, if other requests want the memory for answers.
func (c *call) awaitReader(write func(*stallTimer) error) error {
	controller := http.NewResponseController(c.w)
	if err := controller.SetWriteDeadline(time.Now().Add(sendTimeout)); err != nil {
		return err
	}
	c.conn.AwaitClient()
	defer c.conn.Resume()
	stall := &stallTimer{
		patience: readerPatience,
		wanted:   c.api.answerMemoryWanted,
		interrupt: func() {
			c.conn.CloseIfBlocked()
			_ = controller.SetWriteDeadline(longAgo) // It fails only on a closed connection, as the write then does.
		},
	}
	stall.restart()
	defer stall.stop()
	return write(stall)
}

// answerMemoryWanted reports whether a read is waiting for memory, or was just refused for lack of it.
func (a *API) answerMemoryWanted() bool {
	refused := a.lastExhausted.Load()
	if refused != nil && time.Since(*refused) < wantedAfterRefusal {
		return true
	}
	// A pool grants nothing while others wait in line.
	probe := a.answers.Reserve()
	defer probe.Release()
	return probe.Ensure(1) != nil
}

// delegate lets another handler answer, in the time that any answer has.
func (c *call) delegate(handler http.Handler) error {
	if err := http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(sendTimeout)); err != nil {
		return err
	}
	handler.ServeHTTP(delegateWriter{c.w, c.conn}, c.r)
	return nil
}

// A delegateWriter tells the connection when another handler's write waits for the client.
type delegateWriter struct {
	http.ResponseWriter
	conn *connlimit.Conn
}

func (w delegateWriter) Write(p []byte) (int, error) {
	w.conn.AwaitClient()
	defer w.conn.Resume()
	return w.ResponseWriter.Write(p)
}
