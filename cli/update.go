package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"mergeq/cli/terminal"
	"mergeq/client"
)

type updateCommand struct {
	clientFlags
	Table      string `arg:"" optional:"" help:"The table's name (default: every table)."`
	To         string `placeholder:"POSITION" help:"Stop before an offset, an RFC 3339 time, or a time ago such as -30m."`
	Partition  []int  `placeholder:"N" help:"Only these partitions."`
	MaxRecords int64  `placeholder:"N" help:"Apply at most so many records."`
	DryRun     bool   `help:"Show what would happen, and change nothing."`
}

func (*updateCommand) Help() string {
	return `Examples:

    mergeq update
    mergeq update page_stats --to=-5m --dry-run`
}

func (c *updateCommand) Run(ctx context.Context, console *Console) error {
	options := client.UpdateOptions{To: c.To, Partitions: c.Partition, MaxRecords: c.MaxRecords, DryRun: c.DryRun}
	if c.Table == "" {
		return c.updateAll(ctx, console, options)
	}
	answer, err := c.client.Update(ctx, c.Table, options)
	if err != nil {
		return err
	}
	if c.JSON {
		return console.printJSON(answer.JSON)
	}
	return printReports(console, answer.Value)
}

// updateAll prints every table's report, and then fails with the errors of those whose update did.
func (c *updateCommand) updateAll(ctx context.Context, console *Console, options client.UpdateOptions) error {
	if c.To != "" || c.Partition != nil {
		return usageError("--to and --partition need a table")
	}
	answer, err := c.client.UpdateAll(ctx, options)
	if err != nil {
		return err
	}
	if c.JSON {
		err = console.printJSON(answer.JSON)
	} else {
		err = printReports(console, answer.Value.Updates...)
	}

	errs := []error{err}
	for _, report := range answer.Value.Updates {
		if report.Error != nil {
			errs = append(errs, fmt.Errorf("%s: %w", report.Table, report.Error))
		}
	}
	return errors.Join(errs...)
}

func printReports(console *Console, reports ...client.Report) error {
	if len(reports) == 0 {
		return console.printLine(noTables)
	}
	out := terminal.Table{{"TABLE", "WRITES", "INSERTED", "CHANGED", "DELETED", "DUPLICATES", "IGNORED", "REJECTED", "TIME", ""}}
	for _, r := range reports {
		out.Add(r.Table, r.Writes, r.Rows.Inserted, r.Rows.Changed, r.Rows.Deleted, r.Duplicates, r.Ignored, r.Rejected,
			fmt.Sprintf("%.0f ms", r.DurationMS), reportNote(r))
	}
	if err := out.Print(console.Out); err != nil {
		return err
	}
	for _, r := range reports {
		if r.Rejected > 0 {
			console.printNote("%s: %s", r.Table, describeRejects(r))
		}
	}
	return nil
}

// describeRejects says in words what an update rejected, since its exit code is 0 even if that was everything.
func describeRejects(r client.Report) string {
	share := humanize.Comma(r.Rejected) + " of " + terminal.Count(r.Writes, "write")
	// Ignored also counts each row that a trigger skipped. On a stream, another table may have stored the same write.
	nothingApplied := r.Rows == client.RowCounts{} && r.Rejected+r.Duplicates+r.Ignored >= r.Writes
	switch {
	case r.DryRun && nothingApplied:
		return "would apply nothing, and reject " + share
	case r.DryRun:
		return "would reject " + share
	case nothingApplied:
		return "applied nothing, and rejected " + share + ": see mergeq rejects " + r.Table
	default:
		return "rejected " + share + ": see mergeq rejects " + r.Table
	}
}

// reportNote returns what matters most about an update beyond its counts, or an empty string.
func reportNote(r client.Report) string {
	switch {
	case r.Error != nil:
		return "failed"
	case r.DryRun:
		return "dry run"
	case len(r.Gaps) > 0:
		return "skipped a gap"
	case !r.Complete:
		return "more is queued"
	default:
		return ""
	}
}
