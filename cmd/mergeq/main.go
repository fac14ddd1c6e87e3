// Command mergeq is the server, and a client of its API.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // Update windows name zones that a small container lacks.

	"github.com/alecthomas/kong"
)

// version is set by the linker in releases.
var version = "dev"

type commands struct {
	Demo  demoCommand  `cmd:"" help:"See mergeq at work, with nothing to set up."`
	Serve serveCommand `cmd:"" help:"Run the server."`
	Token tokenCommand `cmd:"" help:"Print a new access token, as a line for --tokens-file."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	command := kong.Parse(new(commands),
		kong.Name("mergeq"), kong.Description("An HTTP write queue that merges by key before it writes to the database."),
		kong.BindTo(ctx, (*context.Context)(nil)), kong.ConfigureHelp(kong.HelpOptions{Compact: true}))
	command.FatalIfErrorf(command.Run())
}
