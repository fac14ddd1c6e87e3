package update_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service"
	"mergeq/service/admin"
	"mergeq/service/apply"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/service/intake"
	"mergeq/service/mempool"
	"mergeq/service/servicetest"
	"mergeq/service/update"
)

// totals is a table of the stream s. Its fields can be followed by more.
const totals = `"stream": "s", "key": ["k"], "columns": [{"name": "k", "type": "text", "from": "who"},
	{"name": "writes", "type": "int", "merge": "count"}, {"name": "n", "type": "int", "merge": "sum", "at_least": 0}]`

const fromEarliest = `, "start": "earliest"`

// A repeatingQueue numbers the records of one partition, and can store a record twice as Kafka's retries do.
type repeatingQueue struct {
	queue.Queue
	// copies has the offsets of the records that are copies of the one before.
	copies sync.Map
}

func (q *repeatingQueue) Read(ctx context.Context, topic string, spans []queue.Span, visit func(queue.Record) error) error {
	return q.Queue.Read(ctx, topic, spans, func(r queue.Record) error {
		r.Producer, r.Sequence = 1, uint64(r.Offset+1)
		if _, isCopy := q.copies.Load(r.Offset); isCopy {
			r.Sequence--
		}
		return visit(r)
	})
}

// A fillFixture is a server with the stream s, and its table early.
type fillFixture struct {
	*servicetest.Server
	t     *testing.T
	in    *servicetest.Install
	queue *repeatingQueue
}

func newFillFixture(t *testing.T, streamFields string, budget apply.Budget) *fillFixture {
	f := &fillFixture{t: t, in: servicetest.New(t)}
	f.queue = &repeatingQueue{Queue: f.in.Queue}
	f.Server = f.in.Start(func(c *service.Config) { c.Queue, c.Budget = f.queue, budget })
	f.DeclareStream("s", `"on_invalid": "reject"`+streamFields)
	f.Declare("early", totals)
	return f
}

func (f *fillFixture) sum(table string) int64 { return f.in.Number("SELECT sum(n) FROM " + table) }

func (f *fillFixture) rejects() []database.Reject {
	all := database.RejectRange{First: 1, Last: math.MaxInt64}
	rejects, err := f.DB.Rejects(f.t.Context(), "s", all, 1000, func(int) error { return nil })
	require.NoError(f.t, err)
	return rejects
}

func (f *fillFixture) seek(to string) {
	position, err := checkpoint.ParsePosition(to, time.Now())
	require.NoError(f.t, err)
	_, err = f.Admin.Seek(f.t.Context(), "s", admin.Seek{To: position, Force: true})
	require.NoError(f.t, err)
}

func (f *fillFixture) updateWith(options update.Options) update.Report {
	report, err := f.Updater.Update(f.t.Context(), "s", options)
	require.NoError(f.t, err)
	return report
}

// send queues a record for each amount.
func (f *fillFixture) send(amounts ...int) {
	for _, n := range amounts {
		f.Write("s", fmt.Sprintf(`{"who": "a", "n": %d}`, n))
	}
}

func fillTest(t *testing.T, name, streamFields string, test func(*testing.T, *fillFixture)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, newFillFixture(t, streamFields, apply.Budget{})) })
	})
}

func TestFilledTableEqualsOneFromTheStart(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 1))
				budget := apply.Budget{Bytes: []int{300, 2000, 1 << 20}[seed%3], Time: time.Second}
				f := newFillFixture(t, []string{"", `, "id": "id"`}[seed%2], budget)
				joinAt := 20 + random.IntN(30)
				for step := range 60 {
					if step == joinAt {
						f.Declare("late", totals+fromEarliest)
					}
					f.randomStep(random)
					time.Sleep(time.Millisecond)
				}
				require.True(t, f.Update("s").Complete)
				require.Positive(t, f.sum("early"))
				require.Zero(t, f.in.Number(`SELECT (SELECT count(*) FROM (SELECT * FROM early EXCEPT SELECT * FROM late))
					+ (SELECT count(*) FROM (SELECT * FROM late EXCEPT SELECT * FROM early))`), "%d and %d", f.sum("early"), f.sum("late"))
				for _, reject := range f.rejects() {
					require.Empty(t, reject.Table, "the tables are alike, so none refuses a write alone")
				}
			})
		})
	}
}

