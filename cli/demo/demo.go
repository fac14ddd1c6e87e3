// Package demo shows mergeq at work, by calling a server as any client would.
package demo

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"mergeq/cli/terminal"
	"mergeq/client"
	"mergeq/service/update"
)

const (
	requests         = 100
	writesPerRequest = 1000
)

type tour struct {
	*client.Client
	out    io.Writer
	report update.Report
}

// Tour takes some writes from the queue to their rows, and tells each step.
func Tour(ctx context.Context, c *client.Client, out io.Writer) error {
	t := &tour{Client: c, out: out}
	for _, step := range []func(context.Context) error{t.declare, t.write, t.depth, t.update, t.depth, t.rows, t.conclude} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (t *tour) say(format string, args ...any) error {
	_, err := fmt.Fprintf(t.out, format+"\n\n", args...)
	return err
}

func (t *tour) declare(ctx context.Context) error {
	if err := pageStats.declare(ctx, t.Client, ""); err != nil {
		return err
	}
	return t.say("PUT /v1/tables/page_stats\n  A row for each page: views add up, slowest_ms and last_seen keep their highest.")
}

func (t *tour) write(ctx context.Context) error {
	r, start := newRand(), time.Now()
	for range requests {
		if err := pageStats.send(ctx, t.Client, pageStats.batch(r, writesPerRequest)); err != nil {
			return err
		}
	}
	return t.say("POST /v1/tables/page_stats/writes\n  Queued %s in %s, in %d ms. They look like this:\n  %s",
		terminal.Count(requests*writesPerRequest, "write"), terminal.Count(requests, "request"), time.Since(start).Milliseconds(), pageStats.write(r))
}

func (t *tour) depth(ctx context.Context) error {
	var depth client.Depth
	if _, err := t.Call(ctx, client.To(http.MethodGet, pageStats.table, "/depth"), &depth); err != nil {
		return err
	}
	if depth.Depth == nil {
		return fmt.Errorf("the table's state is %s", depth.State)
	}
	return t.say("GET /v1/tables/page_stats/depth\n  The depth is %s.", terminal.Count(*depth.Depth, "record"))
}

func (t *tour) update(ctx context.Context) error {
	if _, err := t.Call(ctx, client.To(http.MethodPost, pageStats.table, "/update"), &t.report); err != nil {
		return err
	}
	return t.say("POST /v1/tables/page_stats/update\n  Merged and applied %s in %.0f ms.", terminal.Count(t.report.Writes, "write"), t.report.DurationMS)
}

func (t *tour) rows(ctx context.Context) error {
	var page struct {
		Rows []struct {
			Page     string `json:"page"`
			Views    int64  `json:"views"`
			Slowest  int64  `json:"slowest_ms"`
			LastSeen string `json:"last_seen"`
		} `json:"rows"`
	}
	if _, err := t.Call(ctx, client.To(http.MethodGet, pageStats.table, "/rows"), &page); err != nil {
		return err
	}
	rows := terminal.Table{{"  page", "views", "slowest_ms", "last_seen"}}
	for _, row := range page.Rows {
		rows.Add("  "+row.Page, row.Views, row.Slowest, row.LastSeen)
	}
	if _, err := fmt.Fprintln(t.out, "GET /v1/tables/page_stats/rows"); err != nil {
		return err
	}
	return rows.Print(t.out)
}

func (t *tour) conclude(context.Context) error {
	stored := t.report.Rows.Inserted + t.report.Rows.Changed + t.report.Rows.Deleted
	_, err := fmt.Fprintf(t.out, "\nThe database stored %s for %s: merging saved it %s.\n\nNext: \"mergeq demo --live\" to watch the dashboard, or \"mergeq serve\" to keep your own data.\n",
		terminal.Count(stored, "row"), terminal.Count(t.report.Writes, "write"), terminal.Count(t.report.Writes-stored, "row write"))
	return err
}
