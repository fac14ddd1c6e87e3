package cli

import (
	"bytes"
	"cmp"
	"context"
	"strings"

	"mergeq/cli/terminal"
	"mergeq/table"
)

type streamsCommand struct {
	clientFlags
	List     listStreams    `cmd:"" default:"1" help:"List the streams. This is the default."`
	Show     showStream     `cmd:"" help:"Show a stream's definition."`
	Declare  declareStreams `cmd:"" help:"Declare or change the streams and tables of a YAML or JSON file."`
	Withdraw withdrawStream `cmd:"" help:"Stop serving a stream that feeds no table."`
}

func (*streamsCommand) Help() string {
	return `The commands about a queue, such as write, update, depth and rejects, take a stream's name.

Examples:

    mergeq streams declare usage.yaml
    mergeq write calls events.ndjson
    mergeq update calls`
}

type listStreams struct{}

func (*listStreams) Run(ctx context.Context, console *Console, parent *streamsCommand) error {
	answer, err := parent.client.Streams(ctx)
	if err != nil {
		return err
	}
	if parent.JSON {
		return console.printJSON(answer.JSON)
	}
	if len(answer.Value.Streams) == 0 {
		return console.printLine(`There are no streams. "mergeq streams declare --help" shows how to declare one.`)
	}
	out := terminal.Table{{"STREAM", "ID", "PARTITIONS", "TABLES"}}
	for _, d := range answer.Value.Streams {
		out.Add(d.Name, cmp.Or(table.Unquote(string(d.ID)), "-"), d.Partitions, strings.Join(d.Tables, ", "))
	}
	return out.Print(console.Out)
}

type showStream struct{ tableArg }

func (c *showStream) Run(ctx context.Context, console *Console, parent *streamsCommand) error {
	answer, err := parent.client.Stream(ctx, c.Table)
	if err != nil {
		return err
	}
	if parent.JSON {
		return console.printJSON(answer.JSON)
	}
	var settings terminal.Table
	for name, value := range table.Members(string(bytes.TrimSpace(answer.JSON))) {
		settings.Add(name, table.Unquote(value))
	}
	return settings.Print(console.Out)
}

type declareStreams struct{ declareFlags }

func (*declareStreams) Help() string {
	return `Example of a file:

    streams:
      - {name: calls, id: id}
    tables:
      - name: calls_daily
        stream: calls
        key: [customer, day]
        columns:
          - {name: customer, type: text, from: subject}
          - {name: day, type: date, from: time, bucket: day}
          - {name: calls, type: int, merge: count}`
}

func (c *declareStreams) Run(ctx context.Context, console *Console, parent *streamsCommand) error {
	return c.declareFile(ctx, console, &parent.clientFlags, StreamKind)
}

type withdrawStream struct{ withdrawFlags }

func (c *withdrawStream) Run(ctx context.Context, console *Console, parent *streamsCommand) error {
	return c.withdraw(ctx, console, parent.JSON, parent.client.WithdrawStream, "")
}
