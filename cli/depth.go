package cli

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/dustin/go-humanize"

	"mergeq/cli/terminal"
	"mergeq/client"
)

// clearScreen moves the cursor to the top, and erases all below it.
const clearScreen = "\x1b[H\x1b[J"

type depthCommand struct {
	remote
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
	if !c.Watch {
		return c.look(ctx, console)
	}
	if c.Interval <= 0 {
		return usageError("--interval must be above zero")
	}
	for first := true; ; first = false {
		// The frame is drawn in one piece, so that it does not flicker.
		var frame bytes.Buffer
		if isTerminal(console.Out) && !c.JSON {
			frame.WriteString(clearScreen)
		}
		failure := c.look(ctx, &Console{Out: &frame})
		if _, err := frame.WriteTo(console.Out); err != nil {
			return err
		}
		if failure != nil && ctx.Err() == nil {
			// A watch outlasts a restart of the server.
			if first || exitCode(failure) != exitUnavailable {
				return failure
			}
			console.remark("%v", failure)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(c.Interval):
		}
	}
}

func (c *depthCommand) look(ctx context.Context, console *Console) error {
	request := client.To(http.MethodGet, c.Table, "/depth")
	if c.Table != "" {
		var d client.Depth
		return c.show(ctx, console, request, &d, func() error {
			return errors.Join(printDepths(console, d), console.say(""), printPartitions(console, d.Partitions))
		})
	}
	var all struct {
		Tables []client.Depth `json:"tables"`
	}
	return c.show(ctx, console, request, &all, func() error { return printDepths(console, all.Tables...) })
}

func printDepths(console *Console, depths ...client.Depth) error {
	if len(depths) == 0 {
		return console.say(noTables)
	}
	out := terminal.Table{{"TABLE", "STATE", "DEPTH", "OLDEST", "REJECTS", "UPDATED", "ERROR"}}
	for _, d := range depths {
		oldest, updated := "-", "never"
		if d.OldestAgeSeconds != nil {
			oldest = (time.Duration(*d.OldestAgeSeconds) * time.Second).String()
		}
		if d.LastSuccessAt != nil {
			updated = humanize.Time(*d.LastSuccessAt)
		}
		state := string(d.State)
		if d.Withdrawn {
			state += ", withdrawn"
		}
		out.Add(d.Table, state, orDash(d.Depth), oldest, orDash(d.Rejects), updated, orDash(d.LastError))
	}
	return out.Print(console.Out)
}

func printPartitions(console *Console, partitions []client.PartitionDepth) error {
	out := terminal.Table{{"PARTITION", "LOW", "OFFSET", "HIGH", "DEPTH", "PAUSED"}}
	for _, p := range partitions {
		out.Add(p.Partition, p.Low, p.Offset, p.High, orDash(p.Depth), p.Paused)
	}
	return out.Print(console.Out)
}
