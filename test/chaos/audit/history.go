// Package audit holds what clients sent and were told, and checks a table's rows against that.
//
// Each write adds to a sum and appends its own id to a list, so a row shows which writes reached it, how often and
// in what order. history.go has the writes and their outcomes, audit.go the checks, and verdict.go the result.
// events.go has the same for a stream of events with ids, which are sent more than once and feed two tables.
package audit

import (
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	// The keys in use are a window that slides on by one for every writesPerRow writes.
	// Clients thus share rows across many updates, and yet no row grows without bound.
	writesPerRow = 16
	window       = 1024
	// A delete destroys evidence, so only one row in deletableEvery gets any.
	deletableEvery = 16
)

// A Write adds its amount to a row's sum and appends its id to the row's list, or deletes the row.
type Write struct {
	ID, Key, Amount int64
	Delete          bool
}

// WriteOf derives a write from its id, so that a history need not store it.
func WriteOf(id int64) Write {
	bits := rand.NewPCG(uint64(id), 0).Uint64()
	key := id/writesPerRow + int64(bits%window)
	return Write{ID: id, Key: key, Amount: 1 + int64(bits>>16%1000), Delete: deletable(key) && bits>>48%8 == 0}
}

func deletable(key int64) bool { return key%deletableEvery == 0 }

// An Outcome is what a client knows of a request when it stops trying.
type Outcome int

// The outcomes, in rising order: that of several attempts is the highest of theirs.
const (
	Refused Outcome = iota
	Unknown
	Acknowledged
)

// A Request is the writes with ids from First, in order, with all attempts to send them.
type Request struct {
	First, Count int64
	Outcome      Outcome
	// Sent is before the first attempt, and Answered after the last.
	Sent, Answered time.Time
}

// Body returns the writes as NDJSON.
func (r *Request) Body() (body []byte) {
	for id := r.First; id < r.First+r.Count; id++ {
		if w := WriteOf(id); w.Delete {
			body = fmt.Appendf(body, `{"key":%d,"$op":"delete"}`+"\n", w.Key)
		} else {
			body = fmt.Appendf(body, `{"key":%d,"sum":%d,"ids":[%d]}`+"\n", w.Key, w.Amount, id)
		}
	}
	return body
}

// A History is every request that was sent to a table.
type History struct {
	Partitions int
	Requests   []*Request
}

// Definition declares a table for the history's writes.
func (h *History) Definition(retention time.Duration) string {
	return fmt.Sprintf(`{"key": ["key"], "partitions": %d, "keep_applied": %[2]q, "dedup_window": %[2]q, "columns": [
		{"name": "key", "type": "int"},
		{"name": "sum", "type": "int", "merge": "sum"},
		{"name": "ids", "type": "json", "merge": "append"}]}`, h.Partitions, retention)
}

// A Row is a row of that table.
type Row struct {
	Key, Sum int64
	IDs      []int64
}

// A sentWrite is a write with its request.
type sentWrite struct {
	id int64
	*Request
}

// precedes reports whether mergeq promises to apply s before other. Concurrent requests may go either way.
func (s sentWrite) precedes(other sentWrite) bool {
	if s.Request == other.Request {
		return s.id < other.id
	}
	return s.Outcome == Acknowledged && s.Answered.Before(other.Sent)
}

func (h *History) byKey() map[int64][]sentWrite {
	writes := map[int64][]sentWrite{}
	for _, r := range h.Requests {
		for id := r.First; id < r.First+r.Count; id++ {
			key := WriteOf(id).Key
			writes[key] = append(writes[key], sentWrite{id, r})
		}
	}
	return writes
}
