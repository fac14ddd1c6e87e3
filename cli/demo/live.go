package demo

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"mergeq/client"
)

// A flow sends a source's writes without end.
type flow struct {
	source
	autoUpdate client.AutoUpdate
	// Each interval brings a request, whose number of writes varies around meanWrites.
	interval   time.Duration
	meanWrites float64
	// badWrites are added to a request every badWritesEvery. The server queues them, and the update rejects one.
	badWrites string
}

const badWritesEvery = 45 * time.Second

// overflowingWrites add up to more than an int can hold.
var overflowingWrites = fmt.Sprintf(
	`{"account":1000,"meter":"requests","units":1}{"account":1000,"meter":"requests","units":%d}`, math.MaxInt64)

var flows = []flow{
	{source: pageStats, autoUpdate: client.AutoUpdate{Every: "5s"}, interval: 100 * time.Millisecond, meanWrites: 150},
	{source: devices, autoUpdate: client.AutoUpdate{AtDepth: 300}, interval: 150 * time.Millisecond, meanWrites: 40},
	{
		source: usage, autoUpdate: client.AutoUpdate{Every: "12s"}, interval: 250 * time.Millisecond, meanWrites: 60,
		badWrites: overflowingWrites,
	},
}

// Live keeps writes flowing to a few tables until ctx ends.
func Live(ctx context.Context, c *client.Client, out io.Writer) error {
	for _, f := range flows {
		definition := f.definition
		definition.KeepApplied = "10m"
		definition.AutoUpdate = &f.autoUpdate
		if err := declare(ctx, c, definition); err != nil {
			return err
		}
	}
	stream := client.StreamDefinition{KeepApplied: "10m", DedupWindow: "10m", AutoUpdate: &client.AutoUpdate{Every: "5s"}}
	if err := declareRollUps(ctx, c, stream); err != nil {
		return err
	}
	if _, err := io.WriteString(out, welcome(c)); err != nil {
		return err
	}
	var running sync.WaitGroup
	for _, f := range flows {
		running.Go(func() { f.run(ctx, c) })
	}
	running.Go(func() { runEvents(ctx, c) })
	running.Wait()
	return nil
}

// welcome says where to watch the demo, and with what token if its server needs one.
func welcome(c *client.Client) string {
	var signIn, export string
	if c.Token != "" {
		signIn = "Sign in with this token: " + c.Token + "\n"
		export = "    export MERGEQ_TOKEN=" + c.Token + "\n"
	}
	return fmt.Sprintf(`Dashboard: %[1]s/
%[2]s
Writes are flowing to page_stats, devices and usage, and to the stream calls. In another terminal, try:

%[3]s    mergeq depth --watch --server %[1]s
    mergeq rows page_stats --server %[1]s

Ctrl-C stops the demo and removes its data.
`, c.URL, signIn, export)
}

// run sends a request at each interval until ctx ends.
func (f *flow) run(ctx context.Context, c *client.Client) {
	r := newRand()
	ticker := time.NewTicker(f.interval)
	defer ticker.Stop()
	ticksPerBadWrites := int(badWritesEvery / f.interval)
	for tick := 0; ctx.Err() == nil; tick++ {
		body := f.newWrites(r, f.requestSize(r, tick))
		if tick%ticksPerBadWrites == 0 {
			body = append(body, f.badWrites...)
		}
		_ = f.send(ctx, c, body) // Whoever watches is free to change or withdraw the table, so a refusal ends nothing.
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// requestSize returns a number of writes that rises and falls slowly, with some noise, so that the charts move.
func (f *flow) requestSize(r *rand.Rand, tick int) int {
	trend := 1 + 0.6*math.Sin(float64(tick)/60)
	noise := 0.5 + r.Float64()
	return 1 + int(f.meanWrites*trend*noise)
}
