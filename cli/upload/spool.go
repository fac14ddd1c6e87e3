package upload

import (
	"context"
	"io"
	"sync"
	"time"
)

const (
	// pieceSize is about the size of a request. Each waits for a sync to disk, so small ones are slow.
	pieceSize = 4 << 20
	// maxLinger is how long a slow input's writes wait for company.
	maxLinger = 100 * time.Millisecond
	readSize  = 64 << 10
)

// A piece is some input, and the error that followed it, if any.
type piece struct {
	data []byte
	err  error
}

// A spool gathers input into pieces, and never keeps it waiting on a read that blocks.
type spool struct {
	full chan piece
	// spare holds the memory of a piece that is done with.
	spare chan []byte

	mu   sync.Mutex
	data []byte
}

// newSpool reads until the input or ctx ends.
func newSpool(ctx context.Context, input io.Reader) *spool {
	s := &spool{full: make(chan piece), spare: make(chan []byte, 2)}
	go s.fill(ctx, input)
	return s
}

func (s *spool) fill(ctx context.Context, input io.Reader) {
	buffer := make([]byte, readSize)
	for ctx.Err() == nil {
		n, err := input.Read(buffer)
		if s.add(buffer[:n]) < pieceSize && err == nil {
			continue
		}
		select {
		case s.full <- piece{s.drain(), err}:
		case <-ctx.Done():
		}
		if err != nil {
			return
		}
	}
}

func (s *spool) add(data []byte) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.data = append(s.data, data...)
	return len(s.data)
}

func (s *spool) drain() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	data := s.data
	if len(data) == 0 {
		return nil
	}
	select {
	case s.data = <-s.spare:
	default:
		s.data = nil
	}
	return data
}

func (s *spool) recycle(data []byte) {
	select {
	case s.spare <- data[:0]:
	default:
	}
}

// take returns a full piece, or what there is after maxLinger.
func (s *spool) take(ctx context.Context) piece {
	for {
		select {
		case p := <-s.full:
			return p
		case <-ctx.Done():
			return piece{err: ctx.Err()}
		case <-time.After(maxLinger):
			if data := s.drain(); len(data) > 0 {
				return piece{data: data}
			}
		}
	}
}
