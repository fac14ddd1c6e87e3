package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mergeq/cli/terminal"
	"mergeq/client"
	"mergeq/table"
)

type tablesCommand struct {
	remote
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

// named is the argument of a command for one table.
type named struct {
	Table string `arg:"" help:"The table's name."`
}

func (n *named) Validate() error {
	if n.Table == "" {
		return errors.New("the table's name is missing")
	}
	return nil
}

func (n *named) to(method, route string) client.Request { return client.To(method, n.Table, route) }

type listTables struct{}

func (*listTables) Run(ctx context.Context, console *Console, parent *tablesCommand) error {
	var list struct {
		Tables []table.Definition `json:"tables"`
	}
	return parent.show(ctx, console, client.To(http.MethodGet, "", "/tables"), &list, func() error {
		if len(list.Tables) == 0 {
			return console.say(noTables)
		}
		out := terminal.Table{{"TABLE", "KEY", "COLUMNS", "PARTITIONS", "MODE", "TARGET"}}
		for _, d := range list.Tables {
			out.Add(d.Name, strings.Join(d.Key, ", "), len(d.Columns), d.Partitions, d.Mode, d.Target)
		}
		return out.Print(console.Out)
	})
}

const noTables = `There are no tables. "mergeq tables declare --help" shows how to declare one.`

type showTable struct{ named }

func (c *showTable) Run(ctx context.Context, console *Console, parent *tablesCommand) error {
	var definition jsontext.Value
	return parent.show(ctx, console, c.to(http.MethodGet, ""), &definition, func() error {
		var settings, columns terminal.Table
		columns.Add("COLUMN", "TYPE", "MERGE", "")
		for name, value := range table.Members(string(definition)) {
			if name != "columns" {
				settings.Add(name, table.Unquote(value))
				continue
			}
			for column := range table.Items(value) {
				columns.Add(describeColumn(column)...)
			}
		}
		return errors.Join(settings.Print(console.Out), console.say(""), columns.Print(console.Out))
	})
}

func describeColumn(column string) []any {
	cells, others := map[string]string{"merge": "(key)"}, []string{}
	for name, value := range table.Members(column) {
		if cells[name] = table.Unquote(value); name != "name" && name != "type" && name != "merge" {
			others = append(others, name+" "+cells[name])
		}
	}
	return []any{cells["name"], cells["type"], cells["merge"], strings.Join(others, ", ")}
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
		return &exitError{error: fmt.Errorf("%s: %w", c.File, err), code: exitInvalid}
	}
	for _, d := range definitions {
		request := client.To(http.MethodPut, d.Name, "").Where(query("force", c.Force)).With(d.Text)
		var answer struct {
			Warnings []string `json:"warnings"`
		}
		report := func() error {
			return console.say("%s", strings.Join(append([]string{"Declared " + d.Name + "."}, answer.Warnings...), " Warning: "))
		}
		if err := parent.show(ctx, console, request, &answer, report); err != nil {
			return fmt.Errorf("%s: table %q: %w", c.File, d.Name, err)
		}
	}
	return nil
}

type withdrawTable struct {
	named
	Purge bool `help:"Also erase its queue, rejects, idempotency keys and history, even if it is withdrawn already."`
	Force bool `help:"With --purge, erase even the writes that have not been applied."`
}

func (c *withdrawTable) Run(ctx context.Context, console *Console, parent *tablesCommand) error {
	if c.Force && !c.Purge {
		return usageError("--force goes with --purge")
	}
	request := c.to(http.MethodDelete, "").Where(query("purge", c.Purge, "force", c.Force))
	return parent.show(ctx, console, request, nil, func() error {
		if c.Purge {
			return console.say("Withdrew %s, and erased its queue, rejects, idempotency keys and history. Its rows stay in the database.", c.Table)
		}
		return console.say("Withdrew %s. Its rows stay in the database.", c.Table)
	})
}
