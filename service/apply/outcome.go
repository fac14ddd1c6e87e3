package apply

import (
	"errors"
	"strings"

	"mergeq/database"
	"mergeq/merger"
	"mergeq/table"
)

// An outcome is what became of some writes.
type outcome struct {
	counts      Counts
	rejects     []database.Reject
	rejectBytes int
}

func (o *outcome) include(other *outcome) {
	o.counts.Add(other.counts)
	o.rejects = append(o.rejects, other.rejects...)
	o.rejectBytes += other.rejectBytes
}

func (o *outcome) reject(w *write, reason string) {
	const overhead = 512 // Most of it is the row that stores the reject.
	reject := database.Reject{
		Partition: w.record.Partition, Offset: w.record.Offset, Index: w.index,
		QueuedAt: w.record.Time, Write: strings.Clone(w.Text), Error: reason,
	}
	if reject.Offset == DirectOffset {
		reject.LogID = directLog(reject.QueuedAt)
	}
	o.rejects = append(o.rejects, reject)
	o.rejectBytes += len(w.Text) + len(reason) + overhead
}

// foldWrite folds a write onto its row, and notes in o what became of it. It returns false if the
// write must wait until the row has been stored.
func (f *fold) foldWrite(row *merger.Row, w *write, o *outcome) bool {
	// An update or delete of a hidden row would look like one of a missing row, which does nothing.
	if f.hidesRows && !row.Stored() && (w.Op == table.Update || w.Op == table.Delete) {
		if row.Exists() {
			return false // Inserting it shows whether a hidden row has the key.
		}
		o.reject(w, "the row is missing, or row-level security hides it from the database user")
		return true
	}
	switch applied, err := f.batch.Fold(row, &w.Write, w.record.Time); {
	case applied:
	case err == nil:
		o.counts.Ignored++
	case errors.Is(err, merger.ErrNeedsDefault):
		return false
	default:
		o.reject(w, err.Error())
	}
	return true
}
