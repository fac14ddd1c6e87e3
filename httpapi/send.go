package httpapi

import (
	"net/http"
	"slices"
	"strconv"
	"time"
)

const (
	// sendTimeout is how long a client may take to accept each part of an answer.
	sendTimeout = time.Minute
	// readerPatience is how long a client may accept nothing while other requests want its answer's memory.
	// It is longer than an upload's, because the kernel reports a reader's progress in large steps.
	readerPatience = 2 * time.Second
	// smallAnswer is the most that an answer may hold without a reservation. It is also the size of
	// the parts in which rows and records are sent.
	smallAnswer = 64 << 10
	// refusalMemory is how long a refusal for lack of memory shows that the memory is wanted.
	refusalMemory = time.Second
)

// send sends a whole answer.
func (c *call) send(status int, contentType []string, body []byte) {
	c.w.Header()["Content-Length"] = []string{strconv.Itoa(len(body))}
	begin(c.w, status, contentType)
	_ = c.sendPart(body) // The client has gone.
}

func begin(w http.ResponseWriter, status int, contentType []string) {
	w.Header()["Content-Type"], w.Header()["X-Content-Type-Options"] = contentType, noSniff
	w.WriteHeader(status)
}

// sendPart sends the next bytes of an answer that has begun.
func (c *call) sendPart(part []byte) error {
	return c.awaitReader(func(stall *stallTimer) error {
		for piece := range slices.Chunk(part, 2*smallAnswer) {
			if _, err := c.w.Write(piece); err != nil {
				return err
			}
			stall.restart()
		}
		return nil
	})
}

// flush sends what the connection has buffered. The answer may then pause for any time.
func (c *call) flush() error {
	controller := http.NewResponseController(c.w)
	err := c.awaitReader(func(*stallTimer) error { return controller.Flush() })
	if err != nil || c.r.ProtoMajor == 1 {
		return err
	}
	// HTTP/2 resets a stream at its deadline even if nothing is being written.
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

// sendFull sends a buffer if it has grown to a part's size, and returns the buffer to go on with.
func (c *call) sendFull(out []byte) ([]byte, error) {
	if len(out) < smallAnswer {
		return out, nil
	}
	return reuse(out), c.sendPart(out)
}

// reuse empties a buffer. One that a large value has grown is dropped, or it would outlive its reservation.
func reuse(out []byte) []byte {
	if cap(out) > 4*smallAnswer {
		return nil
	}
	return out[:0]
}

// answerMemoryWanted reports whether a read is waiting for memory, or was just refused for lack of it.
func (a *API) answerMemoryWanted() bool {
	if refused := a.lastExhausted.Load(); refused != nil && time.Since(*refused) < refusalMemory {
		return true
	}
	// A pool grants nothing while others wait in line.
	probe := a.answers.Reserve()
	defer probe.Release()
	return probe.Ensure(1) != nil
}
