// Chaos runs mergeq on private back ends, breaks them under load, and audits the result.
//
// Each command is an experiment on a new stack. run.go injects the faults that schedule.go lists and faults_*.go
// carry out, soak.go looks for leaks, and overload.go and heavy.go test the bound on memory. Package stack runs and
// breaks the processes, package traffic sends the load, and package audit checks the rows against what was promised.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"mergeq/test/chaos/stack"
	"mergeq/test/harness"
)

type commands struct {
	Stack    string       `default:"cluster" enum:"cluster,embedded" help:"cluster: three servers, three Kafka brokers, Redis and a database server. embedded: one server alone."`
	Database stack.Engine `default:"postgres" enum:"postgres,mysql,mariadb" help:"The cluster's database: ${enum}."`
	Program  string       `type:"existingfile" placeholder:"PATH" help:"A mergeq built with -tags crashpoints (default: build one)."`

	Faults   runCommand      `cmd:"" name:"run" default:"withargs" help:"Inject faults under load, then audit. This is the default."`
	Soak     soakCommand     `cmd:"" help:"Run without faults, and fail if memory, goroutines or open files grow."`
	Overload overloadCommand `cmd:"" help:"Send many large bodies at once and then heavy inputs, and fail unless refusals are quick and memory is bounded."`
}

// An experiment is what a command does with a running stack.
type experiment func(ctx context.Context, st *stack.Stack, out io.Writer) error

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var c commands
	parsed := kong.Parse(&c, kong.Name("chaos"), kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Description("Runs mergeq on private back ends, breaks them under load, and audits the result."))
	err := parsed.Run(&c)
	stop()
	parsed.FatalIfErrorf(err)
	fmt.Println("passed")
}

func (c *commands) layout() stack.Layout {
	if c.Stack == "embedded" {
		return stack.Embedded
	}
	layout := stack.Cluster
	layout.Database = c.Database
	return layout
}

// Validate is called by kong. It keeps a run from passing on another database than was asked for.
func (c *commands) Validate() error {
	if c.Stack == "embedded" && c.Database != stack.Cluster.Database {
		return errors.New("--database is for the cluster: the embedded stack runs on SQLite")
	}
	return nil
}

// runOnNewStack runs an experiment on a new stack, whose folder it keeps after a failure.
func (c *commands) runOnNewStack(ctx context.Context, layout stack.Layout, do experiment) error {
	dir, err := os.MkdirTemp("", "mergeq-chaos-")
	if err != nil {
		return err
	}
	if err := c.runIn(ctx, dir, layout, do); err != nil {
		return fmt.Errorf("%w\nthe logs are in %s", err, dir)
	}
	return os.RemoveAll(dir)
}

func (c *commands) runIn(ctx context.Context, dir string, layout stack.Layout, do experiment) error {
	program := c.Program
	if program == "" {
		built, err := harness.CrashPointBuild.Compile(ctx, dir)
		if err != nil {
			return err
		}
		program = built
	}
	st, err := stack.Start(ctx, program, dir, layout)
	if err != nil {
		return err
	}
	err = do(ctx, st, os.Stdout)
	return errors.Join(err, st.Close())
}

// printLine ignores a failure to print, since the exit status carries the result.
func printLine(out io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintf(out, format+"\n", args...)
}
