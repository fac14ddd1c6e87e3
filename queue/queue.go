// Package queue defines the durable log that holds writes until they are applied.
//
// A queue has a topic for each stream, and a topic has one or more partitions. A partition is a sequence
// of records at rising offsets: Append adds to its end, and only Trim and Delete ever remove any. The queue
// does not know how far a partition has been applied, since the checkpoint in the database holds that.
//
// The comments on Queue are the contract. Packages embedded and kafka implement it, and
// package queuetest checks each of them against it. Confine keeps a queue from changing other teams' topics.
package queue

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// MaxValue is the size of the largest record value that a queue takes. It leaves room above the
// request limit for one newline per write. A back end may hold a topic to less: see ErrTooLarge.
const MaxValue = 24 << 20

var (
	// ErrNotQueued marks an Append that certainly stored nothing.
	ErrNotQueued = errors.New("not queued")
	// ErrBusy marks an Append refused because too much is waiting already. It comes with ErrNotQueued.
	ErrBusy = errors.New("too many writes are waiting for the queue")
	// ErrFull marks an Append refused because the disk is nearly full. It comes with ErrNotQueued.
	ErrFull = errors.New("the queue's disk is nearly full")
	// ErrTooLarge marks an Append refused because a record is over the topic's limit. It comes with ErrNotQueued.
	ErrTooLarge = errors.New("the writes are too large for the queue")
	// ErrNoTopic means that the topic does not exist.
	ErrNoTopic = errors.New("no such topic")
	// ErrOutOfRange means that the log does not hold an offset that was asked for.
	ErrOutOfRange = errors.New("offset is outside the log")
	// ErrUnreadable means that a batch of another producer's records is damaged, or too large once it is decompressed.
	ErrUnreadable = errors.New("a compressed record batch cannot be read")
	// ErrUnsafe means that a topic's settings could lose unapplied records and cannot be corrected.
	ErrUnsafe = errors.New("topic could lose records")
)

// NotQueued adds ErrNotQueued to the error of an Append that certainly stored nothing.
func NotQueued(err error) error { return fmt.Errorf("%w: %w", ErrNotQueued, err) }

// A Record is one request's writes to one partition.
type Record struct {
	Partition int
	Offset    int64
	Time      time.Time
	// ProducerTime is set when Time came from another producer's clock, not from the log's.
	ProducerTime bool
	// UseReserve lets a small record be appended despite ErrFull, in the space that is kept
	// for updates and trims. It is for a record that those depend on, and is not stored.
	UseReserve bool
	// Key is set only by other producers. It is shown, never interpreted.
	Key   []byte
	Value []byte
	// IdempotencyKey is the request's, or empty.
	IdempotencyKey string
	// Digest identifies the whole of a keyed request, of which Value may be a part. It has no space in it.
	Digest string
	// Revision identifies the definition that accepted the writes. It is 0 in another
	// producer's record, and in one that was stored in format 1. A queue gives it back only with
	// the very Value that it was appended with, so a reader need not check that value's syntax again.
	Revision uint64
	// Producer identifies who sent the record, and Sequence numbers that producer's records in this partition, from 1.
	// A queue sets both if its retries can store a record twice, so that a reader can recognize the copy. Otherwise they are 0.
	Producer, Sequence uint64
}

// HasTrustedTime reports whether Time came from the log's clock or from a mergeq server's, and not from another program's.
func (r *Record) HasTrustedTime() bool { return !r.ProducerTime || r.Sequence != 0 }

// CheckSize returns ErrTooLarge if the record's value is over MaxValue.
func (r *Record) CheckSize() error {
	if len(r.Value) > MaxValue {
		return fmt.Errorf("%w: a record of %d bytes is over the limit of %d", ErrTooLarge, len(r.Value), MaxValue)
	}
	return nil
}

// Watermarks bound a partition: Low <= Stable <= High.
type Watermarks struct {
	// Low is the first offset that the log still holds.
	Low int64
	// Stable is how far Read can go. It is below High only while another producer's transaction is open.
	Stable int64
	// High is past every record that was acknowledged before Describe was called.
	High int64
}

// A Log is the state of one topic.
type Log struct {
	// ID changes when the topic is deleted and made again.
	ID         string
	Partitions []Watermarks
	// Foreign is set for someone else's topic, which compaction may take any record out of. See Confine.
	Foreign bool
	// DiskLow asks for applied records to be trimmed early.
	DiskLow bool
	// Err is why the other fields are unknown. A topic is never described in part.
	Err error
}

// A Span is the offsets [From, To) of one partition.
type Span struct {
	Partition int   `json:"partition"`
	From      int64 `json:"from"`
	To        int64 `json:"to"`
}

// A Queue is a set of partitioned logs. Its methods are safe for concurrent use, and
// give up within seconds on a back end that makes no progress, even without a deadline.
type Queue interface {
	// Ensure creates the topic, ready for Append, or corrects the settings of one that
	// exists so that it never drops a record by itself. It adds missing partitions.
	Ensure(ctx context.Context, topic string, partitions int) error

	// Append stores records, each for a different partition, and sets their offsets
	// (-1 if the log did not say). It returns nil only when all are durable. After an
	// error any of them may be stored, unless the error is ErrNotQueued. Append does
	// not touch the records' memory after it returns.
	Append(ctx context.Context, topic string, records []Record) error

	// Describe returns a Log for each topic, in a number of round trips that does not grow with them.
	Describe(ctx context.Context, topics ...string) []Log

	// Read passes the records of some spans, each of a different partition, to visit, in
	// bounded memory. Each partition's come in order, but partitions may take turns, so that
	// many short spans cost few round trips. No span may end past Stable. Offsets may skip.
	// Records belong to visit, and their memory is never reused. Read returns visit's error
	// as it is, ErrOutOfRange if the log no longer holds a span, and nil only when all were read.
	// Only two Reads at a time hold records above 1 MiB, so visit must not wait long for another Read.
	Read(ctx context.Context, topic string, spans []Span, visit func(Record) error) error

	// OffsetAt returns the offset of the first record appended at or after a time, or Stable if there is none.
	OffsetAt(ctx context.Context, topic string, partition int, at time.Time) (int64, error)

	// KeepsProducerTimes reports whether a topic's settings say that its records keep their producers' times.
	// It is for a topic that others write to, so a queue that no one else can reach returns errors.ErrUnsupported.
	KeepsProducerTimes(ctx context.Context, topic string) (bool, error)

	// Compacts reports whether a topic's settings say that records may be removed from the middle of it.
	Compacts(ctx context.Context, topic string) (bool, error)

	// Trim removes the records before an offset. An offset at or below Low does nothing.
	Trim(ctx context.Context, topic string, partition int, before int64) error

	// Delete removes a topic with all its records. A missing topic is no error. Once it returns
	// nil, Describe gives ErrNoTopic until Ensure makes a new log, which has a new ID. A call in
	// flight may fail, or go on in that new log: only comparing IDs afterwards tells. Delete is
	// quick however much the queue holds, and may leave the records' bytes on disk for Erase.
	Delete(ctx context.Context, topic string) error

	// Erase removes from disk what all earlier Deletes left, even before a restart. It may take as
	// long as copying the queue, so the caller should hold no lock. Other calls go on meanwhile.
	Erase(ctx context.Context) error

	// Mirror shows the applied offsets, one per partition, to the back end's own lag
	// tools. It does not wait, may fail silently, and is never read back.
	Mirror(topic string, offsets []int64)

	// Ping reports whether Append could work now.
	Ping(ctx context.Context) error

	// Close releases the queue, within seconds. No call may be in flight.
	Close() error
}
