package dashboard_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Two servers answer in turn, as behind a load balancer, and then one restarts.
func TestChartsAddUpSeveralServers(t *testing.T) {
	var looks []string
	for second, look := range []struct {
		server       string
		merged, rows int
	}{{"a", 9000, 900}, {"b", 50, 50}, {"a", 9100, 910}, {"b", 350, 80}, {"a, restarted", 7, 7}} {
		looks = append(looks, fmt.Sprintf(`live.record(%d, [{table: "t", depth: null, partitions: [{high: %d}, {high: 5}]}],
			{server: %s, tables: [{table: "t", accepted: 0, merged: %d, rows: %d}]});`,
			1000+second, 500+20*second, strconv.Quote(look.server), look.merged, look.rows))
	}
	figures := open(t, start(t).URL).Eval(`import("./static/live.js").then(({Live}) => {
		const live = new Live(), {total} = live;` + strings.Join(looks, "") + `
		return JSON.stringify([total.rate("records"), total.rate("merged"), total.saved(), total.depths().at(-1).value]);
	})`)
	require.JSONEq(t, `[20, 100, 0.9, null]`, figures)
}

func TestChartsLeaveGaps(t *testing.T) {
	b := open(t, start(t).URL)
	// Each poll is its second and the high watermark, which grows by 10 a second, or null if the queue is down.
	for name, test := range map[string]struct{ polls, depths, rates string }{
		"a long wait":       {`[0, 0], [1, 10], [61, 610], [62, 620]`, `_,1,1,_,1,1`, `_,10,_,10`},
		"a missed poll":     {`[0, 0], [1, 10], "missed", [3, 30], [4, 40]`, `_,1,1,_,1,1`, `_,10,_,10`},
		"the queue is down": {`[0, 0], [1, 10], [2, null], [3, 30], [4, 40]`, `_,1,1,_,1,1`, `_,10,_,_,10`},
		"a slow server":     {`[0, 0], [9, 90], [18, 180], [27, 270]`, `_,1,_,1,1,1`, `_,_,10,10`},
	} {
		figures := b.Eval(`import("./static/live.js").then(({Live}) => {
			const live = new Live();
			for (const poll of [` + test.polls + `]) {
				if (poll === "missed") { live.interrupt(); continue; }
				const [at, high] = poll, status = high == null ? {depth: null, partitions: []} : {depth: 1, partitions: [{high}]};
				live.record(1000 + at, [{table: "t", ...status}], {server: "a", tables: []});
			}
			return [live.total.depths(), live.total.rates("records")].map((points) => points.map((p) => p.value ?? "_")).join(" ");
		})`)
		require.Equal(t, test.depths+" "+test.rates, figures, name)
	}
}
