// Package harness starts private Kafka and Redis servers on loopback, for tests that
// must break or reconfigure them. Other tests share the servers of package testenv.
//
// The Start functions take a folder and return errors. The others serve a testing.TB.
package harness

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"
)

// patience is generous because several JVMs may be starting on few cores.
const patience = 3 * time.Minute

// A Process is a server that can be killed and started again, with the same port and data.
// It is not safe for concurrent use.
type Process struct {
	// Addr is the host:port that clients connect to.
	Addr string

	dir     string
	command []string
	env     []string
	// ready is asked until it returns true.
	ready func(ctx context.Context) bool

	running *os.Process
	exited  chan struct{}
}

// Start starts the server unless it is running, and waits until it is ready.
func (p *Process) Start(ctx context.Context) error { return startAll(ctx, p) }

// Signal sends a signal, such as SIGSTOP, to the running server.
func (p *Process) Signal(signal os.Signal) error {
	if p.running == nil {
		return os.ErrProcessDone
	}
	return p.running.Signal(signal)
}

// Kill ends the server as a crash would, if it is running, and waits until it is gone.
func (p *Process) Kill() {
	if p.running != nil {
		_ = p.running.Kill() // It fails only if the process has exited.
		<-p.exited
	}
}

func (p *Process) alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.running != nil
	}
}

func (p *Process) launch() error {
	log, err := os.Create(p.logPath())
	if err != nil {
		return err
	}
	command := exec.Command(p.command[0], p.command[1:]...)
	command.Dir, command.Stdout, command.Stderr = p.dir, log, log
	command.Env = append(os.Environ(), p.env...)
	command.SysProcAttr = dieWithParent()
	if err := command.Start(); err != nil {
		return errors.Join(err, log.Close())
	}
	exited := make(chan struct{})
	p.running, p.exited = command.Process, exited
	go func() {
		_ = command.Wait() // Being killed is the usual end.
		close(exited)
	}()
	return log.Close()
}

func (p *Process) await(ctx context.Context) error {
	err := poll(ctx, func() bool { return !p.alive() || p.ready(ctx) })
	if err == nil && !p.alive() {
		err = errors.New("it exited")
	}
	if err != nil {
		log := p.log()
		return fmt.Errorf("start the server in %s: %w\n%s", p.dir, err, log[max(0, len(log)-4096):])
	}
	return nil
}

func (p *Process) logPath() string { return filepath.Join(p.dir, "server.log") }

func (p *Process) log() string {
	text, _ := os.ReadFile(p.logPath()) // No log is an empty log.
	return string(text)
}

// startAll launches every server before it waits for any, since they may need each other.
func startAll(ctx context.Context, processes ...*Process) error {
	for _, p := range processes {
		if p.alive() {
			continue
		}
		if err := p.launch(); err != nil {
			return err
		}
	}
	for _, p := range processes {
		if err := p.await(ctx); err != nil {
			return err
		}
	}
	return nil
}

func killAll(processes []*Process) {
	for _, p := range processes {
		p.Kill()
	}
}

func poll(ctx context.Context, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for !done() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
	return nil
}

var handedOut sync.Map

// FreeAddr returns an unused loopback address. Its port is below the ephemeral range,
// where an outgoing connection could take it while its server is down.
func FreeAddr() (string, error) {
	for range 100 {
		addr := fmt.Sprintf("127.0.0.1:%d", 10_000+rand.IntN(10_000))
		if _, taken := handedOut.LoadOrStore(addr, true); taken {
			continue
		}
		if listener, err := net.Listen("tcp", addr); err == nil {
			return addr, listener.Close()
		}
	}
	return "", errors.New("found no free port on loopback")
}

func port(addr string) string {
	_, port, _ := net.SplitHostPort(addr) // It came from FreeAddr.
	return port
}

func addrs(processes []*Process) []string {
	all := make([]string, len(processes))
	for i, p := range processes {
		all[i] = p.Addr
	}
	return all
}

// writeConfig also makes the server's folder.
func writeConfig(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o600)
}
