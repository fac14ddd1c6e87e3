package cli

import (
	"bytes"
	"context"
	"strings"

	"mergeq/cli/terminal"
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
		key := strings.Join(d.Key, ", ")
		if d.Stream == "" {
			out.Add(d.Name, key, len(d.Columns), d.Partitions, d.Mode, d.Target)
		} else {
			out.Add(d.Name, key, len(d.Columns), "-", "stream "+d.Stream, d.Target)
		}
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

type declareTables struct{ declareFlags }

func (*declareTables) Help() string {
	return `Example of a file:

    name: page_stats
    key: [page]
    columns:
      - {name: page, type: text}
      - {name: views, type: int, merge: sum}`
}

func (c *declareTables) Run(ctx context.Context, console *Console, parent *tablesCommand) error {
	return c.declareFile(ctx, console, &parent.clientFlags, TableKind)
}

type withdrawTable struct{ withdrawFlags }

func (c *withdrawTable) Run(ctx context.Context, console *Console, parent *tablesCommand) error {
	return c.withdraw(ctx, console, parent.JSON, parent.client.Withdraw, " Its rows stay in the database.")
}
