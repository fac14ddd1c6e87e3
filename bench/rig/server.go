package rig

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"mergeq/bench/workload"
)

// A Stack is a choice of mergeq's back ends.
type Stack string

// The two stacks.
const (
	Embedded Stack = "embedded" // The embedded queue and SQLite.
	Kafka    Stack = "Kafka"    // Kafka, Redis and PostgreSQL.
)

// Options choose how mergeq runs.
type Options struct {
	Stack Stack
	// Namespace, if set, gives the server topics that may be filled already.
	Namespace string
	// Token, if set, is required of every request.
	Token string
}

// A Server is a running mergeq with a database of its own.
type Server struct {
	Client
	*Process
	Namespace string
	Database  Database
	// StartUp is the time from starting the process until it was ready.
	StartUp time.Duration
}

// Mergeq starts a server, warms it up, and declares a table for each workload.
func (r *Rig) Mergeq(ctx context.Context, options Options, tables ...workload.Workload) (*Server, error) {
	server := &Server{Client: Client{Token: options.Token}, Namespace: options.Namespace}
	env, err := r.provide(ctx, server, options.Stack, tables)
	if err != nil {
		return nil, err
	}
	if options.Token != "" {
		env = append(env, "MERGEQ_TOKENS="+options.Token+" admin")
	}
	if options.Namespace != "" {
		if err := r.adopt(ctx, env); err != nil {
			return nil, err
		}
	}
	if err := r.launch(ctx, server, env); err != nil {
		return nil, err
	}
	if err := server.warmUp(ctx); err != nil {
		return nil, err
	}
	return server, server.declare(ctx, tables...)
}

// provide makes the stack's stores, and returns the variables that name them.
func (r *Rig) provide(ctx context.Context, s *Server, stack Stack, tables []workload.Workload) (env []string, err error) {
	if stack == Embedded {
		s.Database, err = r.sqlite()
		return []string{"MERGEQ_DATABASE=" + s.Database.URL}, err
	}
	if s.Namespace == "" {
		s.Namespace = r.Namespace()
	}
	r.Defer(func(ctx context.Context) error { return r.deleteKeys(ctx, s.Namespace) })
	s.Database, err = r.Postgres(ctx, tables...)
	return []string{
		"MERGEQ_DATABASE=" + s.Database.URL,
		"MERGEQ_KAFKA=" + r.Kafka,
		"MERGEQ_REDIS=" + r.Redis,
		"MERGEQ_NAMESPACE=" + s.Namespace,
	}, err
}

// adopt gives topics that an earlier server filled to the new database.
func (r *Rig) adopt(ctx context.Context, env []string) error {
	cmd := exec.CommandContext(ctx, r.Binary, "adopt")
	cmd.Env = env
	process, err := r.Start(cmd)
	if err != nil {
		return err
	}
	<-process.exited
	if process.err != nil {
		return fmt.Errorf("mergeq adopt: %w", process.err)
	}
	return nil
}

func (r *Rig) launch(ctx context.Context, s *Server, env []string) error {
	address, err := FreeAddress(ctx)
	profiler, profilerErr := FreeAddress(ctx)
	if err := cmp.Or(err, profilerErr); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, r.Binary, "serve", "--listen", address, "--data-dir", filepath.Join(r.Dir, Name()))
	if cmd.Env = env; r.Profiles != "" {
		cmd.Args = append(cmd.Args, "--pprof", profiler)
	}
	start := time.Now()
	if s.Process, err = r.Start(cmd); err != nil {
		return err
	}
	s.URL = "http://" + address
	if err := s.Await(ctx, s.URL+"/readyz"); err != nil {
		return err
	}
	if s.StartUp = time.Since(start); r.Profiles != "" {
		r.profile(ctx, profiler)
	}
	return nil
}
