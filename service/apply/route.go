package apply

// Routing decides which tables get a write, and whether any of them finds it invalid. It needs only the
// write and its position, so the decoders do it.

import (
	"mergeq/database"
	"mergeq/table"
)

// A Position is a write's place in the log.
type Position struct {
	Partition int
	Offset    int64
	// Index counts the writes before this one in its record.
	Index int
}

// Place returns the position without its partition.
func (p Position) Place() database.Place { return database.Place{Offset: p.Offset, Index: p.Index} }

// isRetry reports whether the job is an operator's retry of rejects.
func (j *Job) isRetry() bool { return j.Retried != nil }

// positionOf returns where a write was queued.
func (j *Job) positionOf(w *write) Position {
	if j.isRetry() {
		reject := &j.Retried[w.record.Offset]
		return Position{Partition: reject.Partition, Offset: reject.Offset, Index: reject.Index + w.index}
	}
	return Position{Partition: w.record.Partition, Offset: w.record.Offset, Index: w.index}
}

// writesTo reports whether the job stores rows in a table.
func (j *Job) writesTo(t *table.Table) bool { return j.OnlyTable == "" || t.Name == j.OnlyTable }

// tablesOf returns the indexes of the router's tables that the job stores rows in.
func (j *Job) tablesOf(router *table.Router) (indexes []int) {
	for i, t := range router.Tables {
		if j.writesTo(t) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// route takes a write away from the tables that do not get it, and makes it invalid if one of the others has a fault.
func (j *Job) route(w *write) {
	w.otherRow = j.OnlyKey != "" // It stays set unless the loop finds that key.
	for i := range w.Writes {
		t, part := w.record.router.Tables[i], &w.Writes[i]
		if j.Receives != nil && part.Matched() && !j.Receives(t, j.positionOf(w)) {
			*part = table.Write{}
		}
		if !part.Matched() || !j.writesTo(t) {
			continue
		}
		w.matched = true
		if w.otherRow && part.Key == j.OnlyKey {
			w.otherRow = false
		}
	}
	if w.invalid != nil {
		return
	}
	fault := w.Fault()
	if fault != nil && fault.Closed && j.isRetry() {
		return // An operator's retry may enter a closed period.
	}
	w.invalid = fault
}
