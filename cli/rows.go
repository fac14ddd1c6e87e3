package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mergeq/cli/terminal"
	"mergeq/client"
	"mergeq/table"
)

type rowsCommand struct {
	remote
	named
	Key     []string `sep:"none" placeholder:"VALUE" help:"Only the row with this key. Repeat it for a composite key."`
	Pending bool     `help:"With --key, merge in the writes that are still queued."`
	Limit   int      `placeholder:"N" help:"At most so many rows (default: 100, or all with --format)."`
	Cursor  string   `help:"Begin after an earlier page."`
	Format  string   `enum:",csv,ndjson" default:"" placeholder:"csv|ndjson" help:"Export in a format that \"mergeq write\" reads back."`
}

func (*rowsCommand) Help() string {
	return `Examples:

    mergeq rows page_stats
    mergeq rows page_stats --key /pricing --pending
    mergeq rows page_stats --format csv > page_stats.csv`
}

func (c *rowsCommand) Run(ctx context.Context, console *Console) error {
	request := c.to(http.MethodGet, "/rows").Where(query("key", c.Key, "pending", c.Pending, "limit", c.Limit, "cursor", c.Cursor, "format", c.Format))
	if c.Format != "" {
		return c.export(ctx, console, request)
	}
	var page struct {
		Rows []jsontext.Value `json:"rows"`
		Next string           `json:"next"`
	}
	return c.show(ctx, console, request, &page, func() error {
		err := printRows(console, page.Rows)
		if page.Next != "" {
			console.remark("There are more rows: raise --limit, or export them all with --format csv.")
		}
		return err
	})
}

func printRows(console *Console, rows []jsontext.Value) error {
	if len(rows) == 0 {
		return console.say("There are no rows.")
	}
	var out terminal.Table
	for i, row := range rows {
		var names, cells []any
		for name, value := range table.Members(string(row)) {
			names, cells = append(names, name), append(cells, table.Unquote(value))
		}
		if i == 0 {
			out.Add(names...)
		}
		out.Add(cells...)
	}
	return out.Print(console.Out)
}

// export is exact, unless it goes to a terminal.
func (c *rowsCommand) export(ctx context.Context, console *Console, request client.Request) error {
	if isTerminal(console.Out) {
		return c.eachLine(ctx, request, func(line string) error { return console.say("%s", line) })
	}
	out := bufio.NewWriter(console.Out)
	err := c.eachLine(ctx, request, func(line string) error {
		_, err := fmt.Fprintln(out, line)
		return err
	})
	return cmp.Or(err, out.Flush())
}

// eachLine visits the lines of an answer as they come.
func (r *remote) eachLine(ctx context.Context, request client.Request, visit func(string) error) error {
	body, err := r.client.Open(ctx, request)
	if err != nil {
		return err
	}
	defer body.Close()
	for lines := bufio.NewReader(body); ; {
		line, err := lines.ReadString('\n')
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return &client.NoAnswer{Server: r.Server, Err: fmt.Errorf("it broke off, so the output is incomplete: %w", err)}
		}
		if err := visit(strings.TrimSuffix(line, "\n")); err != nil {
			return err
		}
	}
}
