package demo

import (
	"context"
	"fmt"
	"io"
	"math"
	"sync"
	"time"

	"mergeq/client"
)

// A flow is a source that never ends.
type flow struct {
	source
	autoUpdate string
	// Each interval brings a request, whose size swings around writes.
	interval time.Duration
	writes   float64
	// bad is sent now and then. It passes at the door, and is rejected by the update.
	bad string
}

const badEvery = 45 * time.Second

var flows = []flow{
	{source: pageStats, autoUpdate: `{"every": "5s"}`, interval: 100 * time.Millisecond, writes: 150},
	{source: devices, autoUpdate: `{"at_depth": 300}`, interval: 150 * time.Millisecond, writes: 40},
	{source: usage, autoUpdate: `{"every": "12s"}`, interval: 250 * time.Millisecond, writes: 60,
		bad: fmt.Sprintf(`{"account":1000,"meter":"requests","units":1}{"account":1000,"meter":"requests","units":%d}`, math.MaxInt64)},
}

// Live keeps writes flowing to a few tables until ctx ends.
func Live(ctx context.Context, c *client.Client, out io.Writer) error {
	for _, f := range flows {
		if err := f.declare(ctx, c, `, "keep_applied": "10m", "auto_update": `+f.autoUpdate); err != nil {
			return err
		}
	}
	_, err := fmt.Fprintf(out, `Dashboard: %[1]s/

Writes are flowing to page_stats, devices and usage. In another terminal, try:

    mergeq depth --watch --server %[1]s
    mergeq rows page_stats --server %[1]s

Ctrl-C stops the demo and removes its data.
`, c.URL)
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	for _, f := range flows {
		running.Go(func() { f.run(ctx, c) })
	}
	running.Wait()
	return nil
}

// run goes on when writes are refused, since whoever watches is free to change or withdraw the table.
func (f *flow) run(ctx context.Context, c *client.Client) {
	r, ticker := newRand(), time.NewTicker(f.interval)
	defer ticker.Stop()
	for tick := 0; ctx.Err() == nil; tick++ {
		body := f.batch(r, 1+int(f.writes*(1+0.6*math.Sin(float64(tick)/60))*(0.5+r.Float64())))
		if tick%int(badEvery/f.interval) == 0 {
			body = append(body, f.bad...)
		}
		_ = f.send(ctx, c, body)
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}
