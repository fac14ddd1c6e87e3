package stack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"
)

// Patience bounds every wait. It is generous because several JVMs may share few cores.
const Patience = 3 * time.Minute

// Await repeats a check until it returns nil. Past Patience, it returns the last error.
func Await(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if !errors.Is(err, errExited) {
			if over := Sleep(ctx, 50*time.Millisecond); over == nil {
				continue
			}
		}
		return fmt.Errorf("wait for %s: %w", what, errors.Join(err, ctx.Err()))
	}
}

// Until is Await for a condition.
func Until(ctx context.Context, what string, holds func() bool) error {
	return Await(ctx, what, func(context.Context) error {
		if holds() {
			return nil
		}
		return errors.New("it has not happened")
	})
}

// Sleep returns an error if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

var errExited = errors.New("the process has exited")

// A process is one life of a program.
type process struct {
	*os.Process
	exited chan struct{}
}

// launch starts a command and waits until it is ready. Successive lives share a log.
func launch(ctx context.Context, command *exec.Cmd, logPath string, ready func(context.Context) error) (*process, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	command.Stdout, command.Stderr = log, log
	if err := errors.Join(command.Start(), log.Close()); err != nil {
		return nil, err
	}
	p := &process{Process: command.Process, exited: make(chan struct{})}
	go func() {
		_ = command.Wait() // Being killed is the usual end.
		close(p.exited)
	}()
	return p, Await(ctx, "the start that is logged in "+logPath, func(ctx context.Context) error {
		if !p.alive() {
			return errExited
		}
		return ready(ctx)
	})
}

func (p *process) alive() bool {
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

// end sends a fatal signal, and waits until the process is gone.
func (p *process) end(signal os.Signal) {
	if p.alive() {
		_ = p.Signal(signal) // It fails only if the process has exited.
		<-p.exited
	}
}

func run(command *exec.Cmd) error {
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("run %s: %w\n%s", command.Path, err, output)
	}
	return nil
}
