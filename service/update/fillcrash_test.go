package update_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync/atomic"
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
	"mergeq/service/intake"
	"mergeq/service/servicetest"
	"mergeq/service/update"
)

var errCrash = errors.New("the server has crashed")

// A crashingQueue fails every read once it has given a number of records. That ends an update
// inside a batch, and leaves in the database what the death of its server would.
type crashingQueue struct {
	queue.Queue
	recordsLeft atomic.Int64
}

func (q *crashingQueue) Read(ctx context.Context, topic string, spans []queue.Span, visit func(queue.Record) error) error {
	return q.Queue.Read(ctx, topic, spans, func(r queue.Record) error {
		if q.recordsLeft.Add(-1) < 0 {
			return errCrash
		}
		return visit(r)
	})
}

const crashPartitions = 4

// A crashFixture is a fillFixture whose stream has several partitions, and whose server is replaced after each crash.
type crashFixture struct {
	fillFixture
	crashing *crashingQueue
	budget   apply.Budget
	random   *rand.Rand
	// crashesInFills counts the crashes that left a fill unfinished.
	crashesInFills int
}

func (f *crashFixture) start() {
	f.crashing.recordsLeft.Store(math.MaxInt64)
	f.Server = f.in.Start(func(c *service.Config) { c.Queue, c.Budget = f.crashing, f.budget })
}

// crash runs an update that may die after a few records. The next server knows only what is stored.
func (f *crashFixture) crash() {
	f.crashing.recordsLeft.Store(f.random.Int64N(25))
	_, err := f.Updater.Update(f.t.Context(), "s", update.Options{})
	if err != nil {
		require.ErrorIs(f.t, err, errCrash)
		entry, err := f.DB.Entry(f.t.Context(), "s")
		require.NoError(f.t, err)
		if entry.Checkpoint.Filling() {
			f.crashesInFills++
		}
	}
	f.Close()
	f.start()
}

func (f *crashFixture) event(least int) string {
	return fmt.Sprintf(`{"id": %d, "who": "c%d", "n": %d}`, f.random.IntN(25), f.random.IntN(12), least+f.random.IntN(50))
}

// write sends a request that spans partitions. It may be sent twice, and may reuse an idempotency key.
func (f *crashFixture) write() {
	var body strings.Builder
	for range 1 + f.random.IntN(20) {
		body.WriteString(f.event(-5))
	}
	request := intake.Request{Body: []byte(body.String())}
	if f.random.IntN(3) == 0 {
		request.IdempotencyKey = fmt.Sprint(f.random.IntN(8))
	}
	for range 1 + f.random.IntN(2) {
		_, err := f.Intake.Write(f.t.Context(), f.Catalog.Cached("s"), request)
		require.NoError(f.t, err)
	}
}

func (f *crashFixture) step(mayTrim bool) {
	ctx := f.t.Context()
	one := []int{f.random.IntN(crashPartitions)}
	var err error
	switch choice := f.random.IntN(20); {
	case choice < 6:
		f.write()
	case choice < 10:
		f.crash()
	case choice < 12:
		f.updateWith(update.Options{MaxRecords: 1 + f.random.Int64N(9)})
	case choice == 12:
		f.updateWith(update.Options{Partitions: one, MaxRecords: f.random.Int64N(4)})
	case choice < 15:
		_, err = f.Admin.SetPaused(ctx, "s", one, f.random.IntN(3) == 0)
	case choice == 15:
		_, err = f.Admin.Seek(ctx, "s", admin.Seek{To: checkpoint.Latest, Partitions: one, Force: true})
	case choice == 16 && mayTrim:
		_, err = f.Admin.Trim(ctx, "s", checkpoint.Stored)
	default:
		err = f.settle(f.rejects())
	}
	require.NoError(f.t, err)
}

// settle discards one of some rejects, or corrects it, perhaps to a key of another partition.
func (f *crashFixture) settle(rejects []database.Reject) error {
	if len(rejects) == 0 {
		return nil
	}
	id := rejects[f.random.IntN(len(rejects))].ID
	if f.random.IntN(3) == 0 {
		return f.Admin.Discard(f.t.Context(), "s", id)
	}
	_, err := f.Admin.Retry(f.t.Context(), "s", id, []byte(f.event(0)))
	return err
}

func TestFillsOverPartitionsOutlastCrashes(t *testing.T) {
	crashesInFills := 0
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { crashesInFills += fillAcrossCrashes(t, seed) })
		})
	}
	require.Positive(t, crashesInFills)
}

func fillAcrossCrashes(t *testing.T, seed uint64) (crashesInFills int) {
	in := servicetest.New(t)
	f := &crashFixture{
		fillFixture: fillFixture{t: t, in: in}, crashing: &crashingQueue{Queue: in.Queue}, random: rand.New(rand.NewPCG(seed, 2)),
		budget: apply.Budget{Bytes: []int{300, 2000, 1 << 20}[seed%3], Time: time.Second},
	}
	f.start()
	ids := []string{"", `, "id": "id"`}[seed%2]
	f.DeclareStream("s", fmt.Sprintf(`"on_invalid": "reject", "partitions": %d, "partition_by": "who"%s`, crashPartitions, ids))
	f.Declare("early", totals)
	f.write()
	f.Update("s")

	// The second table joins while the first may still be filling.
	joinAt := map[int]string{30: "late", 34: "later"}
	for step := range 60 {
		if name := joinAt[step]; name != "" {
			f.Declare(name, totals+fromEarliest)
			f.crash()
		}
		f.step(step >= 34)
		time.Sleep(time.Millisecond)
	}
	f.Resume("s")
	require.True(t, f.Update("s").Complete)

	require.Positive(t, f.sum("early"))
	for _, name := range joinAt {
		require.Zero(t, in.Number(fmt.Sprintf(`SELECT (SELECT count(*) FROM (SELECT * FROM early EXCEPT SELECT * FROM %s))
			+ (SELECT count(*) FROM (SELECT * FROM %[1]s EXCEPT SELECT * FROM early))`, name)), "%s: %d, not %d", name, f.sum(name), f.sum("early"))
	}
	for _, reject := range f.rejects() {
		require.Empty(t, reject.Table, "the tables are alike, so none refuses a write alone")
	}
	require.Zero(t, *f.Depth("s").Depth)
	return f.crashesInFills
}
