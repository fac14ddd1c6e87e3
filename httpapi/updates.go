package httpapi

import (
	"errors"
	"math"

	"mergeq/client"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/service/update"
)

func (a *API) update(c *call) error {
	options := c.query.updateOptions()
	if err := c.readNoSettings(); err != nil {
		return err
	}
	name := c.table
	stream, err := a.Service.Catalog.GetOrWithdrawn(c.ctx, name)
	if err == nil && stream.Withdrawn && stream.Foreign() {
		_, err := catalog.RequireDeclared(stream, nil)
		return err // Records that its topic gained after the withdrawal must not be applied.
	}
	if fed, ok := errors.AsType[*catalog.FedError](err); ok {
		name = fed.Stream
	}
	report, err := a.Service.Updater.Update(c.ctx, name, options)
	if report.Writes == 0 && a.Service.Catalog.Cached(name) == nil {
		// A withdrawn table that had nothing left to apply is not found.
		if _, err := c.feedingStream(); err != nil {
			return err
		}
	}
	if err != nil {
		f := fault.Of(err)
		if report.Writes > 0 {
			f.Facts.Applied = new(wireReport(report))
		}
		return f
	}
	return c.ok(wireReport(report))
}

func (a *API) updateAll(c *call) error {
	options := c.query.updateOptions()
	if err := c.readNoSettings(); err != nil {
		return err
	}
	if err := a.Service.Catalog.Refresh(c.ctx); err != nil {
		return err
	}
	var list client.ReportList
	for _, outcome := range a.Service.Updater.UpdateAll(c.ctx, c.activeStreams(), options) {
		report := wireReport(outcome.Report)
		if outcome.Err != nil {
			report.Error = problemOf(c.hideFailure(report.Table, outcome.Err))
		}
		list.Updates = append(list.Updates, report)
	}
	return c.ok(list)
}

// updateOptions returns the bounds of an update.
func (q *query) updateOptions() update.Options {
	options := update.Options{
		Partitions: q.partitions(),
		MaxRecords: q.number("max_records", 0, 1, math.MaxInt64),
		DryRun:     q.flag("dry_run"),
	}
	if to := q.position("to", checkpoint.Latest); to != checkpoint.Latest {
		options.To = &to
	}
	return options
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
