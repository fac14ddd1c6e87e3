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
	// Every other variable comes in through a flag of serve.
	if err := os.Unsetenv("MERGEQ_TOKENS"); err != nil {
		return err
	}
	server := serveCommand{exposure: exposure{Listen: "127.0.0.1:0"}, backEnds: backEnds{DataDir: dir, Namespace: "mergeq"}}
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	show := demo.Tour
	if c.Live {
		show = demo.Live
	}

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
