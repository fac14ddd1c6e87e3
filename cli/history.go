package cli

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json"

	"mergeq/cli/terminal"
	"mergeq/client"
)

type historyCommand struct {
	clientFlags
	tableArg
	Kind   []client.EventKind `placeholder:"KIND" help:"Only these kinds: update, fill, seek, gap, pause, resume, retry or discard."`
	Limit  int64              `placeholder:"N" help:"At most so many events (default: 100)."`
	Cursor string             `help:"Begin after an earlier page."`
}

func (*historyCommand) Help() string {
	return `The server keeps the last 1,000 events of each kind. With --json, each event has all its fields.

Examples:

    mergeq history page_stats
    mergeq history page_stats --kind seek,gap`
}

func (c *historyCommand) Run(ctx context.Context, console *Console) error {
	answer, err := c.client.History(ctx, c.Table, client.HistoryQuery{Kinds: c.Kind, Limit: c.Limit, Cursor: c.Cursor})
	if err != nil {
		return err
	}
	if c.JSON {
		return console.printJSON(answer.JSON)
	}
	page := answer.Value
	if len(page.Updates) == 0 {
		return console.printLine("There are no events.")
	}

	out := terminal.Table{{"TIME", "KIND", "DETAILS"}}
	for _, text := range page.Updates {
		var e event
		if err := json.Unmarshal(text, &e); err != nil {
			return fmt.Errorf("cannot read an event of the history: %w", err)
		}
		out.Add(e.At, e.Kind, e.describe())
	}
	if err := out.Print(console.Out); err != nil {
		return err
	}
	if page.Next != nil {
		console.printNote("There are more: give --cursor %s.", *page.Next)
	}
	return nil
}
