package httpapi

import (
	"errors"
	"io"
	"math/bits"
	"sync"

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
)

var (
	errTooLarge = fault.New(fault.TooLarge,
		"the body is larger than %d MiB, packed or unpacked: send fewer writes at a time", intake.MaxBody>>20)
	errGrewTooLarge = fault.New(fault.TooLarge,
		`the writes take more than %d MiB as JSON: send fewer at a time, as "mergeq write" does`, intake.MaxBody>>20)
)

// Released bodies and their buffers are reused. idleBuffers has a pool for each size, smallest first.
var (
	idleBodies  = sync.Pool{New: func() any { return new(body) }}
	idleBuffers [pooledSizes]sync.Pool
)

// A body is a request's bytes, or what they were unpacked or converted to. It must be released, and nothing
// may use its data after that. Its buffer grows only when it is full, so the charge follows the bytes
// that have arrived, and not the size that a client announces.
type body struct {
	data  []byte
	claim *claim
	// charged is the body's part of the claim: its buffer, unless that is the first, and what else it was charged.
	charged int64
	first   [smallBody]byte
}

func (c *call) newBody() *body {
	b := idleBodies.Get().(*body)
	b.data = b.first[:0]
	b.claim = &c.claim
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

// chargeUnlessSmall is charge for something that is made of the body. Like its first buffer, that is free for a small one.
func (b *body) chargeUnlessSmall(bytes int) error {
	if cap(b.data) == smallBody {
		return nil
	}
	return b.charge(bytes)
}

// release gives back the body and all that it was charged.
func (b *body) release() {
	b.dropBuffer()
	b.claim.shrink(b.charged)
	b.claim = nil
	b.charged = 0
	idleBodies.Put(b)
}

// nextSize returns the size of the buffer that follows a full one, in a body of up to limit bytes.
func nextSize(full, limit int) int {
	double, quadruple := 2*full, 4*full
	switch {
	case quadruple <= maxPooled && limit >= double:
		return quadruple // Longer steps cost little memory here, and save an ordinary batch some copying.
	case double > maxPooled && limit <= double:
		return limit + 1 // A read into the spare byte finds the end, so the buffer need not grow again.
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

// dropBuffer recycles the buffer and refunds it, unless it is the first.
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
	isPowerOfTwo := bits.OnesCount(uint(size)) == 1
	if size > maxPooled || !isPowerOfTwo {
		return nil
	}
	doublings := bits.TrailingZeros(uint(size / smallBody))
	return &idleBuffers[doublings-1]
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
		if err != nil {
			return err
		}
		if ended {
			return nil
		}
		if err := b.grow(limit); err != nil {
			return err
		}
	}
}

// fillConverted fills a body that is converted from another. It is charged and bounded like one that was sent,
// and also charged for the converter's workspace. After an error it holds what was converted until then.
func (b *body) fillConverted(converter io.Reader, workspace int) error {
	if err := b.charge(workspace); err != nil {
		return err
	}
	err := b.fill(converter, intake.MaxBody)
	if errors.Is(err, errTooLarge) {
		return errGrewTooLarge
	}
	return err
}

// fillBuffer reads until the buffer is full or from has ended. It returns errTooLarge past the limit.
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
