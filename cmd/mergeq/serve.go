package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"mergeq/httpapi"
	"mergeq/httpapi/metrics"
	"mergeq/service"
)

// shutdownTimeout is how long the requests in flight have to finish.
const shutdownTimeout = 45 * time.Second

type serveCommand struct {
	exposure
	backEnds
	Tables    string     `env:"MERGEQ_TABLES" placeholder:"FILE" help:"YAML or JSON file of tables to declare at start."`
	LogLevel  slog.Level `env:"MERGEQ_LOG_LEVEL" default:"info" help:"debug, info, warn or error."`
	LogFormat string     `env:"MERGEQ_LOG_FORMAT" default:"text" enum:"text,json" help:"text or json."`
	Pprof     string     `env:"MERGEQ_PPROF" placeholder:"ADDR" help:"Loopback address to serve Go's profiler on."`

	// hangups receives SIGHUP. It is nil in the demo, which should end with its terminal.
	hangups chan os.Signal
}

func (*serveCommand) Help() string {
	return `Examples:

    mergeq serve
    mergeq serve --kafka kafka:9092 --redis redis://redis:6379 --database postgres://app@db/app`
}

func (c *serveCommand) Run(ctx context.Context) error {
	options := &slog.HandlerOptions{Level: c.LogLevel}
	log := slog.New(slog.NewTextHandler(os.Stderr, options))
	if c.LogFormat == "json" {
		log = slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	slog.SetDefault(log)
	limitMemory()
	defer runtime.KeepAlive(ballast())
	// The signal is caught from here on, so that one during a slow start does not end the process.
	c.hangups = make(chan os.Signal, 1)
	signal.Notify(c.hangups, syscall.SIGHUP)
	return c.serve(ctx, log, func(url string) {
		log.Info("listening", "url", url, "version", version, "try", "curl "+url+"/v1/depth")
	})
}

// serve runs until ctx ends, and then answers the requests in flight. It calls ready with its URL.
func (c *serveCommand) serve(ctx context.Context, log *slog.Logger, ready func(url string)) (err error) {
	var opened closers
	defer func() { err = errors.Join(err, opened.Close()) }()
	door, err := c.listen(ctx)
	if err != nil {
		return err
	}
	defer door.Close() //nolint:errcheck // The server has usually closed it.
	config, err := c.open(log, &opened)
	if err != nil {
		return err
	}
	measured := metrics.New()
	config.Observe = measured.Observe
	svc, err := service.Start(ctx, config)
	if err != nil {
		return err
	}
	defer svc.Close()
	if err := errors.Join(declareFromFile(ctx, svc, c.Tables, log), startProfiler(ctx, c.Pprof, &opened)); err != nil {
		return err
	}
	api := httpapi.New(httpapi.Config{Service: svc, Metrics: measured, Tokens: door.tokens, Log: log})
	go c.reloadOn(ctx, c.hangups, door, api, log)
	ready(door.url)
	return serveUntil(ctx, api.Server(), door, log)
}

func serveUntil(ctx context.Context, server *http.Server, listener net.Listener, log *slog.Logger) error {
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	log.Info("shutting down")
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		log.Warn("ending the requests that are still running; what they have not committed stays queued")
		return errors.Join(err, server.Close())
	}
	return err
}
