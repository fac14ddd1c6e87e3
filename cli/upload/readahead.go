package upload

import (
	"context"
	"io"
	"sync"
	"time"
)

const (
	// chunkSize is about the size of a request. Each request waits for a sync to disk, so small ones are slow.
	chunkSize = 4 << 20
	// maxLinger is how long the writes of a slow input wait for more, before they are sent in a smaller request.
	maxLinger = 100 * time.Millisecond
	// readSize is the size of one read from the input.
	readSize = 64 << 10
)

// A chunk is some input, and the error that followed it, if any.
type chunk struct {
	data []byte
	err  error
}

// A readAhead gathers input into chunks. A goroutine of its own does the reads, so that what a
// slow pipe has given can be sent while the next read blocks.
type readAhead struct {
	// full carries each chunk that has reached chunkSize, and the last one.
	full chan chunk
	// spare holds the buffers of chunks that have been copied, for reuse.
	spare chan []byte

	// mu guards data, which has been read and is in no chunk yet.
	mu   sync.Mutex
	data []byte
}

// startReadAhead reads until the input or ctx ends. Its goroutine outlasts ctx for as long as a read blocks.
func startReadAhead(ctx context.Context, input io.Reader) *readAhead {
	r := &readAhead{full: make(chan chunk), spare: make(chan []byte, 2)}
	go r.fill(ctx, input)
	return r
}

// next returns a full chunk, or what there is after maxLinger. The caller owns its data, and may pass that to recycle.
func (r *readAhead) next(ctx context.Context) chunk {
	for {
		select {
		case c := <-r.full:
			return c
		case <-ctx.Done():
			return chunk{err: ctx.Err()}
		case <-time.After(maxLinger):
			if data := r.takeData(); len(data) > 0 {
				return chunk{data: data}
			}
		}
	}
}

// recycle gives a chunk's buffer back. The caller must not use it again.
func (r *readAhead) recycle(data []byte) {
	select {
	case r.spare <- data[:0]:
	default:
	}
}

func (r *readAhead) fill(ctx context.Context, input io.Reader) {
	buffer := make([]byte, readSize)
	for ctx.Err() == nil {
		n, err := input.Read(buffer)
		size := r.addData(buffer[:n])
		if size < chunkSize && err == nil {
			continue
		}
		// Nothing more is read until this chunk is taken, which bounds the memory and keeps the chunks in order.
		c := chunk{data: r.takeData(), err: err}
		select {
		case r.full <- c:
		case <-ctx.Done():
		}
		if err != nil {
			return
		}
	}
}

// addData appends to r.data, and returns its new size.
func (r *readAhead) addData(data []byte) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.data = append(r.data, data...)
	return len(r.data)
}

// takeData returns r.data, and puts an empty buffer in its place.
func (r *readAhead) takeData() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	data := r.data
	if len(data) == 0 {
		return nil
	}
	select {
	case r.data = <-r.spare:
	default:
		r.data = nil
	}
	return data
}
