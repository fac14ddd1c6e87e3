package stack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"syscall"

	"mergeq/client"
	"mergeq/test/harness"
)

// A Server is a mergeq with crash points, which keeps its address and data over restarts.
// Its API may be called concurrently, and the rest belongs to one goroutine.
type Server struct {
	*harness.Server

	dir      string
	profiler harness.API
	// deathExpected is set once the running process has been killed, or told to die at a crash point.
	deathExpected bool
}

func newServer(program, dir string, flags ...string) (*Server, error) {
	addr, addrErr := harness.FreeAddr()
	profiler, profilerErr := harness.FreeAddr()
	if err := errors.Join(addrErr, profilerErr); err != nil {
		return nil, err
	}
	s := &Server{dir: dir, profiler: harness.API{URL: "http://" + profiler}}
	server, err := harness.NewServer(harness.ServerOptions{
		Program: program,
		Dir:     dir,
		Addr:    addr,
		Flags:   append([]string{"--pprof", profiler, "--data-dir", s.dataDir()}, flags...),
		Env:     []string{"MERGEQ_CRASH_POINTS=" + dir},
	})
	if err != nil {
		return nil, err
	}
	server.HTTP = httpClient
	s.Server = server
	return s, nil
}

func (s *Server) dataDir() string { return filepath.Join(s.dir, "data") }

// Start starts the server unless it is running, and waits until it listens.
// It fails if the last process died by itself, so that a restart never covers up a crash.
func (s *Server) Start(ctx context.Context) error {
	if s.Alive() {
		return nil
	}
	if err := s.unexpectedDeath(); err != nil {
		return err
	}
	s.deathExpected = false
	return s.Server.Start(ctx)
}

// Restart kills the server and starts it again.
func (s *Server) Restart(ctx context.Context) error {
	s.Kill()
	return s.Start(ctx)
}

// Kill ends the server, and waits until it is gone.
func (s *Server) Kill() {
	if s.Alive() {
		s.deathExpected = true
		s.Server.Kill()
	}
}

func (s *Server) unexpectedDeath() error {
	if s.Process == nil || s.Alive() || s.deathExpected {
		return nil
	}
	return fmt.Errorf("the server in %s died by itself", s.dir)
}

// Freeze suspends the process. Its connections stay open, and it keeps its locks.
func (s *Server) Freeze() error { return s.Signal(syscall.SIGSTOP) }

// Thaw resumes a frozen process.
func (s *Server) Thaw() error { return s.Signal(syscall.SIGCONT) }

// KillAt makes the server die when it next reaches a crash point.
func (s *Server) KillAt(point string) error {
	s.deathExpected = true
	return s.arm(point + ".kill")
}

// FreezeAt makes the server stop when it next reaches a crash point.
func (s *Server) FreezeAt(point string) error { return s.arm(point + ".freeze") }

// arm creates the file that package crashpoint looks for.
func (s *Server) arm(file string) error { return os.WriteFile(filepath.Join(s.dir, file), nil, 0o600) }

// Usage is what a server holds.
type Usage struct {
	ResidentMiB, PeakMiB, Goroutines, Files int
}

// Usage measures the running server.
func (s *Server) Usage(ctx context.Context) (Usage, error) {
	held, err := s.Process.Usage()
	if err != nil {
		return Usage{}, err
	}
	profile, err := s.profiler.Call(ctx, http.MethodGet, "/debug/pprof/goroutine?debug=1", nil)
	if err != nil {
		return Usage{}, err
	}
	usage := Usage{ResidentMiB: int(held.Resident >> 20), PeakMiB: int(held.PeakResident >> 20), Files: held.Files}
	if _, err := fmt.Sscanf(profile.Body, "goroutine profile: total %d", &usage.Goroutines); err != nil {
		return Usage{}, err
	}
	return usage, nil
}

var httpClient = &http.Client{Timeout: harness.Patience, Transport: sendOnce{&http.Transport{MaxIdleConnsPerHost: 32}}}

// sendOnce keeps net/http from sending a body again when a connection breaks. It would do that for a request
// with an idempotency key, and so hide an attempt from the audit's history.
type sendOnce struct{ http.RoundTripper }

func (t sendOnce) RoundTrip(request *http.Request) (*http.Response, error) {
	once := *request
	once.GetBody = nil
	return t.RoundTripper.RoundTrip(&once)
}

// AsProblem returns the problem document that a call failed with. It returns false if none arrived whole,
// as when the server died while it answered.
func AsProblem(err error) (*client.Problem, bool) {
	problem, ok := errors.AsType[*client.Problem](err)
	return problem, ok && problem.Code != ""
}

// QueuedNothing reports whether a problem promises that the request was not queued.
func QueuedNothing(problem *client.Problem) bool {
	return problem.Status/100 == 4 || problem.Queued == "no"
}
