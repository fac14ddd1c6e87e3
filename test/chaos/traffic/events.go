package traffic

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sort"
	"time"

	"mergeq/internal/ctxtime"
	"mergeq/test/chaos/audit"
	"mergeq/test/chaos/stack"
	"mergeq/test/harness"
)

const (
	// recentRequests is how many of the latest requests count as recent. Their copies race with the originals.
	recentRequests = 8
	// shortestPause is the least time between two comparisons of the tables.
	shortestPause = 20 * time.Millisecond
)

// A sendMark notes that no event from an id on was sent before a time.
type sendMark struct {
	id   int64
	time time.Time
}

// declareEvents declares the stream of events and its tables.
func declareEvents(ctx context.Context, st *stack.Stack, retention time.Duration) (*table, error) {
	events := newTable(audit.EventStream, 3)
	events.ofEvents = true
	// A copy must be queued within the dedup window of the original, however long its retries take.
	events.resendWithin = retention / 4
	err := harness.Await(ctx, "the declaration of "+events.name, func(ctx context.Context) error {
		_, err := st.Servers[0].Client().DeclareStream(ctx, events.name, []byte(events.history.StreamDefinition(retention)), false)
		return err
	})
	if err != nil {
		return nil, err
	}
	for name, definition := range audit.EventTables {
		if err := st.Declare(ctx, name, definition); err != nil {
			return nil, err
		}
	}
	return events, nil
}

// firstEvent chooses where a request of events begins. One in three goes back to events that were sent before, so
// that they come again in a batch with other bounds. Half of those go back only among the recent requests.
// The caller holds mu.
func (t *table) firstEvent() int64 {
	t.marks = append(t.marks, sendMark{id: t.nextID, time: time.Now()})
	if rand.N(3) != 0 {
		return t.nextID
	}
	// The mark that was just added is young enough whatever the clock says, so it is not searched.
	oldest := sort.Search(len(t.marks)-1, func(i int) bool { return time.Since(t.marks[i].time) < t.resendWithin })
	if rand.N(2) == 0 {
		oldest = max(oldest, len(t.marks)-recentRequests)
	}
	from := t.marks[oldest].id
	return from + rand.N(t.nextID-from+1)
}

// keepComparing compares the stream's tables again and again. A comparison may fail to run, since the database may be down.
func (t *Traffic) keepComparing(ctx context.Context) {
	for {
		started := time.Now()
		_ = t.compare(ctx)
		// As the tables grow, comparing them still takes only a tenth of the time.
		pause := min(shortestPause+9*time.Since(started), 5*time.Second)
		if ctxtime.Sleep(ctx, pause) != nil {
			return
		}
	}
}

// compare checks that the stream's tables agree with each other, as they must in every snapshot of the database.
func (t *Traffic) compare(ctx context.Context) error {
	var keys int
	if err := t.database.QueryRow(ctx, audit.DisagreementQuery, &keys); err != nil {
		return err
	}
	if keys > 0 {
		t.fail(fmt.Errorf("%w: %d keys had different sums at %s", audit.Disagreed, keys, time.Now().Format("15:04:05.000")))
	}
	t.Comparisons.Add(1)
	return nil
}
