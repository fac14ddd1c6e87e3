package inspect

import (
	"context"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/semaphore"

	"mergeq/service/mempool"
)

const (
	// maxReaders is how many reads of rows, and how many of records, fetch from a back end at once.
	// A driver holds each row or record before its size is known, so only their number bounds that memory.
	maxReaders = 4
	// reserveStep is the unit in which a read reserves memory. No page smaller than this is cut short.
	reserveStep = 1 << 20
	// maxMemoryWait is how long a read waits for the memory of its first row or record.
	maxMemoryWait = 10 * time.Second
)

// These are for the whole process, as the bound on memory is.
var (
	rowReaders    = semaphore.NewWeighted(maxReaders)
	recordReaders = semaphore.NewWeighted(maxReaders)
)

// A meter reserves memory for rows or records as they are read. They are all held at once,
// and then encoded for the client one at a time.
type meter struct {
	memory *mempool.Reservation
	// size is the sum of the items admitted, and encoding the most that encoding one of them takes.
	size, encoding int
}

// admit reserves memory for one more item. It waits for the first, so that a read always makes progress.
// For a later one it returns mempool.ErrExhausted at once: the read should end with what it has.
func (m *meter) admit(ctx context.Context, size, encoding int) error {
	encoding = max(encoding, m.encoding)
	steps := (m.size+size+encoding)/reserveStep + 1
	err := m.memory.Ensure(steps * reserveStep)
	if err != nil && m.size == 0 {
		err = m.await(ctx, steps*reserveStep)
	}
	if err != nil {
		return err
	}
	m.size += size
	m.encoding = encoding
	return nil
}

func (m *meter) await(ctx context.Context, bytes int) error {
	ctx, cancel := context.WithTimeoutCause(ctx, maxMemoryWait, mempool.ErrExhausted)
	defer cancel()
	if m.memory.Await(ctx, bytes) != nil {
		return context.Cause(ctx)
	}
	return nil
}

// encodingSize estimates the memory for encoding text as JSON, CSV or base64: the result, and a copy on the way.
func encodingSize[Text string | []byte](text Text) int {
	const usual, worst = 3, 8
	if len(text) < 1024 {
		return worst * len(text) // Short text is not worth a look.
	}
	size := usual * len(text)
	for i := range len(text) {
		switch {
		case text[i] < ' ':
			size += worst - usual // JSON spells a control character in six bytes.
		case text[i] >= utf8.RuneSelf:
			size += 2 // If it is not UTF-8, it becomes a replacement character of three bytes.
		}
	}
	return size
}
