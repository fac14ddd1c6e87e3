package embedded

import (
	"context"
	"fmt"

	"mergeq/queue"
)

// maxWaiting bounds the bytes that wait for the disk. It holds two of the largest requests.
const maxWaiting = 64 << 20

// Append implements [queue.Queue]. It stores either all of the records or none.
func (q *Queue) Append(ctx context.Context, topic string, records []queue.Record) error {
	if err := ctx.Err(); err != nil {
		return notQueued(err)
	}
	var few [8]place // Spares most calls an allocation.
	g, places, err := q.join(topic, records, few[:0])
	if err != nil {
		return notQueued(err)
	}
	if err := g.wait(ctx); err != nil {
		return err
	}
	for i, p := range places {
		if p.run.dropped {
			return notQueued(errDeleted)
		}
		records[i].Offset = p.offset()
	}
	return nil
}

// join copies records into the next group, and appends their places there.
func (q *Queue) join(topic string, records []queue.Record, places []place) (*group, []place, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	size, err := q.admit(topic, records)
	if err != nil {
		return nil, nil, err
	}
	if q.next == nil {
		q.next = newGroup(&q.pace, q.patience)
		q.wake <- q.next // There is room: a group is taken only after its signal.
	}
	q.waiting += size
	q.next.Add(size)
	partitions := q.topics[topic].partitions
	for i := range records {
		places = append(places, q.next.add(partitions[records[i].Partition], &records[i]))
	}
	return q.next, places, nil
}

// admit returns the size of the records, or why they cannot be taken.
func (q *Queue) admit(topic string, records []queue.Record) (size int, err error) {
	if _, err := q.topic(topic); err != nil {
		return 0, err
	}
	for i := range records {
		if _, err := q.partition(topic, records[i].Partition); err != nil {
			return 0, err
		}
		if n := len(records[i].Value); n > queue.MaxValue {
			return 0, fmt.Errorf("%w: a record of %d bytes is over the limit of %d", queue.ErrTooLarge, n, queue.MaxValue)
		}
		size += encodedSize(&records[i])
	}
	switch {
	case q.next != nil && q.next.finished():
		return 0, errStalled
	case len(records) == 1 && records[0].UseReserve:
		return size, nil
	case !q.disk.fits(size):
		return 0, queue.ErrFull
	case q.waiting > 0 && (q.waiting+size > maxWaiting || !q.disk.fits(q.waiting+size)):
		return 0, queue.ErrBusy
	}
	return size, nil
}

func notQueued(err error) error { return fmt.Errorf("%w: %w", queue.ErrNotQueued, err) }
