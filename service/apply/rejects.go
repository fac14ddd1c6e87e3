package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/dedup"
	"mergeq/table"
)

const (
	// maxListedRejects is how many of a request's rejects an answer lists.
	maxListedRejects = 1000
	// DirectOffset is the offset of a record that bypassed the queue.
	DirectOffset = -1
	// rejectOverhead is the memory of a reject besides its texts. Most of it is the row that stores the reject.
	rejectOverhead = 512
)

// directLogID is the LogID of the rejects of a direct request. It has no offset, so its time tells it from others.
func directLogID(at time.Time) string { return "direct:" + strconv.FormatInt(at.UnixMicro(), 10) }

// reasonIn returns the reason for a reject that one table caused. It names the table if the stream is shared.
func reasonIn(t *table.Table, reason string) string {
	if t.Stream == "" {
		return reason
	}
	return fmt.Sprintf("table %q: %s", t.Name, reason)
}

// An outcome is what became of some writes. Its rejects are counted in counts only once they are stored.
type outcome struct {
	counts      Counts
	rejects     []database.Reject
	rejectBytes int
}

// reject sets a write aside. It copies the write's text, so that the reject holds no record in memory.
func (o *outcome) reject(w *write, reason string) {
	reject := database.Reject{
		Partition: w.record.Partition,
		Offset:    w.record.Offset,
		Index:     w.index,
		QueuedAt:  w.record.Time,
		Write:     strings.Clone(w.Text),
		Error:     reason,
	}
	if reject.Offset == DirectOffset {
		reject.LogID = directLogID(reject.QueuedAt)
	}
	o.rejects = append(o.rejects, reject)
	o.rejectBytes += len(w.Text) + len(reason) + rejectOverhead
}

// include adds the outcome of other writes to o.
func (o *outcome) include(other *outcome) {
	o.counts.Add(other.counts)
	o.rejects = append(o.rejects, other.rejects...)
	o.rejectBytes += other.rejectBytes
}

// takeRejects removes the rejects, and returns them in the order of the log, which is not the order that the stages
// found them in.
func (o *outcome) takeRejects() []database.Reject {
	rejects := o.rejects
	o.rejects = nil
	o.rejectBytes = 0
	slices.SortStableFunc(rejects, func(a, b database.Reject) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Index, b.Index))
	})
	return rejects
}

// A rejectList keeps as many of the first rejects as an answer lists.
type rejectList struct {
	rejects []database.Reject
	bytes   int
}

func (l *rejectList) add(rejects []database.Reject) {
	for _, reject := range rejects {
		if len(l.rejects) == maxListedRejects || l.bytes >= database.RejectPageBytes {
			return
		}
		l.rejects = append(l.rejects, reject)
		l.bytes += reject.Size()
	}
}

// RequestRejects returns the first rejects of a request that has been applied, and how many it has in all.
// Of its records, only the places, the idempotency key and, for a direct request, the time are used.
func RequestRejects(
	ctx context.Context, view *database.View, cache *dedup.Cache, records []queue.Record,
) (first []database.Reject, total int64, err error) {
	var list rejectList
	for i := range records {
		rejects, count, err := recordRejects(ctx, view, cache, &records[i])
		if err != nil {
			return nil, 0, err
		}
		list.add(rejects)
		total += count
	}
	return list.rejects, total, nil
}

// recordRejects is RequestRejects for one record. If that was dropped as a duplicate, they are those of its first copy.
func recordRejects(ctx context.Context, view *database.View, cache *dedup.Cache, r *queue.Record) ([]database.Reject, int64, error) {
	own := dedup.Position{Partition: int32(r.Partition), Offset: r.Offset, Micros: r.Time.UnixMicro()}
	rejects, total, err := view.RejectsOf(ctx, originOf(view, own), maxListedRejects)
	if err != nil {
		return nil, 0, err
	}
	if total > 0 || r.IdempotencyKey == "" {
		return rejects, total, nil
	}
	return firstCopyRejects(ctx, view, cache, r)
}

// firstCopyRejects returns the rejects of the record that claimed r's idempotency key in r's partition.
func firstCopyRejects(ctx context.Context, view *database.View, cache *dedup.Cache, r *queue.Record) ([]database.Reject, int64, error) {
	key := dedup.HashKey(view.Name, unquoteKey(r.IdempotencyKey))
	first, found, err := dedup.FirstCopy(ctx, view, cache, view.Name, key, r.Partition)
	if err != nil || !found {
		return nil, 0, err
	}
	rejects, total, err := view.RejectsOf(ctx, originOf(view, first), maxListedRejects)
	if err != nil {
		return nil, 0, err
	}
	// If the topic has been replaced, the same offset is another record's.
	if total > 0 && rejects[0].QueuedAt.UnixMicro() != first.Micros {
		return nil, 0, nil
	}
	return rejects, total, nil
}

// originOf returns what the rejects of a record are stored under.
func originOf(view *database.View, at dedup.Position) database.Origin {
	origin := database.Origin{LogID: view.Checkpoint.LogID, Partition: int(at.Partition), Offset: at.Offset}
	if at.Offset == DirectOffset {
		origin.LogID = directLogID(time.UnixMicro(at.Micros))
	}
	return origin
}
