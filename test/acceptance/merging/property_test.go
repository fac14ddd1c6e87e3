package merging_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/queue"
	"mergeq/test/apptest"
)

var seeds = flag.Uint64("seeds", 6, "how many random streams to compare with the model")

func TestMergingIsInvisible(t *testing.T) {
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		// A batch is one record, a few, or all that there are.
		servers := []*apptest.Server{in.Start(budget(1)), in.Start(budget(8 << 10)), in.Start()}
		for seed := range *seeds {
			want, got := trial{in, servers, fmt.Sprint("seed_", seed), modelDefinition, seed}.run()
			require.Equal(t, want, got, "seed %d", seed)
		}
	})
}

func TestTheModelCatchesPlantedBugs(t *testing.T) {
	in := apptest.New(t, apptest.Embedded)
	sound := []*apptest.Server{in.Start()}
	reordering := []*apptest.Server{in.Start(func(o *apptest.Options) { o.Service.Queue = swappingQueue{in.Queue} })}
	bend := func(right, wrong string) string { return strings.Replace(modelDefinition, right, wrong, 1) }
	for _, bug := range []trial{
		{in, sound, "coalesce_takes_null", bend(`"coalesce"`, `"last"`), 1},
		{in, sound, "limit_is_off_by_one", bend(`"limit": 4`, `"limit": 3`), 1},
		{in, sound, "union_keeps_repeats", bend(`"union"`, `"append"`), 1},
		{in, reordering, "two_writes_swap", modelDefinition, 0},
	} {
		want, got := bug.run()
		require.NotEqual(t, want, got, bug.name)
	}
}

// swappingQueue reads the last two writes of each record in the wrong order.
type swappingQueue struct{ queue.Queue }

func (q swappingQueue) Read(ctx context.Context, topic string, spans []queue.Span, visit func(queue.Record) error) error {
	return q.Queue.Read(ctx, topic, spans, func(r queue.Record) error {
		writes := slices.Collect(bytes.Lines(r.Value))
		slices.Reverse(writes[max(len(writes)-2, 0):])
		r.Value = slices.Concat(writes...)
		return visit(r)
	})
}

// A trial sends one random stream to a new table and to the model.
type trial struct {
	in               *apptest.Install
	servers          []*apptest.Server
	name, definition string
	seed             uint64
}

// run returns what the model and the table held after each complete update.
func (tr trial) run() (want, got []string) {
	const requests = 40
	r := rand.New(rand.NewPCG(tr.seed, 0))
	m := model{versioned: tr.seed%2 == 1, rows: map[int]object{}, deleted: map[int]int{}}
	partitions := 1 + int(tr.seed%3)
	tr.declare(partitions, m.versioned)
	var bodies []string
	for i := range requests {
		table := pick(r, tr.servers...).Table(tr.name)
		var body strings.Builder
		for range 1 + r.IntN(pick(r, 2, 10, 40)) {
			write := randomWrite(r, i)
			m.apply(write)
			body.WriteString(encode(write) + "\n")
		}
		bodies = append(bodies, body.String())
		table.Write(bodies[i], "Idempotency-Key", fmt.Sprint(i))
		switch event := r.IntN(10); {
		case event == 0, i == requests-1:
			table.Update()
			want = append(want, fmt.Sprint(canonical(m.table()), m.overflows))
			got = append(got, fmt.Sprint(canonical(table.Rows()), strings.Count(table.Get("/rejects?limit=10000").Body, "out of range")))
		case event == 1:
			table.Do(http.StatusOK, http.MethodPost, fmt.Sprint("/update?max_records=", 1+r.IntN(4)), "")
		case event == 2:
			table.Do(http.StatusOK, http.MethodPost, fmt.Sprint("/update?partition=", r.IntN(partitions)), "")
		case event == 3:
			again := r.IntN(len(bodies))
			table.Write(bodies[again], "Idempotency-Key", fmt.Sprint(again))
		}
	}
	return want, got
}

func (tr trial) declare(partitions int, versioned bool) {
	columns, settings := modelTable, fmt.Sprintf(`"partitions": %d`, partitions)
	if tr.in.Is("postgres") {
		columns = strings.ReplaceAll(columns, "json", "jsonb")
	}
	if versioned {
		settings += `, "version": "v"`
	}
	tr.in.Exec("CREATE TABLE " + tr.name + columns)
	tr.servers[0].Declare(tr.name, apptest.With(tr.definition, settings))
}
