package cli

import (
	"context"

	"mergeq/cli/terminal"
)

type trimCommand struct {
	clientFlags
	tableArg
}

func (c *trimCommand) Run(ctx context.Context, console *Console) error {
	answer, err := c.client.Trim(ctx, c.Table)
	if err != nil {
		return err
	}
	if c.JSON {
		return console.printJSON(answer.JSON)
	}
	return console.printLine("Removed %s from the queue of %s.", terminal.Count(answer.Value.Records, "applied record"), c.Table)
}
