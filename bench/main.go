// Bench times mergeq beside baselines and peers, in turn and on the same data,
// and verifies every table that a run leaves. It needs Linux, the services of
// scripts/services, and to be run from the repository's root.
//
// A case (cases.go) is a function that names some contenders, has a lab run their
// trials in turn (lab.go), and returns the rows that compare them. Each trial gets
// new processes and stores from package rig, and its writes from package workload.
// Trials that send writes over HTTP are built from traffic.go, those that drain a
// filled topic from backlog.go, and those that time single calls from step.go.
// The scenarios of streams.go take their events and tables from feed.go.
package main

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/alecthomas/kong"

	"mergeq/bench/report"
)

type commands struct {
	Results report.File `default:"${results}" placeholder:"FILE" help:"Where the latest result of each case is kept (${default})."`

	Run      runCommand      `cmd:"" default:"withargs" help:"Time mergeq beside its baselines (the default)."`
	Peers    peersCommand    `cmd:"" help:"Time mergeq beside other tools, installing them on first use."`
	Report   reportCommand   `cmd:"" help:"Print the kept results as one table."`
	Baseline baselineCommand `cmd:"" hidden:"" help:"Serve the baseline handlers."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cache, _ := os.UserCacheDir() // Without one, results go in the working folder.

	var cli commands
	command := kong.Parse(&cli, kong.Name("bench"), kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Description("Cases: "+names(ownCases)+".\n\nCases with peers: "+names(peerCases)+"."),
		kong.Vars{"results": filepath.Join(cache, "mergeq", "bench-results.json")})
	command.FatalIfErrorf(command.Run(cli.Results))
}
