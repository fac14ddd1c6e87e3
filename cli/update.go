package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"mergeq/cli/terminal"
	"mergeq/client"
	"mergeq/service/update"
)

type updateCommand struct {
	remote
	Table      string `arg:"" optional:"" help:"The table's name (default: every table)."`
	To         string `placeholder:"POSITION" help:"Stop before an offset, an RFC 3339 time, or a time ago such as -30m."`
	Partition  []int  `placeholder:"N" help:"Only these partitions."`
	MaxRecords int    `placeholder:"N" help:"Apply at most so many records."`
	DryRun     bool   `help:"Show what would happen, and change nothing."`
}

func (*updateCommand) Help() string {
	return `Examples:

    mergeq update
    mergeq update page_stats --to=-5m --dry-run`
}

// An outcome is one table's update.
type outcome struct {
	update.Report
	Error *client.Problem `json:"error"`
}

func (c *updateCommand) Run(ctx context.Context, console *Console) error {
	if c.Table == "" && (c.To != "" || c.Partition != nil) {
		return usageError("--to and --partition need a table")
	}
	request := client.To(http.MethodPost, c.Table, "/update").
		Where(query("to", c.To, "partition", c.Partition, "max_records", c.MaxRecords, "dry_run", c.DryRun))
	var answer struct {
		update.Report
		Updates []outcome `json:"updates"`
	}
	errs := []error{c.show(ctx, console, request, &answer, func() error {
		if c.Table != "" {
			answer.Updates = []outcome{{Report: answer.Report}}
		}
		return printOutcomes(console, answer.Updates)
	})}
	for _, o := range answer.Updates {
		if o.Error != nil {
			errs = append(errs, fmt.Errorf("%s: %w", o.Table, o.Error))
		}
	}
	return errors.Join(errs...)
}

func printOutcomes(console *Console, outcomes []outcome) error {
	if len(outcomes) == 0 {
		return console.say(noTables)
	}
	out := terminal.Table{{"TABLE", "WRITES", "INSERTED", "CHANGED", "DELETED", "DUPLICATES", "IGNORED", "REJECTED", "TIME", ""}}
	for _, o := range outcomes {
		out.Add(o.Table, o.Writes, o.Rows.Inserted, o.Rows.Changed, o.Rows.Deleted, o.Duplicates, o.Ignored, o.Rejected, fmt.Sprintf("%.0f ms", o.DurationMS), o.note())
	}
	return out.Print(console.Out)
}

func (o *outcome) note() string {
	switch {
	case o.Error != nil:
		return "failed"
	case o.DryRun:
		return "dry run"
	case len(o.Gaps) > 0:
		return "skipped a gap"
	case !o.Complete:
		return "more is queued"
	case o.Rejected > 0:
		return "see mergeq rejects " + o.Table
	}
	return ""
}
