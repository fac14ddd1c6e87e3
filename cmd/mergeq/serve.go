package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"mergeq/httpapi"
	"mergeq/httpapi/metrics"
	"mergeq/service"
	"mergeq/service/update"
)

// shutdownTimeout is how long the requests in flight have to finish.
const shutdownTimeout = 45 * time.Second

type serveCommand struct {
	listenFlags
	backEndFlags
	Tables    string     `env:"MERGEQ_TABLES" placeholder:"FILE" help:"YAML or JSON file of tables to declare at start."`
	LogLevel  slog.Level `env:"MERGEQ_LOG_LEVEL" default:"info" help:"debug, info, warn or error."`
	LogFormat string     `env:"MERGEQ_LOG_FORMAT" default:"text" enum:"text,json" help:"text or json."`
	Pprof     string     `env:"MERGEQ_PPROF" placeholder:"ADDR" help:"Loopback address to serve Go's profiler on."`

	ParallelGroups int `env:"MERGEQ_PARALLEL_GROUPS" placeholder:"N" help:"Groups of one table's partitions to update at once, up to 8. The default is GOMAXPROCS."`
	ParallelWrites int `env:"MERGEQ_PARALLEL_WRITES" default:"10000" help:"Queued writes that are worth a group of partitions."`

	// hangups receives SIGHUP. It is nil in the demo, which should end with its terminal.
	hangups chan os.Signal
}

func (*serveCommand) Help() string {
	return `Examples:

    mergeq serve
    mergeq serve --kafka kafka:9092 --redis redis://redis:6379 --database postgres://app@db/app
    mergeq serve --data-dir /var/lib/mergeq --database mysql://app@db/app`
}

// Run sets up what belongs to the whole process, and then serves. The demo calls serve without it.
func (c *serveCommand) Run(ctx context.Context) error {
	log := c.newLogger()
	slog.SetDefault(log)
	limitMemory()
	defer runtime.KeepAlive(newBallast())
	// The signal is caught from here on, so that one during a slow start does not end the process.
	c.hangups = make(chan os.Signal, 1)
	signal.Notify(c.hangups, syscall.SIGHUP)
	return c.serve(ctx, log, func(url string) {
		log.Info("listening", "url", url, "version", version, "try", "curl "+url+"/v1/depth")
	})
}

func (c *serveCommand) newLogger() *slog.Logger {
	options := &slog.HandlerOptions{Level: c.LogLevel}
	if c.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

// softMemoryLimit is Go's part of the server's 1 GiB. The rest is for what the garbage collector
// cannot see: the Kafka client, SQLite and the program's own code.
const softMemoryLimit = 700 << 20

// limitMemory makes the garbage collector run early when the heap nears its limit. Left alone, it lets the
// heap grow to twice what is live. A small heap is collected no more often than without a limit.
func limitMemory() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
}

// newBallast returns memory that only makes the heap look larger, so that the garbage collector does not run
// all the time while little is live. It makes the update of a short backlog about 1.2 times as fast. A higher GOGC
// would also multiply the memory of a large update. The pages are never touched, so they take no memory themselves.
func newBallast() []byte { return make([]byte, 32<<20) }

// serve runs a server until ctx ends, and calls ready with its URL once it has started.
// It stops in the reverse order of the start: the requests in flight, the services, and then the back ends.
func (c *serveCommand) serve(ctx context.Context, log *slog.Logger, ready func(url string)) (err error) {
	var opened closers
	defer func() { err = errors.Join(err, opened.Close()) }()

	// 1. Listen first, so that an address which cannot be used is found before any data is touched.
	tokens, err := c.readTokens()
	if err != nil {
		return err
	}
	origins, err := httpapi.ParseOrigins(c.CORSOrigins, len(tokens) > 0)
	if err != nil {
		return fmt.Errorf("--cors-origin %w", err)
	}
	endpoint, err := c.listen(ctx, tokens)
	if err != nil {
		return err
	}
	defer endpoint.listener.Close() //nolint:errcheck // The HTTP server has usually closed it.

	// 2. Open the back ends, and start the services on them.
	config, err := c.open(log, &opened)
	if err != nil {
		return err
	}
	serverMetrics := metrics.New()
	config.Observe = serverMetrics.Observe
	config.Parallelism = update.Parallelism{Groups: c.ParallelGroups, GroupWrites: c.ParallelWrites}
	svc, err := service.Start(ctx, config)
	if err != nil {
		return err
	}
	defer svc.Close()

	// 3. Act on --tables and --pprof. A mistake in each is reported at once.
	tablesErr := declareFromFile(ctx, svc, c.Tables, log)
	profilerErr := startProfiler(ctx, c.Pprof, &opened)
	if err := errors.Join(tablesErr, profilerErr); err != nil {
		return err
	}

	// 4. Answer requests.
	api := httpapi.New(httpapi.Config{Service: svc, Metrics: serverMetrics, Tokens: tokens, CORSOrigins: origins, Log: log})
	go c.reloadOnSignal(ctx, c.hangups, endpoint, api, log)
	ready(endpoint.url)
	return serveHTTP(ctx, api.Server(), endpoint.listener, log)
}

// serveHTTP runs server until ctx ends or the listener fails, and then gives the requests in flight shutdownTimeout to finish.
func serveHTTP(ctx context.Context, server *http.Server, listener net.Listener, log *slog.Logger) error {
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	var serveErr error
	select {
	case serveErr = <-failed:
	case <-ctx.Done():
	}

	log.Info("shutting down")
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	if err := server.Shutdown(ctx); err != nil {
		log.Warn("ending the requests that are still running; what they have not committed stays queued")
		return errors.Join(serveErr, server.Close())
	}
	return serveErr
}
