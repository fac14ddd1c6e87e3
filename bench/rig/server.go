package rig

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"mergeq/bench/workload"
	"mergeq/test/harness"
)

// A Stack is a choice of mergeq's back ends.
type Stack string

// The two stacks.
const (
	Embedded Stack = "embedded" // The embedded queue and SQLite.
	Kafka    Stack = "Kafka"    // Kafka, Redis and the server of Config.Engine.
)

// Options choose how mergeq runs.
type Options struct {
	Stack Stack
	// Namespace, if set, is the prefix of the server's topics.
	Namespace string
	// Adopt takes over topics that an earlier server filled, which takes a few seconds.
	Adopt bool
	// Token, if set, is required of every request.
	Token string
	// Heap lets LiveHeap measure the server.
	Heap bool
}

// A Server is a running mergeq with a database of its own.
type Server struct {
	*harness.Server
	Database Database
	// StartUp is the time from starting the process until it was ready.
	StartUp time.Duration

	env      []string // The variables that name its back ends, for Join.
	profiler harness.API
}

// Mergeq starts a server, warms it up, and declares a table for each workload.
func (r *Rig) Mergeq(ctx context.Context, options Options, tables ...workload.Workload) (*Server, error) {
	db, env, err := r.makeStores(ctx, options, tables)
	if err != nil {
		return nil, err
	}
	if options.Token != "" {
		env = append(env, "MERGEQ_TOKENS="+options.Token+" admin")
	}
	if options.Adopt {
		if err := r.adopt(ctx, env); err != nil {
			return nil, err
		}
	}
	server, err := r.serve(ctx, env, options.Heap)
	if err != nil {
		return nil, err
	}
	server.Token = options.Token
	server.Database = db
	if err := server.warmUp(ctx); err != nil {
		return nil, err
	}
	if err := server.declare(ctx, tables...); err != nil {
		return nil, err
	}
	return server, nil
}

// Join starts another server on the stores of the first, and warms it up.
func (r *Rig) Join(ctx context.Context, first *Server) error {
	server, err := r.serve(ctx, first.env, false)
	if err != nil {
		return err
	}
	server.Token = first.Token
	server.Database = first.Database
	return server.warmUp(ctx)
}

// makeStores returns a new database, and the variables that name it and the stack's other stores.
func (r *Rig) makeStores(ctx context.Context, options Options, tables []workload.Workload) (Database, []string, error) {
	if options.Stack == Embedded {
		db, err := r.SQLite(filepath.Join(r.Dir, Name()+".db"))
		if err != nil {
			return Database{}, nil, err
		}
		return db, []string{"MERGEQ_DATABASE=" + db.URL}, nil
	}

	namespace := options.Namespace
	if namespace == "" {
		namespace = r.Namespace()
	}
	r.Defer(func(ctx context.Context) error { return harness.DeleteRedisKeys(ctx, r.Redis, namespace) })
	db, err := r.NewDatabase(ctx, tables...)
	if err != nil {
		return Database{}, nil, err
	}
	return db, []string{
		"MERGEQ_DATABASE=" + db.URL,
		"MERGEQ_KAFKA=" + r.Kafka,
		"MERGEQ_REDIS=" + r.Redis,
		"MERGEQ_NAMESPACE=" + namespace,
	}, nil
}

// adopt gives topics that an earlier server filled to the new database.
func (r *Rig) adopt(ctx context.Context, env []string) error {
	cmd := exec.CommandContext(ctx, r.Binary, "adopt")
	cmd.Env = harness.Environ(env...)
	_, err := harness.Run(cmd)
	return err
}

// serve starts mergeq, and times how long it takes to be ready.
func (r *Rig) serve(ctx context.Context, env []string, heap bool) (*Server, error) {
	dir := filepath.Join(r.Dir, Name())
	flags := []string{"--data-dir", filepath.Join(dir, "data")}
	profiler, err := harness.FreeAddr()
	if err != nil {
		return nil, err
	}
	if r.Profiles != "" || heap {
		flags = append(flags, "--pprof", profiler)
	}
	server, err := harness.NewServer(harness.ServerOptions{Program: r.Binary, Dir: dir, Flags: flags, Env: harness.Environ(env...)})
	if err != nil {
		return nil, err
	}

	start := time.Now()
	if err := server.Start(ctx); err != nil {
		server.Kill()
		return nil, err
	}
	r.own(server.Process)
	if err := server.AwaitHTTP(ctx, server.URL+"/readyz"); err != nil {
		return nil, err
	}
	startUp := time.Since(start)

	s := &Server{Server: server, StartUp: startUp, env: env, profiler: harness.API{URL: "http://" + profiler}}
	if r.Profiles != "" {
		r.profile(ctx, s.profiler)
	}
	return s, nil
}

// LiveHeap returns the bytes that the server's Go heap keeps after a collection. It needs Options.Heap.
func (s *Server) LiveHeap(ctx context.Context) (bytes float64, err error) {
	var reply harness.Reply
	for range 2 { // Pooled buffers outlive one collection.
		reply, err = s.profiler.Call(ctx, http.MethodGet, "/debug/pprof/heap?gc=1&debug=1", nil)
		if err != nil {
			return 0, err
		}
	}
	_, rest, _ := strings.Cut(reply.Body, "# HeapAlloc = ")
	_, err = fmt.Sscan(rest, &bytes)
	return bytes, err
}

func (s *Server) declare(ctx context.Context, tables ...workload.Workload) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for _, w := range tables {
		group.Go(func() error {
			_, err := s.Call(ctx, http.MethodPut, "/v1/tables/"+w.Table, w.Definition())
			return err
		})
	}
	return group.Wait()
}

// DeclareOn declares a table that a stream feeds.
func (s *Server) DeclareOn(ctx context.Context, stream, table string, definition map[string]any) error {
	definition = maps.Clone(definition)
	definition["stream"] = stream
	delete(definition, "partitions") // They are the stream's.
	_, err := s.Call(ctx, http.MethodPut, "/v1/tables/"+table, definition)
	return err
}

// warmUp opens the server's connections, by way of a table that it then withdraws.
func (s *Server) warmUp(ctx context.Context) error {
	w := workload.Distinct(workload.Plain(), 100)
	w.Table = Name()
	if err := s.declare(ctx, w); err != nil {
		return err
	}
	if err := s.Fill(ctx, w, w.Writes); err != nil {
		return err
	}
	if _, err := s.Drain(ctx, w); err != nil {
		return err
	}
	_, err := s.Call(ctx, http.MethodDelete, "/v1/tables/"+w.Table, nil)
	return err
}

// profile saves a server's CPU profile until the rig is taken apart. The length of a profile is fixed
// beforehand, so it takes one a second, and go tool pprof adds up the files.
func (r *Rig) profile(ctx context.Context, profiler harness.API) {
	var stopped atomic.Bool
	var group errgroup.Group
	group.Go(func() error {
		for !stopped.Load() {
			if err := saveProfile(ctx, profiler, r.Profiles); err != nil {
				return err
			}
		}
		return nil
	})
	r.Defer(func(context.Context) error {
		stopped.Store(true)
		return group.Wait()
	})
}

func saveProfile(ctx context.Context, profiler harness.API, dir string) error {
	reply, err := profiler.Call(ctx, http.MethodGet, "/debug/pprof/profile?seconds=1", nil)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, Name()+".prof"), []byte(reply.Body), 0o600)
}