func (f *fillFixture) randomStep(random *rand.Rand) {
	ctx := f.t.Context()
	event := func(least int) string {
		return fmt.Sprintf(`{"id": %d, "who": "c%d", "n": %d}`, random.IntN(150), random.IntN(20), least+random.IntN(50))
	}
	rejects := f.rejects()
	switch choice := random.IntN(20); {
	case choice < 9:
		var body strings.Builder
		for range 1 + random.IntN(12) {
			body.WriteString(event(-10))
		}
		request := intake.Request{Body: []byte(body.String())}
		if random.IntN(3) == 0 {
			request.IdempotencyKey = fmt.Sprint(random.IntN(12))
		}
		stream := f.Catalog.Cached("s")
		for sent := range 1 + random.IntN(2) {
			next := f.in.Queue.Describe(ctx, stream.Topic)[0].Partitions[0].High
			if sent > 0 && random.IntN(2) == 0 {
				f.queue.copies.Store(next, true)
			}
			_, err := f.Intake.Write(ctx, stream, request)
			require.NoError(f.t, err)
		}
	case choice < 13:
		f.updateWith(update.Options{MaxRecords: random.Int64N(6)})
	case choice == 13:
		f.seek("latest")
	case choice == 14:
		_, err := f.Admin.RetryAll(ctx, "s", math.MaxInt64)
		require.NoError(f.t, err)
	case len(rejects) == 0:
	case choice < 18:
		_, err := f.Admin.Retry(ctx, "s", rejects[random.IntN(len(rejects))].ID, []byte(event(0)))
		require.NoError(f.t, err)
	default:
		require.NoError(f.t, f.Admin.Discard(ctx, "s", rejects[random.IntN(len(rejects))].ID))
	}
}

