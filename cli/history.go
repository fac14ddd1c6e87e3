package cli

import (
	"context"
	"strings"

	"mergeq/cli/terminal"
	"mergeq/client"
	"mergeq/table"
)

type historyCommand struct {
	clientFlags
	tableArg
	Kind   []client.EventKind `placeholder:"KIND" help:"Only these kinds: update, fill, seek, gap, pause, resume, retry or discard."`
	Limit  int64              `placeholder:"N" help:"At most so many events (default: 100)."`
	Cursor string             `help:"Begin after an earlier page."`
}

func (*historyCommand) Help() string {
	return `The server keeps the last 1,000 events of each kind.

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
	for _, event := range page.Updates {
		out.Add(eventCells(event)...)
	}
	if err := out.Print(console.Out); err != nil {
		return err
	}
	if page.Next != nil {
		console.printNote("There are more: give --cursor %s.", *page.Next)
	}
	return nil
}

// eventCells returns an event's time and kind, and then its other members that are not zero or empty.
func eventCells(event client.Event) []any {
	var at, kind string
	var details []string
	for name, value := range table.Members(string(event)) {
		switch {
		case name == "at":
			at = table.Unquote(value)
		case name == "kind":
			kind = table.Unquote(value)
		case value != "0" && value != "[]":
			details = append(details, name+"="+value)
		}
	}
	return []any{at, kind, strings.Join(details, " ")}
}
