package httpapi

import (
	"math"

	"mergeq/client"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/service/update"
)

func (c *call) updateOptions() update.Options {
	options := update.Options{Partitions: c.partitions(), MaxRecords: c.number("max_records", 0, 1, math.MaxInt64), DryRun: c.flag("dry_run")}
	if to := c.position("to", checkpoint.Latest); to != checkpoint.Latest {
		options.To = &to
	}
	return options
}

func (a *API) update(c *call) error {
	options := c.updateOptions()
	if err := c.readSettings(&struct{}{}, fault.InvalidParameter); err != nil {
		return err
	}
	report, err := a.Service.Updater.Update(c.ctx, c.table, options)
	// A withdrawn table that had nothing left to apply is not found.
	if report.Writes == 0 && a.Service.Catalog.Cached(c.table) == nil {
		if _, err := a.lookUpActive(c); err != nil {
			return err
		}
	}
	if err != nil && report.Writes > 0 {
		f := fault.Of(err)
		f.Facts.Applied = new(wireReport(report))
		return f
	}
	return c.ok(wireReport(report), err)
}

func (a *API) updateAll(c *call) error {
	options := c.updateOptions()
	if err := c.readSettings(&struct{}{}, fault.InvalidParameter); err != nil {
		return err
	}
	if err := a.Service.Catalog.Refresh(c.ctx); err != nil {
		return err
	}
	var entries []client.Report
	for _, outcome := range a.Service.Updater.UpdateAll(c.ctx, a.visible(c), options) {
		e := wireReport(outcome.Report)
		if outcome.Err != nil {
			_, e.Error = problem(outcome.Err)
		}
		entries = append(entries, e)
	}
	return c.ok(object{"updates": entries}, nil)
}

// wireReport converts an update's report to the API's type.
func wireReport(report update.Report) client.Report {
	converted := client.Report{
		Table:      report.Table,
		Records:    report.Records,
		Writes:     report.Writes,
		Duplicates: report.Duplicates,
		Ignored:    report.Ignored,
		Rejected:   report.Rejected,
		Rows:       client.RowCounts(report.Rows),
		Complete:   report.Complete,
		Partitions: wireSpans(report.Partitions),
		DurationMS: report.DurationMS,
		DryRun:     report.DryRun,
	}
	for _, gap := range report.Gaps {
		converted.Gaps = append(converted.Gaps, client.SkippedGap{Cause: gap.Cause, Partitions: wireSpans(gap.Partitions)})
	}
	return converted
}

func wireSpans(spans []queue.Span) []client.Span {
	converted := make([]client.Span, len(spans))
	for i, span := range spans {
		converted[i] = client.Span(span)
	}
	return converted
}

func (a *API) depth(c *call) error {
	t, err := a.lookUpActive(c)
	if err != nil {
		return err
	}
	return c.ok(&a.Service.Inspect.Depths(c.ctx, []*catalog.Stream{t})[0], nil)
}

func (a *API) depthAll(c *call) error {
	return c.ok(object{"tables": a.Service.Inspect.Depths(c.ctx, a.visible(c))}, nil)
}

func (a *API) history(c *call) error {
	limit := c.number("limit", 100, 1, 1000)
	t, err := a.lookUpQueue(c)
	if err != nil {
		return err
	}
	events, err := a.Service.Inspect.History(c.ctx, t, int(limit))
	return c.ok(object{"updates": events}, err)
}

// lookUp returns the call's table, unless a parameter was bad.
func (a *API) lookUp(c *call) (*catalog.Stream, error) {
	if c.err != nil {
		return nil, c.err
	}
	return a.Service.Catalog.Get(c.ctx, c.table)
}

// lookUpQueue is lookUp for what a table keeps after it is withdrawn, such as its rejects.
func (a *API) lookUpQueue(c *call) (*catalog.Stream, error) {
	if c.err != nil {
		return nil, c.err
	}
	return a.Service.Catalog.GetOrWithdrawn(c.ctx, c.table)
}

// lookUpActive is lookUp for what a withdrawn table has only while records are left.
func (a *API) lookUpActive(c *call) (*catalog.Stream, error) {
	t, err := a.lookUpQueue(c)
	if err == nil && t.Withdrawn && len(a.Service.Inspect.Active(c.ctx, []*catalog.Stream{t})) > 0 {
		return t, nil
	}
	return catalog.RequireDeclared(t, err)
}
