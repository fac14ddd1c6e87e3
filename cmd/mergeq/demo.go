package main

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"golang.org/x/sync/errgroup"

	"mergeq/cli/demo"
	"mergeq/client"
)

type demoCommand struct {
	Live bool `help:"Keep writes flowing, to watch on the dashboard."`
}

func (*demoCommand) Help() string {
	return "It runs its own server in a temporary folder, and ignores every MERGEQ_ variable."
}

func (c *demoCommand) Run(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "mergeq-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	// The server reads this variable itself. The others come in through the flags of serve, which the demo does not parse.
	if err := os.Unsetenv("MERGEQ_TOKENS"); err != nil {
		return err
	}
	server := serveCommand{
		listenFlags:  listenFlags{Listen: "127.0.0.1:0"},
		backEndFlags: backEndFlags{DataDir: dir, Namespace: "mergeq"},
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	show := demo.Tour
	if c.Live {
		show = demo.Live
	}

	// The demo starts once the server is ready, and whichever of the two ends first stops the other.
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var showing errgroup.Group
	err = server.serve(ctx, log, func(url string) {
		showing.Go(func() error {
			defer stop()
			return show(ctx, &client.Client{URL: url}, os.Stdout)
		})
	})
	stop()
	return errors.Join(err, showing.Wait())
}
