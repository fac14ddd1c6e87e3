// Package rig sets up what a measurement needs (processes, databases, topics
// and folders) and removes it afterwards.
package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// Services are the shared back ends.
type Services struct {
	Kafka    string `env:"MERGEQ_KAFKA" required:"" help:"Kafka's brokers."`
	Redis    string `env:"MERGEQ_REDIS" required:"" help:"Redis's URL."`
	Database string `env:"MERGEQ_DATABASE" required:"" help:"PostgreSQL's URL, for a user who may create databases."`
}

// Config is what all rigs share.
type Config struct {
	Services
	// Binary is the path of mergeq.
	Binary string
	// Profiles, if set, is a folder for the CPU profiles of the rig's servers.
	Profiles string
}

// A Rig owns everything that is made through it.
type Rig struct {
	Config
	// Dir is an empty folder for the rig's files.
	Dir  string
	undo []func(context.Context) error
}

// With lends use a new rig and then takes it apart, even if ctx has ended.
func (c Config) With(ctx context.Context, use func(*Rig) error) error {
	dir, err := os.MkdirTemp("", "mergeq-bench-")
	if err != nil {
		return err
	}
	r := &Rig{Config: c, Dir: dir}
	if err = use(r); err != nil && ctx.Err() == nil {
		err = fmt.Errorf("%w%s", err, r.logs())
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
	defer cancel()
	for _, undo := range slices.Backward(r.undo) {
		err = errors.Join(err, undo(ctx))
	}
	return errors.Join(err, os.RemoveAll(dir))
}

// Defer adds a step to taking the rig apart. The last added runs first.
func (r *Rig) Defer(undo func(context.Context) error) { r.undo = append(r.undo, undo) }

// Name returns a name that nothing else has, fit for a database or a namespace.
func Name() string { return "bench_" + strings.ToLower(rand.Text()[:10]) }

// Poll calls done at the interval until it reports true or fails.
func Poll(ctx context.Context, interval time.Duration, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(interval):
		}
	}
}
