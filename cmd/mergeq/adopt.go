package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"mergeq/service"
)

type adoptCommand struct {
	backEndFlags
}

func (*adoptCommand) Help() string {
	return `Give it the back-end flags of the server that was refused. Any server that uses this queue
with another database, or this database with another queue, then stops taking and applying writes.
To run a second deployment beside the first, give that another --namespace instead.

Example:

    mergeq adopt --kafka kafka:9092 --database postgres://app@new-db/app`
}

func (c *adoptCommand) Run(ctx context.Context) (err error) {
	var opened closers
	defer func() { err = errors.Join(err, opened.Close()) }()
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	config, err := c.open(log, &opened)
	if err != nil {
		return err
	}
	adoption, err := service.Adopt(ctx, config)
	if err != nil {
		return err
	}
	outcome := "They belong together already, so nothing was changed."
	if adoption.Changed {
		outcome = "They now belong together, and any former owner is refused. " +
			"Start the server, and look for gaps with `mergeq depth`."
	}
	_, err = fmt.Printf("%s.\n%s\n", adoption.Found, outcome)
	return err
}
