package httpapi

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"

	"mergeq/service/fault"
	"mergeq/service/intake"
)

const (
	// maxBodiesInFlight bounds the memory for requests' bodies, and so for the records made of them.
	maxBodiesInFlight = 128 << 20
	// trustedLength is how much memory a request gets for its Content-Length alone. Past it, bytes must arrive first.
	trustedLength = 256 << 10
	minBuffer     = 4 << 10
)

var errTooLarge = fault.New(fault.TooLarge, "the body is larger than %d MiB, packed or unpacked: send fewer writes at a time", intake.MaxBody>>20)

// A budget is bytes that requests share, and are refused rather than wait for.
type budget struct {
	limit int64
	used  atomic.Int64
}

// A body is a request's unpacked bytes. It must be released.
type body struct {
	data    []byte
	budget  *budget
	charged int64
}

var bodies = sync.Pool{New: func() any { return new(body) }}

func (b *body) charge(bytes int) error {
	b.charged += int64(bytes)
	if b.budget.used.Add(int64(bytes)) > b.budget.limit {
		return fault.New(fault.Busy, "the server is taking all the writes that it has memory for")
	}
	return nil
}

func (b *body) release() {
	b.budget.used.Add(-b.charged)
	if b.charged, b.data = 0, b.data[:0]; cap(b.data) <= 2*trustedLength {
		bodies.Put(b)
	}
}

func (a *API) newBody() *body {
	b := bodies.Get().(*body)
	b.budget = &a.bodies
	return b
}

// readBody reads and unpacks writes.
func (a *API) readBody(c *call) (*body, error) {
	unpack, err := unpackerFor(c.r.Header.Get("Content-Encoding"))
	if err != nil {
		return nil, err
	}
	if c.r.ContentLength > intake.MaxBody {
		return nil, errTooLarge
	}
	b := a.newBody()
	if err = b.fill(c.r.Body, int(c.r.ContentLength)); err == nil && unpack != nil {
		packed := b
		defer packed.release()
		b = a.newBody()
		err = unpack(b, packed.data)
	}
	if err != nil {
		b.release()
		return nil, readFault(err)
	}
	return b, nil
}

// fill reads to the end of from, whose length is -1 if unknown.
func (b *body) fill(from io.Reader, length int) error {
	limit := intake.MaxBody + 1
	if length >= 0 {
		limit = length + 1 // The spare byte finds the end.
	}
	for size := max(min(length+1, trustedLength), minBuffer); ; size = min(4*size, limit) {
		if err := b.charge(size - len(b.data)); err != nil {
			return err
		}
		if size > cap(b.data) {
			b.data = append(make([]byte, 0, size), b.data...)
		}
		for len(b.data) < size {
			n, err := from.Read(b.data[len(b.data):size])
			switch b.data = b.data[:len(b.data)+n]; {
			case len(b.data) > intake.MaxBody:
				return errTooLarge
			case err == io.EOF: // Only a bare EOF is a clean end.
				return nil
			case err != nil:
				return err
			}
		}
	}
}

func readFault(err error) error {
	_, coded := errors.AsType[*fault.Error](err)
	switch tooLong, _ := errors.AsType[*http.MaxBytesError](err); {
	case coded:
		return err
	case tooLong != nil:
		return fault.New(fault.TooLarge, "the body is larger than %d MiB", tooLong.Limit>>20)
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return fault.New(fault.TooLarge, "the zstd window is larger than %d MiB: send fewer writes at a time, or compress without --long or --ultra", maxZstdWindow>>20)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fault.New(fault.TooSlow, "the body took longer than %s to arrive", readTimeout)
	}
	return fault.New(fault.Malformed, "the body is cut short or does not unpack: %w", err)
}
