package inspect

import (
	"context"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/semaphore"

	"mergeq/service/mempool"
)

const (
	// smallRead is how much a read may hold as part of its connection, so that it never waits for large ones.
	smallRead = 16 << 10
	// reserveStep is the unit in which a larger read reserves memory. No page is cut short before it has one.
	reserveStep = 1 << 20
	// maxMemoryWait is how long a read waits for its first reservation, once it is at the head of the line.
	maxMemoryWait = 10 * time.Second
)

// A meter reserves memory for rows or records as they are read. They are all held at once,
// and then encoded for the client one at a time.
type meter struct {
	memory *mempool.Reservation
	// size is the sum of the items admitted, and encoding the most that encoding one of them takes.
	size, encoding int
	// missing is the size of the first reservation, if that was refused.
	missing int
}

// admit reserves memory for one more item. If it reports false, the read must end with what it has.
func (m *meter) admit(size, encoding int) bool {
	encoding = max(encoding, m.encoding)
	total := m.size + size + encoding
	wanted := (total/reserveStep + 1) * reserveStep
	if total > smallRead && m.memory.Ensure(wanted) != nil {
		if m.size+m.encoding <= smallRead {
			m.missing = wanted
		}
		return false
	}
	m.size += size
	m.encoding = encoding
	return true
}

// metered runs a read, and runs it again if it had to wait for its first reservation. The wait is
// between the two, so that it holds no connection and no unreserved row.
// It returns mempool.ErrExhausted if the memory does not come free in time.
func metered[T any](ctx context.Context, memory *mempool.Reservation, read func(*meter) (T, error)) (T, error) {
	for {
		held := meter{memory: memory}
		result, err := read(&held)
		if err != nil || held.missing == 0 {
			return result, err
		}
		if err := awaitMemory(ctx, memory, held.missing); err != nil {
			var none T
			return none, err
		}
	}
}

// headOfLine holds the reads whose maxMemoryWait is running. So a read is refused when the
// line stands still, and not because it is long.
var headOfLine = semaphore.NewWeighted(maxReaders)

func awaitMemory(ctx context.Context, memory *mempool.Reservation, bytes int) error {
	memory.Release() // Those ahead may be waiting for it.
	if err := headOfLine.Acquire(ctx, 1); err != nil {
		return err
	}
	defer headOfLine.Release(1)
	ctx, cancel := context.WithTimeoutCause(ctx, maxMemoryWait, mempool.ErrExhausted)
	defer cancel()
	if memory.Await(ctx, bytes) != nil {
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
