package apply

import (
	"context"
	"strconv"
	"time"

	"mergeq/database"
	"mergeq/queue"
)

// DirectOffset is the offset of a record that bypassed the queue.
const DirectOffset = -1

// directLog is the LogID of the rejects of a direct request. It has no offset, so its time tells it from others.
func directLog(at time.Time) string { return "direct:" + strconv.FormatInt(at.UnixMicro(), 10) }

// RequestRejects returns the first rejects of a record that has been applied, and how many it has.
// If the record was dropped as a duplicate, they are those of the copy that came first.
// Only the record's place, idempotency key and, for a direct one, time are used.
func RequestRejects(ctx context.Context, view *database.View, r *queue.Record) ([]database.Reject, int64, error) {
	own := origin(view, arrival{partition: int64(r.Partition), offset: r.Offset, micros: r.Time.UnixMicro()})
	rejects, total, err := view.RejectsOf(ctx, own, MaxListedRejects)
	if err != nil || total > 0 || r.IdempotencyKey == "" {
		return rejects, total, err
	}

	memo := database.DedupEntry{ID: database.DedupID(view.Name, requestMemo, bareKey(r.IdempotencyKey))}
	if err := view.LoadDedupEntries(ctx, []*database.DedupEntry{&memo}); err != nil {
		return nil, 0, err
	}
	for _, first := range readArrivals(nil, memo.Data) {
		if int(first.partition) != r.Partition {
			continue
		}
		rejects, total, err = view.RejectsOf(ctx, origin(view, first), MaxListedRejects)
		// If the topic has been replaced, the same offset is another record's.
		if total > 0 && rejects[0].QueuedAt.UnixMicro() != first.micros {
			return nil, 0, err
		}
	}
	return rejects, total, err
}

func origin(view *database.View, a arrival) database.Origin {
	origin := database.Origin{LogID: view.Checkpoint.LogID, Partition: int(a.partition), Offset: a.offset}
	if a.offset == DirectOffset {
		origin.LogID = directLog(time.UnixMicro(a.micros))
	}
	return origin
}
