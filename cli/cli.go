// Package cli holds the commands that are clients of the API. Their flags are kong's tags.
package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"
	"golang.org/x/term"

	"mergeq/cli/terminal"
)

// Commands is embedded in the program's own.
type Commands struct {
	Tables  tablesCommand  `cmd:"" group:"Data" help:"List, show, declare and withdraw tables."`
	Write   writeCommand   `cmd:"" group:"Data" help:"Queue writes from JSON or CSV files, or standard input."`
	Update  updateCommand  `cmd:"" group:"Data" help:"Merge and apply what is queued."`
	Rows    rowsCommand    `cmd:"" group:"Data" help:"Show or export a table's rows."`
	Rejects rejectsCommand `cmd:"" group:"Data" help:"List, retry and discard the writes that updates set aside."`

	Depth  depthCommand  `cmd:"" group:"Queue" help:"Show how much is queued."`
	Tail   tailCommand   `cmd:"" group:"Queue" help:"Show the writes in the queue."`
	Seek   seekCommand   `cmd:"" group:"Queue" help:"Move the offset, to skip or repeat records."`
	Pause  pauseCommand  `cmd:"" group:"Queue" help:"Stop applying writes. They are still queued."`
	Resume resumeCommand `cmd:"" group:"Queue" help:"Apply writes again after a pause."`
	Trim   trimCommand   `cmd:"" group:"Queue" help:"Remove the applied records from the queue now."`
}

// A Console is the standard streams.
type Console struct {
	In       io.Reader
	Out, Err io.Writer
}

// Run runs the command that args choose from a grammar, and returns the exit code.
func (c *Console) Run(ctx context.Context, grammar any, args []string) int {
	parser := kong.Must(grammar,
		kong.Name("mergeq"), kong.Description("An HTTP write queue that merges by key before it writes to the database."),
		kong.Bind(c), kong.BindTo(ctx, (*context.Context)(nil)), kong.Writers(c.Out, c.Err),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}))
	kongplete.Complete(parser, kongplete.WithPredictor("file", complete.PredictFiles("*")))
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if err != nil {
		return c.exit(&exitError{err, exitUsage, "Add --help to see how it is used."})
	}
	return c.exit(command.Run())
}

// say prints a line of the result.
func (c *Console) say(format string, args ...any) error {
	_, err := fmt.Fprintln(c.Out, terminal.Clean(fmt.Sprintf(format, args...)))
	return err
}

// remark prints a line that is no part of the result.
func (c *Console) remark(format string, args ...any) {
	_, _ = fmt.Fprintln(c.Err, terminal.Clean(fmt.Sprintf(format, args...))) // There is nowhere else to tell.
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// orDash shows what is not known.
func orDash[T any](value *T) any {
	if value == nil {
		return "-"
	}
	return *value
}
