package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"mergeq/cli/terminal"
	"mergeq/client"
	"mergeq/table"
)

type rowsCommand struct {
	clientFlags
	tableArg
	Key     []string `sep:"none" placeholder:"VALUE" help:"Only the rows whose key is or begins with this. Repeat it for a composite key."`
	Columns []string `placeholder:"NAME" help:"Only these columns, in this order."`
	Pending bool     `help:"With a whole --key, merge in the writes that are still queued."`
	Limit   int64    `placeholder:"N" help:"At most so many rows (default: 100, or all with --format)."`
	Cursor  string   `help:"Begin after an earlier page."`
	Format  string   `enum:",csv,ndjson,xlsx" default:"" placeholder:"csv|ndjson|xlsx" help:"Export as CSV or NDJSON, which \"mergeq write\" reads back, or for Excel."`
}

func (*rowsCommand) Help() string {
	return `Examples:

    mergeq rows page_stats
    mergeq rows page_stats --key /pricing --pending
    mergeq rows usage_daily --key acme --columns day,tokens
    mergeq rows page_stats --format csv > page_stats.csv
    mergeq rows page_stats --format xlsx > page_stats.xlsx`
}

func (c *rowsCommand) Run(ctx context.Context, console *Console) error {
	query := client.RowQuery{Key: c.Key, Columns: c.Columns, Pending: c.Pending, Limit: c.Limit, Cursor: c.Cursor}
	if c.Format != "" {
		return c.export(ctx, console, query)
	}
	answer, err := c.client.Rows(ctx, c.Table, query)
	if err != nil {
		return err
	}
	if c.JSON {
		return console.printJSON(answer.JSON)
	}
	if err := printRows(console, answer.Value.Rows); err != nil {
		return err
	}
	if answer.Value.Next != nil {
		console.printNote("There are more rows: raise --limit, or export them all with --format csv.")
	}
	return nil
}

// printRows prints JSON objects that all have the same members, and takes the headings from the first.
func printRows(console *Console, rows []jsontext.Value) error {
	if len(rows) == 0 {
		return console.printLine("There are no rows.")
	}
	var headings []any
	for name := range table.Members(string(rows[0])) {
		headings = append(headings, name)
	}
	var out terminal.Table
	out.Add(headings...)
	for _, row := range rows {
		var cells []any
		for _, value := range table.Members(string(row)) {
			cells = append(cells, table.Unquote(value))
		}
		out.Add(cells...)
	}
	return out.Print(console.Out)
}

// export copies the server's export exactly, unless it goes to a terminal, where control characters are escaped.
func (c *rowsCommand) export(ctx context.Context, console *Console, query client.RowQuery) error {
	isWorkbook := c.Format == "xlsx"
	if isWorkbook && isTerminal(console.Out) {
		return usageError("a workbook is not text: send it to a file, as with > " + c.Table + ".xlsx")
	}
	body, err := c.client.ExportRows(ctx, c.Table, query, c.Format)
	if err != nil {
		return err
	}
	defer body.Close()
	if isWorkbook {
		_, err := io.Copy(console.Out, answerReader{body: body, server: c.Server})
		return err
	}
	if isTerminal(console.Out) {
		return c.eachLine(body, func(line string) error { return console.printLine("%s", line) })
	}

	out := bufio.NewWriter(console.Out)
	err = c.eachLine(body, func(line string) error {
		_, err := fmt.Fprintln(out, line)
		return err
	})
	flushErr := out.Flush() // The lines that came before a failure are written too.
	if err != nil {
		return err
	}
	return flushErr
}
