package cli

import (
	"context"
	"net/http"

	"mergeq/cli/terminal"
	"mergeq/client"
)

// partitioned is what commands for some of a table's partitions have in common.
type partitioned struct {
	remote
	named
	Partition []int `placeholder:"N" help:"Only these partitions."`
}

type pauseCommand struct{ partitioned }

func (c *pauseCommand) Run(ctx context.Context, console *Console) error {
	return c.setPaused(ctx, console, "/pause")
}

type resumeCommand struct{ partitioned }

func (c *resumeCommand) Run(ctx context.Context, console *Console) error {
	return c.setPaused(ctx, console, "/resume")
}

func (c *partitioned) setPaused(ctx context.Context, console *Console, route string) error {
	var answer struct {
		Paused []int `json:"paused"`
	}
	return c.show(ctx, console, c.to(http.MethodPost, route).Where(query("partition", c.Partition)), &answer, func() error {
		if len(answer.Paused) == 0 {
			return console.say("No partition of %s is paused.", c.Table)
		}
		return console.say("Paused partitions of %s: %v. Writes are still queued.", c.Table, answer.Paused)
	})
}

type trimCommand struct {
	remote
	named
}

func (c *trimCommand) Run(ctx context.Context, console *Console) error {
	var trimmed client.TrimResult
	return c.show(ctx, console, c.to(http.MethodPost, "/trim"), &trimmed, func() error {
		return console.say("Removed %s from the queue of %s.", terminal.Count(trimmed.Records, "applied record"), c.Table)
	})
}
