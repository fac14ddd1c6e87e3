package merging_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
)

// A maximum keeps a bad value, so no merging can hide one. A table that refuses them must
// then end like a twin that was never sent them, whichever way the bad writes are found.
func TestRefusedWritesLeaveNoTrace(t *testing.T) {
	const (
		create     = `CREATE TABLE %s (k integer PRIMARY KEY, n bigint DEFAULT (1 + 1), peak integer, ids json, a text, hidden integer DEFAULT 100, CHECK (%s))`
		definition = `{"columns": [{"name": "a"}, {"name": "n", "merge": "sum"}, {"name": "peak", "merge": "max"}, {"name": "ids", "merge": "append"}]}`
	)
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		servers := []*apptest.Server{in.Start(), in.Start(budget(64 << 10))}
		// The second constraint involves a column that is not declared, so only storing a row can test it.
		for i, constraint := range []string{"peak < 100", "peak < hidden"} {
			for seed, oneIn := range []int{2, 20, 300} {
				name, server := fmt.Sprintf("t_%d_%d", i, seed), servers[seed%2]
				in.Exec(fmt.Sprintf(create, name, constraint))
				in.Exec(fmt.Sprintf(create, name+"_twin", "k = k"))
				table, twin := server.Declare(name, definition), server.Declare(name+"_twin", definition)

				bad := sendWithBadWrites(rand.New(rand.NewPCG(uint64(seed), 1)), oneIn, table, twin)
				report, twinReport := table.Update(), twin.Update()
				require.Equal(t, twin.Rows(), table.Rows(), name)
				require.Equal(t, twinReport.Get("ignored").Int(), report.Get("ignored").Int(), name)
				require.Equal(t, "["+strings.Join(bad, ",")+"]", table.Get("/rejects?limit=10000").Get("rejects.#.write.ids.0").Raw, name)
			}
		}
	})
}

// sendWithBadWrites returns the ids of the writes that only the table got.
func sendWithBadWrites(r *rand.Rand, oneIn int, table, twin apptest.Table) (bad []string) {
	for request := range 3 {
		var all, good strings.Builder
		for i := range 300 {
			id, key := request*300+i, r.IntN(pick(r, 2, 40))
			write := fmt.Sprintf(`{"k":%d,"ids":[%d],"a":"%[2]d"%s`, key, id, pick(r, "", `,"n":1`))
			if r.IntN(oneIn) == 0 {
				bad = append(bad, fmt.Sprint(id))
				all.WriteString(write + `,"peak":100}`)
				continue
			}
			write += fmt.Sprintf(`,"peak":%d,"$op":%q}`, r.IntN(100), pick(r, "merge", "merge", "update", "insert"))
			all.WriteString(write)
			good.WriteString(write)
		}
		table.Write(all.String())
		twin.Write(good.String())
	}
	return bad
}
