package cli

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"mergeq/cli/terminal"
	"mergeq/client"
	"mergeq/table"
)

type tablesCommand struct {
	clientFlags
	List     listTables    `cmd:"" default:"1" help:"List the tables. This is the default."`
	Show     showTable     `cmd:"" help:"Show a table's definition."`
	Declare  declareTables `cmd:"" help:"Declare or change the tables of a YAML or JSON file."`
	Withdraw withdrawTable `cmd:"" help:"Stop serving a table. Its rows stay in the database."`
}

func (*tablesCommand) Help() string {
	return `Examples:

    mergeq tables
    mergeq tables declare tables.yaml
    mergeq tables show page_stats --json > page_stats.json`
}

const noTables = `There are no tables. "mergeq tables declare --help" shows how to declare one.`

type listTables struct{}

func (*listTables) Run(ctx context.Context, console *Console, parent *tablesCommand) error {
	answer, err := parent.client.Tables(ctx)
	if err != nil {
		return err
	}
	if parent.JSON {
		return console.printJSON(answer.JSON)
	}
	if len(answer.Value.Tables) == 0 {
		return console.printLine(noTables)
	}
	out := terminal.Table{{"TABLE", "KEY", "COLUMNS", "PARTITIONS", "MODE", "TARGET"}}
	for _, d := range answer.Value.Tables {
		out.Add(d.Name, strings.Join(d.Key, ", "), len(d.Columns), d.Partitions, d.Mode, d.Target)
	}
	return out.Print(console.Out)
}

type showTable struct{ tableArg }

func (c *showTable) Run(ctx context.Context, console *Console, parent *tablesCommand) error {
	answer, err := parent.client.Table(ctx, c.Table)
	if err != nil {
		return err
	}
	if parent.JSON {
		return console.printJSON(answer.JSON)
	}

	// Walking the JSON shows every field in the server's order, even one that this release does not know.
	var settings terminal.Table
	columns := terminal.Table{{"COLUMN", "TYPE", "MERGE", ""}}
	for name, value := range table.Members(string(bytes.TrimSpace(answer.JSON))) {
		if name != "columns" {
			settings.Add(name, table.Unquote(value))
			continue
		}
		for column := range table.Items(value) {
			columns.Add(columnCells(column)...)
		}
	}
	return terminal.PrintTables(console.Out, settings, columns)
}

// columnCells returns the name, the type, the merge rule and the other fields of a column's definition, which is JSON.
func columnCells(column string) []any {
	var name, columnType string
	rule := "(key)" // Only a key column has no rule.
	var others []string
	for field, raw := range table.Members(column) {
		value := table.Unquote(raw)
		switch field {
		case "name":
			name = value
		case "type":
			columnType = value
		case "merge":
			rule = value
		default:
			others = append(others, field+" "+value)
		}
	}
	return []any{name, columnType, rule, strings.Join(others, ", ")}
}

type declareTables struct {
	File  string `arg:"" predictor:"file" help:"One definition, or several under \"tables\"."`
	Force bool   `help:"Make the change even if the queued writes cannot be applied first."`
}

func (*declareTables) Help() string {
	return `Example of a file:

    name: page_stats
    key: [page]
    columns:
      - {name: page, type: text}
      - {name: views, type: int, merge: sum}`
}

func (c *declareTables) Run(ctx context.Context, console *Console, parent *tablesCommand) error {
	definitions, err := ReadDefinitions(c.File)
	if err != nil {
		return invalidInput(fmt.Errorf("%s: %w", c.File, err))
	}
	for _, d := range definitions {
		if err := c.declare(ctx, console, parent, d); err != nil {
			return fmt.Errorf("%s: table %q: %w", c.File, d.Name, err)
		}
	}
	return nil
}

func (c *declareTables) declare(ctx context.Context, console *Console, parent *tablesCommand, d Definition) error {
	answer, err := parent.client.Declare(ctx, d.Name, d.Text, c.Force)
	if err != nil {
		return err
	}
	if parent.JSON {
		return console.printJSON(answer.JSON)
	}
	sentences := []string{"Declared " + d.Name + "."}
	for _, warning := range answer.Value.Warnings {
		sentences = append(sentences, "Warning: "+warning)
	}
	return console.printLine("%s", strings.Join(sentences, " "))
}

type withdrawTable struct {
	tableArg
	Purge bool `help:"Also erase its queue, rejects, idempotency keys and history, even if it is withdrawn already."`
	Force bool `help:"With --purge, erase even the writes that have not been applied."`
}

func (c *withdrawTable) Run(ctx context.Context, console *Console, parent *tablesCommand) error {
	if c.Force && !c.Purge {
		return usageError("--force goes with --purge")
	}
	if err := parent.client.Withdraw(ctx, c.Table, client.WithdrawOptions{Purge: c.Purge, Force: c.Force}); err != nil {
		return err
	}
	switch {
	case parent.JSON:
		return console.printJSON(nil)
	case c.Purge:
		return console.printLine(
			"Withdrew %s, and erased its queue, rejects, idempotency keys and history. Its rows stay in the database.", c.Table)
	default:
		return console.printLine("Withdrew %s. Its rows stay in the database.", c.Table)
	}
}
