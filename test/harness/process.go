package harness

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// ErrExited means that a process ended while it was waited for.
var ErrExited = errors.New("the process has exited")

// startInterval is the pause between two checks of a start that the benchmarks time.
const startInterval = 2 * time.Millisecond

// A Process is one run of a program. AwaitLog belongs to one goroutine, and the rest is safe for concurrent use.
type Process struct {
	cmd *exec.Cmd
	// exitErr is valid once exited is closed.
	exited  chan struct{}
	exitErr error

	logPath string
	// logStart is where this run's output starts in the file, which earlier runs may share.
	logStart int64
	// logSearched is how many bytes of this run's output AwaitLog has searched.
	logSearched int
}

// Environ returns this program's environment with some variables added. It leaves out the inherited MERGEQ_
// variables, which would point a child at the shared services.
func Environ(added ...string) []string {
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "MERGEQ_")
	})
	return append(inherited, added...)
}

// Run runs a command to its end, and returns what it printed. An error includes that output.
func Run(cmd *exec.Cmd) (string, error) {
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("run %s: %w\n%s", filepath.Base(cmd.Path), err, output)
	}
	return string(output), nil
}

// StartProcess starts a command, and appends what it prints to a log file. A cmd.Stdout that is set is kept.
func StartProcess(cmd *exec.Cmd, logPath string) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close() //nolint:errcheck // Only the child writes, through its own descriptor.
	earlier, err := log.Stat()
	if err != nil {
		return nil, err
	}

	cmd.Stderr = log
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = signalOnParentDeath(syscall.SIGKILL)
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}

	p := &Process{cmd: cmd, exited: make(chan struct{}), logPath: logPath, logStart: earlier.Size()}
	go func() {
		p.exitErr = cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

// Name returns the program's name.
func (p *Process) Name() string { return filepath.Base(p.cmd.Path) }

// Alive reports whether the process has not ended yet. A nil Process is one that was never started.
func (p *Process) Alive() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal sends a signal, such as SIGSTOP.
func (p *Process) Signal(signal os.Signal) error {
	if !p.Alive() {
		return os.ErrProcessDone
	}
	return p.cmd.Process.Signal(signal)
}

// Wait waits until the process has ended, and returns an error unless its status was 0.
func (p *Process) Wait() error {
	<-p.exited
	return p.exitErr
}

// Kill ends the process as a crash would, if it is alive, and waits until it is gone.
func (p *Process) Kill() { p.end(syscall.SIGKILL) }

func (p *Process) end(signal os.Signal) {
	if p.Alive() {
		_ = p.Signal(signal) // It fails only if the process has just exited.
		<-p.exited
	}
}

// Stop asks the process to end, kills it if that takes longer than grace, and returns what Wait does.
func (p *Process) Stop(grace time.Duration) error {
	overdue := time.AfterFunc(grace, p.Kill)
	defer overdue.Stop()
	p.end(syscall.SIGTERM)
	return p.Wait()
}

// Log returns what this run has printed.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.logPath)
	if err != nil {
		return fmt.Sprint("the log cannot be read: ", err)
	}
	return string(text[p.logStart:])
}

// LogTail returns the end of Log, for an error message.
func (p *Process) LogTail() string {
	log := p.Log()
	return log[max(0, len(log)-4096):]
}

// AwaitReady is Await for a check of this process. It fails with ErrExited if the process ends first.
func (p *Process) AwaitReady(ctx context.Context, check func(context.Context) error) error {
	return p.await(ctx, awaitInterval, check)
}

// AwaitHTTP waits until a GET of the URL succeeds.
func (p *Process) AwaitHTTP(ctx context.Context, url string) error {
	return p.await(ctx, startInterval, func(ctx context.Context) error {
		_, err := API{URL: url}.Call(ctx, http.MethodGet, "", nil)
		return err
	})
}

// AwaitLog waits for a line of the log that matches, and returns its submatches. The next call searches the
// lines after that one.
func (p *Process) AwaitLog(ctx context.Context, pattern *regexp.Regexp) ([]string, error) {
	return p.awaitLog(ctx, startInterval, pattern)
}

func (p *Process) awaitLog(ctx context.Context, interval time.Duration, pattern *regexp.Regexp) ([]string, error) {
	var match []string
	err := p.await(ctx, interval, func(context.Context) error {
		match = p.searchLog(pattern)
		if match == nil {
			return fmt.Errorf("no line matches %s", pattern)
		}
		return nil
	})
	return match, err
}

func (p *Process) searchLog(pattern *regexp.Regexp) []string {
	log := p.Log()
	for line := range strings.Lines(log[min(p.logSearched, len(log)):]) {
		if !strings.HasSuffix(line, "\n") {
			break // The process is still writing it.
		}
		p.logSearched += len(line)
		if match := pattern.FindStringSubmatch(line); match != nil {
			return match
		}
	}
	return nil
}

func (p *Process) await(ctx context.Context, interval time.Duration, check func(context.Context) error) error {
	err := await(ctx, p.Name(), interval, func(ctx context.Context) error {
		// This is noted before the check, so that the check sees the last lines of a process that has ended.
		alive := p.Alive()
		err := check(ctx)
		if err != nil && !alive {
			return fmt.Errorf("%w: %s", ErrExited, p.cmd.ProcessState)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%w\n%s ends with:\n%s", err, p.logPath, p.LogTail())
	}
	return nil
}

// Usage is what a process holds.
type Usage struct {
	// Resident is the bytes in memory now, and PeakResident the most so far.
	Resident, PeakResident uint64
	// Files counts the open descriptors.
	Files int
}

// Usage measures a process that is alive, on Linux. The peak that wait(2) reports afterwards would not do,
// because it includes the parent's.
func (p *Process) Usage() (Usage, error) {
	proc, err := procfs.NewProc(p.cmd.Process.Pid)
	if err != nil {
		return Usage{}, err
	}
	status, err := proc.NewStatus()
	if err != nil {
		return Usage{}, err
	}
	files, err := proc.FileDescriptorsLen()
	if err != nil {
		return Usage{}, err
	}
	return Usage{Resident: status.VmRSS, PeakResident: status.VmHWM, Files: files}, nil
}

// Frozen reports whether SIGSTOP has stopped the process, on Linux.
func (p *Process) Frozen() bool {
	proc, err := procfs.NewProc(p.cmd.Process.Pid)
	if err != nil {
		return false
	}
	stat, err := proc.Stat()
	return err == nil && stat.State == "T"
}
