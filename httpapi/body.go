package httpapi

import (
	"errors"
	"io"
	"math/bits"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"mergeq/service/fault"
	"mergeq/service/intake"
)

const (
	// smallBody is the size of a body's first buffer. That one counts as part of its connection,
	// so a small write is never refused for what other uploads hold.
	smallBody = 4 << 10
	// pooledSizes is how many sizes of buffer are reused: 8 KiB, 16 KiB and so on, up to 512 KiB.
	pooledSizes = 7
	maxPooled   = smallBody << pooledSizes
	// uploadPatience is how long an upload may make no progress while other requests want its memory.
	uploadPatience = time.Second
)

var (
	errTooLarge = fault.New(fault.TooLarge, "the body is larger than %d MiB, packed or unpacked: send fewer writes at a time", intake.MaxBody>>20)
	errStalled  = fault.New(fault.TooSlow, "the body stopped arriving while other requests needed its memory: send it again")

	bodies  = sync.Pool{New: func() any { return new(body) }}
	buffers [pooledSizes]sync.Pool
)

// A body is a request's bytes, or what they were unpacked or converted to. It must be released.
// Its buffer grows only when it is full, so the charge follows the bytes that have arrived.
type body struct {
	data    []byte
	claim   *claim
	charged int64
	first   [smallBody]byte
}

func (c *call) newBody() *body {
	b := bodies.Get().(*body)
	b.data, b.claim = b.first[:0], &c.claim
	return b
}

// charge takes memory from the budget until the body is released.
func (b *body) charge(bytes int) error {
	if err := b.claim.grow(int64(bytes)); err != nil {
		return err
	}
	b.charged += int64(bytes)
	return nil
}

// chargeFor is charge for something that is made of the body. For a small body that is free too.
func (b *body) chargeFor(bytes int) error {
	if cap(b.data) == smallBody {
		return nil
	}
	return b.charge(bytes)
}

func (b *body) release() {
	b.dropBuffer()
	b.claim.shrink(b.charged)
	b.claim, b.charged = nil, 0
	bodies.Put(b)
}

// nextSize returns the size of the buffer that follows a full one, in a body of up to limit bytes.
func nextSize(full, limit int) int {
	double := 2 * full
	switch {
	case 2*double <= maxPooled && limit >= double:
		return 2 * double // Longer steps cost little memory here, and save an ordinary batch some copying.
	case double > maxPooled && limit <= double:
		return limit + 1 // The spare byte finds the end.
	default:
		return double
	}
}

// grow moves the data of a full buffer to a larger one.
func (b *body) grow(limit int) error {
	size := nextSize(cap(b.data), limit)
	if err := b.charge(size); err != nil {
		return err
	}
	data := append(newBuffer(size), b.data...)
	b.dropBuffer()
	b.data = data
	return nil
}

func (b *body) dropBuffer() {
	if size := int64(cap(b.data)); size > smallBody {
		recycle(b.data)
		b.claim.shrink(size)
		b.charged -= size
	}
	b.data = nil
}

// poolOf returns the pool for buffers of a size, or nil if they are not reused.
func poolOf(size int) *sync.Pool {
	if size > maxPooled || bits.OnesCount(uint(size)) != 1 {
		return nil
	}
	return &buffers[bits.TrailingZeros(uint(size/smallBody))-1]
}

func newBuffer(size int) []byte {
	if pool := poolOf(size); pool != nil {
		if buffer, ok := pool.Get().(*[]byte); ok {
			return (*buffer)[:0]
		}
	}
	return make([]byte, 0, size)
}

func recycle(buffer []byte) {
	if pool := poolOf(cap(buffer)); pool != nil {
		pool.Put(&buffer)
	}
}

// fill reads to the end of from, which may hold up to limit bytes.
func (b *body) fill(from io.Reader, limit int) error {
	for {
		ended, err := b.fillBuffer(from, limit)
		if ended || err != nil {
			return err
		}
		if err := b.grow(limit); err != nil {
			return err
		}
	}
}

