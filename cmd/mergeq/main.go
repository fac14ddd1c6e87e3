// Command mergeq is the server, and a client of its API.
//
// This package has only flags and wiring, and it is the only one that names a back end. backends.go opens the
// queue, the database and the offset store that the flags choose: a new back end is a case in openQueue,
// chooseDatabase or openOffsets. serveCommand.serve, in serve.go, has the steps of a start in order.
// It uses listen.go for the address, TLS and tokens, and tablesfile.go for --tables.
//
// The commands that only call a server's API are in package cli. Flags are declared by kong's struct tags.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // Update windows name zones that a small container lacks.

	"github.com/willabides/kongplete"

	"mergeq/cli"
)

type commands struct {
	Demo       demoCommand                  `cmd:"" help:"See mergeq at work, with nothing to set up."`
	Serve      serveCommand                 `cmd:"" help:"Run the server."`
	Adopt      adoptCommand                 `cmd:"" help:"Make a queue and a database belong together, and stop their former owner."`
	Token      tokenCommand                 `cmd:"" help:"Print a new access token, as a line for --tokens-file."`
	Version    versionCommand               `cmd:"" help:"Print the version."`
	Completion kongplete.InstallCompletions `cmd:"" help:"Print code that makes your shell complete commands: eval \"$(mergeq completion)\"."`
	cli.Commands
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	console := &cli.Console{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}
	os.Exit(console.Run(ctx, new(commands), os.Args[1:]))
}
