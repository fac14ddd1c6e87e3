// Package demo shows mergeq at work, by calling a server as any client would.
//
// Tour takes one table's writes to their rows (demo.go), then rolls raw events up (events.go), and ends.
// Live (live.go) keeps writes flowing to three tables and a stream, to watch on the dashboard.
// traffic.go has the tables and makes up their writes. The caller provides an empty server.
package demo

import (
	"context"
	"fmt"
	"io"
	"time"

	"mergeq/cli/terminal"
	"mergeq/client"
)

const (
	requests         = 100
	writesPerRequest = 1000
)

// Tour takes some writes from the queue to their rows, and prints what each step did.
func Tour(ctx context.Context, c *client.Client, out io.Writer) error {
	t := &tour{client: c, out: out}
	steps := []func(context.Context) error{t.declare, t.write, t.showDepth, t.update, t.showDepth, t.showRows, t.showSaving, t.rollUpEvents}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	_, err := fmt.Fprintln(out, `Next: "mergeq demo --live" to watch the dashboard, or "mergeq serve" to keep your own data.`)
	return err
}

type tour struct {
	client *client.Client
	out    io.Writer
	// report is that of the update, for showSaving.
	report client.Report
}

// printStep prints the route that a step called, and what came of it.
func (t *tour) printStep(route, format string, args ...any) error {
	_, err := fmt.Fprintf(t.out, "%s\n  %s\n\n", route, fmt.Sprintf(format, args...))
	return err
}

func (t *tour) declare(ctx context.Context) error {
	if err := declare(ctx, t.client, pageStats.definition); err != nil {
		return err
	}
	return t.printStep("PUT /v1/tables/page_stats", "A row for each page: views add up, slowest_ms and last_seen keep their highest.")
}

func (t *tour) write(ctx context.Context) error {
	r := newRand()
	started := time.Now()
	for range requests {
		if err := pageStats.send(ctx, t.client, pageStats.newWrites(r, writesPerRequest)); err != nil {
			return err
		}
	}
	return t.printStep("POST /v1/tables/page_stats/writes", "Queued %s in %s, in %d ms. They look like this:\n  %s",
		terminal.Count(requests*writesPerRequest, "write"), terminal.Count(requests, "request"),
		time.Since(started).Milliseconds(), pageStats.newWrite(r))
}

func (t *tour) showDepth(ctx context.Context) error {
	answer, err := t.client.Depth(ctx, pageStats.definition.Name)
	if err != nil {
		return err
	}
	if answer.Value.Depth == nil {
		return fmt.Errorf("the table's state is %s", answer.Value.State)
	}
	return t.printStep("GET /v1/tables/page_stats/depth", "The depth is %s.", terminal.Count(*answer.Value.Depth, "record"))
}

func (t *tour) update(ctx context.Context) error {
	answer, err := t.client.Update(ctx, pageStats.definition.Name, client.UpdateOptions{})
	if err != nil {
		return err
	}
	t.report = answer.Value
	return t.printStep("POST /v1/tables/page_stats/update", "Merged and applied %s in %.0f ms.",
		terminal.Count(t.report.Writes, "write"), t.report.DurationMS)
}

func (t *tour) showRows(ctx context.Context) error {
	rows := terminal.Table{{"  page", "views", "slowest_ms", "last_seen"}}
	for row, err := range client.ReadRows[pageStatsRow](ctx, t.client, pageStats.definition.Name, client.RowQuery{}) {
		if err != nil {
			return err
		}
		rows.Add("  "+row.Page, row.Views, row.SlowestMS, row.LastSeen)
	}
	if _, err := fmt.Fprintln(t.out, "GET /v1/tables/page_stats/rows"); err != nil {
		return err
	}
	return rows.Print(t.out)
}

func (t *tour) showSaving(context.Context) error {
	writes := t.report.Writes
	stored := t.report.Rows.Inserted + t.report.Rows.Changed + t.report.Rows.Deleted
	_, err := fmt.Fprintf(t.out, "\nThe database stored %s for %s: merging saved it %s.\n\n",
		terminal.Count(stored, "row"), terminal.Count(writes, "write"), terminal.Count(writes-stored, "row write"))
	return err
}
