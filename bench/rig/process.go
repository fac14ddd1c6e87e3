package rig

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A Process is a child of the harness.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	err    error // Valid once exited is closed.
}

// Start runs cmd until the rig is taken apart. It inherits no MERGEQ_
// variables, so cmd.Env alone decides its back ends.
func (r *Rig) Start(cmd *exec.Cmd) (*Process, error) {
	log, err := os.CreateTemp(r.Dir, filepath.Base(cmd.Path)+"-*.log")
	if err != nil {
		return nil, err
	}
	r.Defer(func(context.Context) error { return log.Close() })
	if cmd.Stderr = log; cmd.Stdout == nil {
		cmd.Stdout = log
	}
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "MERGEQ_") })
	cmd.Env = append(inherited, cmd.Env...)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	r.Defer(p.stop)
	return p, nil
}

func (p *Process) stop(context.Context) error {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // It may have exited already.
	defer time.AfterFunc(10*time.Second, func() { _ = p.cmd.Process.Kill() }).Stop()
	<-p.exited
	return nil
}

// Exited reports whether the process has ended, and with what error.
func (p *Process) Exited() (bool, error) {
	select {
	case <-p.exited:
		return true, p.err
	default:
		return false, nil
	}
}

// Await returns once a GET of the URL succeeds.
func (p *Process) Await(ctx context.Context, url string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, 2*time.Minute, fmt.Errorf("no answer from %s", url))
	defer cancel()
	return Poll(ctx, 2*time.Millisecond, func() (bool, error) {
		if exited, _ := p.Exited(); exited {
			return false, fmt.Errorf("%s ended at start-up: %s", p.cmd.Path, p.cmd.ProcessState)
		}
		_, err := Client{URL: url}.Call(ctx, http.MethodGet, "", nil)
		return err == nil, nil
	})
}

// PeakMemory returns the most bytes that the running process has held resident.
// The figure that wait(2) gives would not do: it includes the parent's.
func (p *Process) PeakMemory() (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	_, err = fmt.Sscan(peak, &kibibytes)
	return kibibytes << 10, err
}

// FreeAddress returns a loopback address that nothing listens on.
func FreeAddress(ctx context.Context) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// logs returns the end of what each process has printed.
func (r *Rig) logs() string {
	var tails strings.Builder
	paths, _ := filepath.Glob(filepath.Join(r.Dir, "*.log"))
	for _, path := range paths {
		if log, _ := os.ReadFile(path); len(log) > 0 {
			fmt.Fprintf(&tails, "\n--- %s\n%s", filepath.Base(path), log[max(0, len(log)-4000):])
		}
	}
	return tails.String()
}