// fillBuffer reads until the buffer is full or from has ended.
func (b *body) fillBuffer(from io.Reader, limit int) (ended bool, err error) {
	for len(b.data) < cap(b.data) {
		n, err := from.Read(b.data[len(b.data):cap(b.data)])
		b.data = b.data[:len(b.data)+n]
		switch {
		case len(b.data) > limit:
			return false, errTooLarge
		case err == io.EOF: // Only a bare EOF is a clean end.
			return true, nil
		case err != nil:
			return false, err
		}
	}
	return false, nil
}

// readBody reads and unpacks writes.
func (a *API) readBody(c *call) (*body, error) {
	unpacker, err := unpackerFor(c.r.Header.Get("Content-Encoding"))
	if err != nil {
		return nil, err
	}
	sent, err := c.receive(intake.MaxBody)
	if err != nil || unpacker == nil {
		return sent, err
	}
	defer sent.release()
	unpacked := c.newBody()
	if err := unpacker.unpack(unpacked, sent.data); err != nil {
		unpacked.release()
		return nil, readFault(err)
	}
	return unpacked, nil
}

// receive reads the request's body as it was sent, or returns errTooLarge if it is over the limit.
func (c *call) receive(limit int) (*body, error) {
	if c.r.ContentLength > int64(limit) {
		return nil, errTooLarge
	}
	if c.r.ContentLength >= 0 {
		limit = int(c.r.ContentLength)
	}
	c.conn.AwaitClient()
	defer c.conn.Resume()

	b := c.newBody()
	ended, err := b.fillBuffer(c.r.Body, limit)
	if !ended && err == nil {
		err = c.receiveRest(b, limit)
	}
	if err != nil {
		b.release()
		return nil, readFault(err)
	}
	return b, nil
}

// receiveRest reads a body that has outgrown its first buffer, and so holds memory that others may want.
func (c *call) receiveRest(b *body, limit int) error {
	u := &upload{from: c.r.Body, stall: stallTimer{
		patience: uploadPatience,
		wanted:   c.claim.budget.wanted,
		// If the deadline cannot be set, the connection has closed, and the read fails anyway.
		interrupt: func() { _ = http.NewResponseController(c.w).SetReadDeadline(longAgo) },
	}}
	for {
		// Time spent waiting for memory is not the client's fault.
		c.conn.Resume()
		err := b.grow(limit)
		c.conn.AwaitClient()
		if err != nil {
			return err
		}
		u.progress = progressFor(cap(b.data))
		u.stall.restart()
		ended, err := b.fillBuffer(u, limit)
		if u.stall.stop() {
			return errStalled
		}
		if ended || err != nil {
			return err
		}
	}
}

// progressFor returns how much must arrive to count as progress, in a buffer of a size. A trickle
// cannot hold much memory for long, and a slow link is not cut off for a buffer that frees little.
func progressFor(buffer int) int { return min(buffer/16, 32<<10) }

// An upload is a request's body that tells a stallTimer of its progress.
type upload struct {
	from  io.Reader
	stall stallTimer
	// progress is how many bytes restart the timer, and sinceProgress counts toward that.
	progress, sinceProgress int
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.from.Read(p)
	u.sinceProgress += n
	if u.sinceProgress >= u.progress {
		u.sinceProgress = 0
		u.stall.restart()
	}
	return n, err
}

func readFault(err error) error {
	_, coded := errors.AsType[*fault.Error](err)
	switch {
	case coded:
		return err
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return fault.New(fault.TooLarge, "the zstd window is larger than %d MiB: send fewer writes at a time, or compress without --long or --ultra", maxZstdWindow>>20)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fault.New(fault.TooSlow, "the body took longer than %s to arrive", readTimeout)
	}
	return fault.New(fault.Malformed, "the body is cut short or does not unpack: %w", err)
}
