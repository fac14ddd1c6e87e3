package inspect

import (
	"context"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/semaphore"

	"mergeq/service/mempool"
	"mergeq/table"
)

const (
	// smallRead is how much a read may hold without a reservation, so that small reads never wait behind large ones.
	smallRead = 16 << 10
	// reserveStep is the unit in which a larger read reserves memory. No page is cut short before it has one.
	reserveStep = 1 << 20
	// maxMemoryWait is how long a read waits for its first reservation, once it is at the head of the line.
	maxMemoryWait = 10 * time.Second
)

// A pageMemory reserves memory for a page of rows or records as they are read. They are all held
// at once, and then encoded for the client one at a time.
type pageMemory struct {
	reservation *mempool.Reservation
	// size is the sum of the items in the page.
	size int
	// encoding is the most that encoding one of them takes.
	encoding int
	// refused is the size of the first reservation if the pool refused that, and otherwise 0.
	refused int
}

// add reserves memory for one more item. If it reports false, the page must end without that item.
func (m *pageMemory) add(size, encoding int) bool {
	encoding = max(encoding, m.encoding)
	total := m.size + size + encoding
	if total > smallRead {
		wanted := (total/reserveStep + 1) * reserveStep
		if m.reservation.Ensure(wanted) != nil {
			isFirstReservation := m.size+m.encoding <= smallRead
			if isFirstReservation {
				m.refused = wanted
			}
			return false
		}
	}
	m.size += size
	m.encoding = encoding
	return true
}

// addRow is add for a row.
func (m *pageMemory) addRow(row table.Row) bool {
	const valueSize, rowSize = 32, 24 // Those of a table.Value and of a slice header.
	size, encoding := rowSize, 0
	for _, value := range row {
		size += valueSize + len(value.S)
		encoding += encodingSize(value.S)
	}
	return m.add(size, encoding)
}

// addRecord is add for a record.
func (m *pageMemory) addRecord(record *Record) bool {
	const recordSize = 256
	size := recordSize + len(record.Value) + len(record.Key)
	return m.add(size, encodingSize(record.Value)+encodingSize(record.Key))
}

// reset forgets the page, for a read that starts again. What has been reserved stays reserved.
func (m *pageMemory) reset() { *m = pageMemory{reservation: m.reservation} }

// A memoryWaiter lets reads wait in line for their memory. It is safe for concurrent use.
type memoryWaiter struct {
	// headOfLine is held by the reads whose maxMemoryWait is running. So a read is
	// refused when the line stands still, and not because it is long.
	headOfLine *semaphore.Weighted
}

func newMemoryWaiter() memoryWaiter {
	return memoryWaiter{headOfLine: semaphore.NewWeighted(maxReaders)}
}

// run calls read. If the pool refuses read's first reservation, run waits for the memory and calls read again.
// The wait is between the two calls, so that it holds no connection and no unreserved row.
// It returns mempool.ErrExhausted if the memory does not come free in time.
func (w memoryWaiter) run(ctx context.Context, reservation *mempool.Reservation, read func(*pageMemory) error) error {
	for {
		memory := pageMemory{reservation: reservation}
		if err := read(&memory); err != nil {
			return err
		}
		if memory.refused == 0 {
			return nil
		}
		if err := w.await(ctx, reservation, memory.refused); err != nil {
			return err
		}
	}
}

func (w memoryWaiter) await(ctx context.Context, reservation *mempool.Reservation, bytes int) error {
	reservation.Release() // Those ahead may be waiting for it.
	if err := w.headOfLine.Acquire(ctx, 1); err != nil {
		return err
	}
	defer w.headOfLine.Release(1)
	ctx, cancel := context.WithTimeoutCause(ctx, maxMemoryWait, mempool.ErrExhausted)
	defer cancel()
	if reservation.Await(ctx, bytes) != nil {
		return context.Cause(ctx)
	}
	return nil
}

// encodingSize estimates the memory for encoding text as JSON, CSV or base64: the result, and a copy on the way.
func encodingSize[Text string | []byte](text Text) int {
	const usual, worst = 3, 8 // Bytes for each byte of text.
	if len(text) < 1024 {
		return worst * len(text) // Short text is not worth scanning.
	}
	size := usual * len(text)
	for i := range len(text) {
		switch {
		case text[i] < ' ':
			size += worst - usual // JSON escapes a control character in six bytes.
		case text[i] >= utf8.RuneSelf:
			size += 2 // If it is not UTF-8, it becomes a replacement character of three bytes.
		}
	}
	return size
}
