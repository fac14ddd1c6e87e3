package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"mergeq/cli"
	"mergeq/cli/demo"
	"mergeq/client"
	"mergeq/httpapi/access"
)

type demoCommand struct {
	Live   bool   `help:"Keep writes flowing, to watch on the dashboard."`
	Listen string `placeholder:"ADDRESS" help:"With --live, the address to listen on (default: a free port of 127.0.0.1). Any but loopback gets a token, which is printed."`
}

func (*demoCommand) Help() string {
	return "It runs its own server in a temporary folder, and ignores every MERGEQ_ variable."
}

// Validate is kong's hook.
func (c *demoCommand) Validate() error {
	if c.Listen != "" && !c.Live {
		return errors.New("--listen goes with --live")
	}
	return nil
}

func (c *demoCommand) Run(ctx context.Context, console *cli.Console) (err error) {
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
		listenFlags:  listenFlags{Listen: cmp.Or(c.Listen, "127.0.0.1:0")},
		backEndFlags: backEndFlags{DataDir: dir, Namespace: "mergeq"},
	}
	secret, err := protectUnlessLoopback(&server.listenFlags, dir)
	if err != nil {
		return err
	}
	log := slog.New(slog.NewTextHandler(console.Err, &slog.HandlerOptions{Level: slog.LevelError}))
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
			return show(ctx, &client.Client{URL: everyAddressToLoopback.Replace(url), Token: secret}, console.Out)
		})
	})
	stop()
	return errors.Join(err, showing.Wait())
}

// everyAddressToLoopback turns the URL of a server that listens on every address into one that a browser opens.
var everyAddressToLoopback = strings.NewReplacer("//[::]:", "//127.0.0.1:", "//0.0.0.0:", "//127.0.0.1:")

// protectUnlessLoopback gives a server that others could reach an admin token, in a file in dir, and returns its secret.
// On loopback it does nothing.
func protectUnlessLoopback(flags *listenFlags, dir string) (secret string, err error) {
	address, err := net.ResolveTCPAddr("tcp", flags.Listen)
	if err != nil {
		return "", fmt.Errorf("--listen: %w", err)
	}
	if address.IP.IsLoopback() {
		return "", nil
	}
	line, err := access.NewLine(access.Rights{Scopes: []string{string(access.Admin)}})
	if err != nil {
		return "", err
	}
	flags.TokensFile = filepath.Join(dir, "tokens")
	return strings.Fields(line)[0], os.WriteFile(flags.TokensFile, []byte(line), 0o600)
}