func TestFill(t *testing.T) {
	fillTest(t, "a start is resolved once", "", func(t *testing.T, f *fillFixture) {
		f.send(1, 2)
		f.Update("s")
		f.send(4)
		f.Declare("second", totals+`, "start": 1`)
		f.Declare("stored", totals)
		f.Declare("latest", totals+`, "start": "latest"`)
		f.send(8)
		f.Update("s")
		f.Declare("second", totals+fromEarliest)
		f.Update("s")
		require.Equal(t, []int64{15, 14, 12, 8}, []int64{f.sum("early"), f.sum("second"), f.sum("stored"), f.sum("latest")})
	})

	fillTest(t, "depth, trims, pauses, dry runs and bounds see a fill", "", func(t *testing.T, f *fillFixture) {
		f.send(1, 2, 4)
		f.Update("s")
		f.Declare("late", totals+fromEarliest)
		f.send(8)
		require.EqualValues(t, 4, *f.Depth("s").Depth)

		f.Pause("s")
		require.False(t, f.Update("s").Complete)
		f.Resume("s")
		require.EqualValues(t, 3, f.updateWith(update.Options{DryRun: true}).Writes)
		require.Zero(t, f.sum("late"))

		require.False(t, f.updateWith(update.Options{MaxRecords: 2}).Complete)
		require.Equal(t, []int64{7, 3}, []int64{f.sum("early"), f.sum("late")})
		trimmed, err := f.Admin.Trim(t.Context(), "s", checkpoint.Stored)
		require.NoError(t, err)
		require.EqualValues(t, 2, trimmed.Records)
		require.True(t, f.Update("s").Complete)
		require.EqualValues(t, 15, f.sum("late"))

		_, err = f.TryDeclare("later", totals+`, "start": 1`, admin.DeclareOptions{})
		require.EqualValues(t, 2, servicetest.RequireFault(t, err, fault.Gap).Trimmed.Low)
	})

	fillTest(t, "an automatic update fills below its depth", `, "auto_update": {"at_depth": 100}`, func(t *testing.T, f *fillFixture) {
		f.send(1)
		f.Update("s")
		f.Declare("late", totals+fromEarliest)
		time.Sleep(2 * time.Second)
		require.EqualValues(t, 1, f.sum("late"))
	})

	fillTest(t, "a target with rows needs force", "", func(t *testing.T, f *fillFixture) {
		f.send(1)
		f.Update("s")
		f.in.Exec("CREATE TABLE late (k TEXT PRIMARY KEY, writes INTEGER, n INTEGER); INSERT INTO late VALUES ('a', 1, 10)")
		_, err := f.TryDeclare("late", totals+fromEarliest, admin.DeclareOptions{})
		servicetest.RequireFault(t, err, fault.NeedsForce)
		_, err = f.TryDeclare("late", totals+fromEarliest, admin.DeclareOptions{Force: true})
		require.NoError(t, err)
		f.Update("s")
		require.EqualValues(t, 11, f.sum("late"))
	})

	fillTest(t, "a table is rebuilt with one more column", "", func(t *testing.T, f *fillFixture) {
		f.send(1, 2)
		f.Update("s")
		require.NoError(t, f.Admin.Withdraw(t.Context(), "early"))
		wider := strings.TrimSuffix(totals, "]") + `, {"name": "most", "type": "int", "from": "n", "merge": "max"}]` + fromEarliest
		_, err := f.TryDeclare("early", wider, admin.DeclareOptions{})
		servicetest.RequireFault(t, err, fault.NeedsForce)

		f.in.Exec("DELETE FROM early")
		f.Declare("early", wider)
		f.Update("s")
		require.Equal(t, []int64{3, 2}, []int64{f.sum("early"), f.in.Number("SELECT most FROM early")})
	})

	fillTest(t, "a shorter window brings no duplicate back", `, "id": "id", "dedup_window": "1h"`, func(t *testing.T, f *fillFixture) {
		f.Write("s", `{"id": 1, "who": "a", "n": 1}`)
		time.Sleep(2 * time.Minute)
		f.Write("s", `{"id": 1, "who": "a", "n": 1}`)
		f.Update("s")
		f.DeclareStream("s", `"id": "id", "dedup_window": "1m"`)
		time.Sleep(2 * time.Minute)
		f.Write("s", `{"id": 1, "who": "a", "n": 10}`)
		f.Update("s")
		f.Declare("late", totals+fromEarliest)
		f.Update("s")
		require.Equal(t, []int64{11, 11}, []int64{f.sum("early"), f.sum("late")})
	})

	fillTest(t, "direct writes are not missed silently", `, "mode": "direct"`, func(t *testing.T, f *fillFixture) {
		f.send(1)
		_, err := f.TryDeclare("late", totals+fromEarliest, admin.DeclareOptions{})
		servicetest.RequireFault(t, err, fault.NeedsForce)
		f.Declare("late", totals)
	})

	fillTest(t, "a write that only the new table refuses is its reject alone", `, "id": "id"`, func(t *testing.T, f *fillFixture) {
		f.Write("s", `{"id": 1, "who": "a", "n": 5}{"id": 2, "who": "a", "n": 500}`)
		f.Update("s")
		f.in.Exec("CREATE TABLE strict (k TEXT PRIMARY KEY, writes INTEGER, n INTEGER CHECK (n < 100))")
		f.Declare("strict", totals+fromEarliest)
		f.Update("s")
		reject := f.rejects()[0]
		require.Equal(t, "strict", reject.Table)

		_, err := f.Admin.Retry(t.Context(), "s", reject.ID, []byte(`{"id": 2, "who": "a", "n": 50}{"id": 3, "who": "a"}`))
		servicetest.RequireFault(t, err, fault.InvalidWrite)
		_, err = f.Admin.Retry(t.Context(), "s", reject.ID, []byte(`{"id": 2, "who": "a", "n": 50}`))
		require.NoError(t, err)
		f.Declare("late", totals+fromEarliest)
		f.Update("s")
		require.Equal(t, []int64{505, 55, 505}, []int64{f.sum("early"), f.sum("strict"), f.sum("late")})
	})

	fillTest(t, "a replay reaches every table, and takes over from a fill", "", func(t *testing.T, f *fillFixture) {
		f.send(1, 2, 4)
		f.Update("s")
		f.Declare("stored", totals)
		f.Declare("late", totals+fromEarliest)
		f.seek("1")
		f.Update("s")
		require.Equal(t, []int64{13, 6, 7}, []int64{f.sum("early"), f.sum("stored"), f.sum("late")})
	})

	fillTest(t, "undoing a seek back gives the fill its records again", "", func(t *testing.T, f *fillFixture) {
		f.send(1, 2, 4, 8)
		f.Update("s")
		f.Declare("late", totals+fromEarliest)
		f.seek("1")
		f.seek("earliest")
		f.seek("2")
		f.seek("latest")
		f.Update("s")
		require.Equal(t, []int64{15, 15}, []int64{f.sum("early"), f.sum("late")})
	})

	for _, back := range []string{"earliest", "1"} {
		fillTest(t, "a table that joins a replay from "+back+" is filled if that is undone", "", func(t *testing.T, f *fillFixture) {
			f.send(1, 2, 4, 8)
			f.Update("s")
			f.seek(back)
			f.Declare("late", totals+fromEarliest)
			f.seek("latest")
			f.Update("s")
			require.Equal(t, []int64{15, 15}, []int64{f.sum("early"), f.sum("late")})
		})
	}

	fillTest(t, "undoing a seek back keeps the order of the fills", "", func(t *testing.T, f *fillFixture) {
		f.send(1, 2, 4, 8)
		f.Update("s")
		f.in.Exec("CREATE TABLE parent (k text PRIMARY KEY, writes integer, n integer)")
		f.in.Exec("CREATE TABLE child (k text PRIMARY KEY REFERENCES parent (k), writes integer, n integer)")
		f.Declare("parent", totals+fromEarliest)
		f.Declare("child", totals+fromEarliest)
		f.seek("earliest")
		f.seek("latest")
		f.Update("s")
		require.Equal(t, []int64{15, 15}, []int64{f.sum("parent"), f.sum("child")})
	})

	fillTest(t, "only what no table got is skipped", "", func(t *testing.T, f *fillFixture) {
		f.send(1)
		f.Update("s")
		f.send(2, 4)
		f.seek("latest")
		f.seek("earliest")
		f.seek("2")
		f.Update("s")
		f.Declare("late", totals+fromEarliest)
		f.Update("s")
		require.Equal(t, []int64{5, 5}, []int64{f.sum("early"), f.sum("late")})
	})

	fillTest(t, "a log that loses what a fill needs is a gap", "", func(t *testing.T, f *fillFixture) {
		f.send(1, 2)
		f.Update("s")
		stream := f.Declare("late", totals+fromEarliest)
		require.NoError(t, f.in.Queue.Trim(t.Context(), stream.Topic, 0, 1))
		_, err := f.Updater.Update(t.Context(), "s", update.Options{})
		servicetest.RequireFault(t, err, fault.Gap)
		f.seek("stored")
		f.Update("s")
		require.Equal(t, []int64{3, 2}, []int64{f.sum("early"), f.sum("late")})
	})

	fillTest(t, "on_gap moves only the fill", `, "on_gap": "earliest"`, func(t *testing.T, f *fillFixture) {
		f.send(1, 2)
		f.Update("s")
		stream := f.Declare("late", totals+fromEarliest)
		require.NoError(t, f.in.Queue.Trim(t.Context(), stream.Topic, 0, 1))
		require.Len(t, f.Update("s").Gaps, 1)
		require.Equal(t, []int64{3, 2}, []int64{f.sum("early"), f.sum("late")})
	})

	fillTest(t, "a discard by key and a trim leave no correction", "", func(t *testing.T, f *fillFixture) {
		f.Write("s", `{"who": "a", "n": -1}{"who": "a", "n": -2}{"who": "b", "n": -3}`)
		f.Update("s")
		for id, text := range map[int64]string{1: `{"who": "a", "n": 1}`, 3: `{"who": "b", "n": 3}`} {
			_, err := f.Admin.Retry(t.Context(), "s", id, []byte(text))
			require.NoError(t, err)
		}
		memory := mempool.New(1 << 20).Reserve()
		discarded, err := f.Admin.DiscardKey(t.Context(), f.Catalog.Cached("s"), []string{"a"}, math.MaxInt64, &memory)
		require.NoError(t, err)
		require.EqualValues(t, 1, discarded)
		require.EqualValues(t, 1, f.in.Number("SELECT count(*) FROM _test_settled_rejects WHERE length(write) > 0"))

		_, err = f.Admin.Trim(t.Context(), "s", checkpoint.Stored)
		require.NoError(t, err)
		require.Zero(t, f.in.Number("SELECT count(*) FROM _test_settled_rejects"))
	})
}
