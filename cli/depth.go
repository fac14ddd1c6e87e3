package cli

import (
	"bytes"
	"context"
	"time"

	"github.com/dustin/go-humanize"

	"mergeq/cli/terminal"
	"mergeq/client"
	"mergeq/internal/ctxtime"
)

// clearScreen moves the cursor to the top, and erases all below it.
const clearScreen = "\x1b[H\x1b[J"

type depthCommand struct {
	clientFlags
	Table    string        `arg:"" optional:"" help:"One table, with its partitions (default: every table)."`
	Watch    bool          `short:"w" help:"Show it again and again, until interrupted."`
	Interval time.Duration `default:"1s" help:"The pause between looks."`
}

func (*depthCommand) Help() string {
	return `Depth counts records: a request to write is one record in each partition that it reaches.

Examples:

    mergeq depth --watch
    mergeq depth page_stats --json | jq .depth`
}

func (c *depthCommand) Run(ctx context.Context, console *Console) error {
	if c.Watch {
		return c.watch(ctx, console)
	}
	return c.show(ctx, console)
}

// watch shows the depth until ctx ends. Once it has reached the server, it outlasts a restart of it.
func (c *depthCommand) watch(ctx context.Context, console *Console) error {
	if c.Interval <= 0 {
		return usageError("--interval must be above zero")
	}
	first := true
	for {
		// The frame is drawn in one piece, so that it does not flicker.
		var frame bytes.Buffer
		if isTerminal(console.Out) && !c.JSON {
			frame.WriteString(clearScreen)
		}
		showErr := c.show(ctx, &Console{Out: &frame})
		if _, err := frame.WriteTo(console.Out); err != nil {
			return err
		}
		if showErr != nil && ctx.Err() == nil {
			if first || exitCode(showErr) != exitUnavailable {
				return showErr
			}
			console.printNote("%v", showErr)
		}
		first = false
		if err := ctxtime.Sleep(ctx, c.Interval); err != nil {
			return nil //nolint:nilerr // An interrupt is how watching ends.
		}
	}
}

func (c *depthCommand) show(ctx context.Context, console *Console) error {
	if c.Table == "" {
		return c.showAll(ctx, console)
	}
	answer, err := c.client.Depth(ctx, c.Table)
	if err != nil {
		return err
	}
	if c.JSON {
		return console.printJSON(answer.JSON)
	}
	return terminal.PrintTables(console.Out, depthTable(answer.Value), partitionTable(answer.Value.Partitions))
}

func (c *depthCommand) showAll(ctx context.Context, console *Console) error {
	answer, err := c.client.Depths(ctx)
	if err != nil {
		return err
	}
	if c.JSON {
		return console.printJSON(answer.JSON)
	}
	if len(answer.Value.Tables) == 0 {
		return console.printLine(noTables)
	}
	return depthTable(answer.Value.Tables...).Print(console.Out)
}

func depthTable(depths ...client.Depth) terminal.Table {
	out := terminal.Table{{"TABLE", "STATE", "DEPTH", "OLDEST", "REJECTS", "UPDATED", "ERROR"}}
	for _, d := range depths {
		state := string(d.State)
		if d.Withdrawn {
			state += ", withdrawn"
		}
		oldest := "-"
		if d.OldestAgeSeconds != nil {
			oldest = (time.Duration(*d.OldestAgeSeconds) * time.Second).String()
		}
		updated := "never"
		if d.LastSuccessAt != nil {
			updated = humanize.Time(*d.LastSuccessAt)
		}
		out.Add(d.Table, state, orDash(d.Depth), oldest, orDash(d.Rejects), updated, orDash(d.LastError))
	}
	return out
}

func partitionTable(partitions []client.PartitionDepth) terminal.Table {
	out := terminal.Table{{"PARTITION", "LOW", "OFFSET", "HIGH", "DEPTH", "PAUSED"}}
	for _, p := range partitions {
		out.Add(p.Partition, p.Low, p.Offset, p.High, orDash(p.Depth), p.Paused)
	}
	return out
}

// orDash returns a value for a cell, or a dash if the server gave none.
func orDash[T any](value *T) any {
	if value == nil {
		return "-"
	}
	return *value
}
