package cli

import (
	"context"

	"mergeq/client"
)

type pauseCommand struct {
	clientFlags
	tableArg
	partitionFlag
}

func (c *pauseCommand) Run(ctx context.Context, console *Console) error {
	answer, err := c.client.Pause(ctx, c.Table, c.Partition)
	if err != nil {
		return err
	}
	if c.JSON {
		return console.printJSON(answer.JSON)
	}
	return printPaused(console, c.Table, answer.Value)
}

type resumeCommand struct {
	clientFlags
	tableArg
	partitionFlag
}

func (c *resumeCommand) Run(ctx context.Context, console *Console) error {
	answer, err := c.client.Resume(ctx, c.Table, c.Partition)
	if err != nil {
		return err
	}
	if c.JSON {
		return console.printJSON(answer.JSON)
	}
	return printPaused(console, c.Table, answer.Value)
}

func printPaused(console *Console, name string, result client.PauseResult) error {
	if len(result.Paused) == 0 {
		return console.printLine("No partition of %s is paused.", name)
	}
	return console.printLine("Paused partitions of %s: %v. Writes are still queued.", name, result.Paused)
}
