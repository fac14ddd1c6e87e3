// Package cli holds the commands that are clients of the API. They reach a server only through package client.
//
// A command is a struct in a file of its name. Kong makes its flags from the struct's tags, and calls its Run method.
// That makes a request, and prints the answer: for people, or with --json as the server sent it. It returns any
// error, and exit.go turns that into a message and an exit code. connection.go has the flags that all commands share.
//
// Answers hold other people's data, so all that is printed goes through package terminal, which escapes control
// characters. The one exception is an export to a file or a pipe. Package upload does the work of "mergeq write".
package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"
	"golang.org/x/term"

	"mergeq/cli/terminal"
)

// Commands lists the commands of this package. The program embeds it beside those that run a server.
type Commands struct {
	Tables  tablesCommand  `cmd:"" group:"Data" help:"List, show, declare and withdraw tables."`
	Streams streamsCommand `cmd:"" group:"Data" help:"List, show, declare and withdraw streams, which feed several tables."`
	Write   writeCommand   `cmd:"" group:"Data" help:"Queue writes from JSON or CSV files, or standard input."`
	Update  updateCommand  `cmd:"" group:"Data" help:"Merge and apply what is queued."`
	Rows    rowsCommand    `cmd:"" group:"Data" help:"Show or export a table's rows."`
	Rejects rejectsCommand `cmd:"" group:"Data" help:"List, retry and discard the writes that updates set aside."`

	Depth   depthCommand   `cmd:"" group:"Queue" help:"Show how much is queued."`
	Tail    tailCommand    `cmd:"" group:"Queue" help:"Show the writes in the queue."`
	History historyCommand `cmd:"" group:"Queue" help:"Show past updates, seeks, pauses and other events."`
	Seek    seekCommand    `cmd:"" group:"Queue" help:"Move the offset, to skip or repeat records."`
	Pause   pauseCommand   `cmd:"" group:"Queue" help:"Stop applying writes. They are still queued."`
	Resume  resumeCommand  `cmd:"" group:"Queue" help:"Apply writes again after a pause."`
	Trim    trimCommand    `cmd:"" group:"Queue" help:"Remove the applied records from the queue now."`
}

// A Console is the standard streams that a command uses.
type Console struct {
	In       io.Reader
	Out, Err io.Writer
}

// Run runs the command that args choose from a grammar, and returns the exit code.
// The grammar is a pointer to Commands, or to a struct that embeds it.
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
		return c.exit(&exitError{error: err, code: exitUsage, advice: "Add --help to see how it is used."})
	}
	return c.exit(command.Run())
}

// printLine prints a line of the command's result.
func (c *Console) printLine(format string, args ...any) error {
	_, err := fmt.Fprintln(c.Out, terminal.Clean(fmt.Sprintf(format, args...)))
	return err
}

// printJSON prints the text of an answer as the command's result. An answer with no body is printed as {}.
func (c *Console) printJSON(text []byte) error {
	if len(text) == 0 {
		return c.printLine("{}")
	}
	return c.printLine("%s", bytes.TrimSpace(text))
}

// printNote prints a line that is no part of the result, on standard error.
func (c *Console) printNote(format string, args ...any) {
	_, _ = fmt.Fprintln(c.Err, terminal.Clean(fmt.Sprintf(format, args...))) // There is nowhere left to report a failure.
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// tableArg is the argument of a command for one table.
type tableArg struct {
	Table string `arg:"" help:"The name of the table, or of the stream."`
}

// Validate is kong's hook. It catches an empty argument, as from a shell variable that is not set.
func (a *tableArg) Validate() error {
	if a.Table == "" {
		return errors.New("the table's name is missing")
	}
	return nil
}

// partitionFlag limits a command to some of a table's partitions.
type partitionFlag struct {
	Partition []int `placeholder:"N" help:"Only these partitions."`
}
