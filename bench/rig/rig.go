// Package rig sets up what one measurement needs, and removes it afterwards.
//
// Config.With lends out a Rig. Whatever is made through it, with the help of package harness, is undone in reverse
// order when that call ends: processes (rig.go), databases and namespaces (stores.go), and mergeq servers
// (server.go). send.go puts a workload into a server or a topic, and times its update. engine.go has what differs
// between the database servers. A Rig belongs to one goroutine.
package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"mergeq/test/harness"
)

const (
	// stopGrace is how long a process has to end by itself, and undoTimeout bounds taking a whole rig apart.
	stopGrace   = 10 * time.Second
	undoTimeout = 2 * time.Minute
)

// Services are the shared back ends.
type Services struct {
	Kafka    string `env:"MERGEQ_KAFKA" required:"" help:"Kafka's brokers."`
	Redis    string `env:"MERGEQ_REDIS" required:"" help:"Redis's URL."`
	Database string `env:"MERGEQ_DATABASE" required:"" help:"PostgreSQL's URL, for a user who may create databases."`
	MySQL    string `name:"mysql" env:"MERGEQ_MYSQL" help:"MySQL's URL, likewise, for the cases named after it."`
	MariaDB  string `name:"mariadb" env:"MERGEQ_MARIADB" help:"MariaDB's URL, likewise."`
}

// Config is what all rigs share.
type Config struct {
	Services
	// Engine is the server that databases are created on.
	Engine Engine
	// Binary is the absolute path of mergeq.
	Binary string
	// Profiles, if set, is a folder for the CPU profiles of the rig's servers.
	Profiles string
}

// A Rig owns everything that is made through it.
type Rig struct {
	Config
	// Dir is an empty folder for the rig's files.
	Dir string

	processes []*harness.Process
	undo      []func(context.Context) error
}

// With calls use with a new rig and then takes it apart, even if ctx has ended.
// An error of use gets the end of each process's log.
func (c Config) With(ctx context.Context, use func(*Rig) error) error {
	dir, err := os.MkdirTemp("", "mergeq-bench-")
	if err != nil {
		return err
	}
	r := &Rig{Config: c, Dir: dir}
	err = use(r)
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("%w%s", err, r.logTails())
	}
	return errors.Join(err, r.takeApart(ctx))
}

// Defer adds a step to taking the rig apart. The last added runs first.
func (r *Rig) Defer(undo func(context.Context) error) { r.undo = append(r.undo, undo) }

func (r *Rig) takeApart(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
	defer cancel()
	var errs []error
	for _, undo := range slices.Backward(r.undo) {
		errs = append(errs, undo(ctx))
	}
	errs = append(errs, os.RemoveAll(r.Dir))
	return errors.Join(errs...)
}

// Name returns a name that nothing else has, fit for a database or a namespace.
func Name() string { return harness.UniqueName("bench") }

// Start runs cmd until the rig is taken apart. cmd.Env is added to what harness.Environ passes on,
// so it alone decides the back ends.
func (r *Rig) Start(cmd *exec.Cmd) (*harness.Process, error) {
	cmd.Env = harness.Environ(cmd.Env...)
	process, err := harness.StartProcess(cmd, filepath.Join(r.Dir, Name()+".log"))
	if err != nil {
		return nil, err
	}
	r.own(process)
	return process, nil
}

// own makes a process end with the rig.
func (r *Rig) own(process *harness.Process) {
	r.processes = append(r.processes, process)
	r.Defer(func(context.Context) error {
		_ = process.Stop(stopGrace) // How it ends has no bearing on what was measured.
		return nil
	})
}

func (r *Rig) logTails() string {
	var tails strings.Builder
	for _, process := range r.processes {
		if tail := process.LogTail(); tail != "" {
			fmt.Fprintf(&tails, "\n--- %s\n%s", process.Name(), tail)
		}
	}
	return tails.String()
}
