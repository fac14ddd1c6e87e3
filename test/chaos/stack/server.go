package stack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/prometheus/procfs"

	"mergeq/test/harness"
)

// Build compiles mergeq with its crash points into dir, and returns the program's path.
func Build(ctx context.Context, dir string) (string, error) {
	program := filepath.Join(dir, "mergeq")
	return program, run(exec.CommandContext(ctx, "go", "build", "-pgo=off", "-tags", "crashpoints,sqlite_fts5,sqlite_math_functions", "-o", program, "mergeq/cmd/mergeq"))
}

// A Server is a mergeq process that keeps its address and data over restarts.
// Its API may be called concurrently; the rest belongs to one goroutine.
type Server struct {
	API

	program, dir, profiler string
	args                   []string
	life                   *process
	// doomed is set once the death of this life has been asked for.
	doomed bool
}

func newServer(program, dir string, args ...string) (*Server, error) {
	addr, addrErr := harness.FreeAddr()
	profiler, profilerErr := harness.FreeAddr()
	s := &Server{API: API{"http://" + addr}, program: program, dir: dir, profiler: profiler}
	s.args = append([]string{"serve", "--listen", addr, "--pprof", profiler, "--data-dir", s.dataDir()}, args...)
	return s, errors.Join(addrErr, profilerErr, os.MkdirAll(dir, 0o700))
}

func (s *Server) dataDir() string { return filepath.Join(s.dir, "data") }
func (s *Server) logPath() string { return filepath.Join(s.dir, "server.log") }

// Start starts the server unless it is running, and waits until it answers. It does not cover up a crash.
func (s *Server) Start(ctx context.Context) (err error) {
	if err := s.crash(); err != nil || s.Alive() {
		return err
	}
	s.doomed = false
	command := exec.Command(s.program, s.args...)
	// Nothing is inherited, so that no MERGEQ_ variable can point it at a shared service.
	command.Env = []string{"MERGEQ_CRASH_POINTS=" + s.dir}
	command.SysProcAttr = child(nil, syscall.SIGKILL)
	s.life, err = launch(ctx, command, s.logPath(), func(ctx context.Context) error {
		return s.Call(ctx, http.MethodGet, "/healthz", nil, nil)
	})
	return err
}

// Restart kills the server and starts it again.
func (s *Server) Restart(ctx context.Context) error {
	s.Kill()
	return s.Start(ctx)
}

// Kill ends the server, and waits until it is gone.
func (s *Server) Kill() {
	s.doomed = s.doomed || s.Alive()
	s.life.end(syscall.SIGKILL)
}

func (s *Server) crash() error {
	if s.life == nil || s.doomed || s.Alive() {
		return nil
	}
	return fmt.Errorf("the server in %s died by itself", s.dir)
}

func (s *Server) Freeze() error { return s.life.Signal(syscall.SIGSTOP) }
func (s *Server) Thaw() error   { return s.life.Signal(syscall.SIGCONT) }
func (s *Server) Alive() bool   { return s.life.alive() }

// Frozen reports whether the process is stopped.
func (s *Server) Frozen() bool {
	proc, err := procfs.NewProc(s.life.Pid)
	if err != nil {
		return false
	}
	stat, err := proc.Stat()
	return err == nil && stat.State == "T"
}

// KillAt makes the server die when it next reaches a crash point.
func (s *Server) KillAt(point string) error {
	s.doomed = true
	return s.arm(point + ".kill")
}

// FreezeAt makes the server stop when it next reaches a crash point.
func (s *Server) FreezeAt(point string) error { return s.arm(point + ".freeze") }

func (s *Server) arm(file string) error { return os.WriteFile(filepath.Join(s.dir, file), nil, 0o600) }

// Usage is what a server holds.
type Usage struct {
	ResidentMiB, PeakMiB, Goroutines, Files int
}

// Usage measures the running server.
func (s *Server) Usage(ctx context.Context) (Usage, error) {
	proc, err := procfs.NewProc(s.life.Pid)
	if err != nil {
		return Usage{}, err
	}
	status, statusErr := proc.NewStatus()
	files, filesErr := proc.FileDescriptorsLen()
	goroutines, err := s.goroutines(ctx)
	return Usage{int(status.VmRSS >> 20), int(status.VmHWM >> 20), goroutines, files}, errors.Join(statusErr, filesErr, err)
}

func (s *Server) goroutines(ctx context.Context) (count int, err error) {
	profile, err := API{"http://" + s.profiler}.send(ctx, http.MethodGet, "/debug/pprof/goroutine?debug=1", "", nil)
	if err == nil {
		_, err = fmt.Sscanf(string(profile), "goroutine profile: total %d", &count)
	}
	return count, err
}
