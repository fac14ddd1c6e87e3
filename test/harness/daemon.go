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
	"regexp"
	"sync"
)

// A Daemon is a server that can be killed and started again, with the same address and data.
// It is not safe for concurrent use.
type Daemon struct {
	// Process is the latest run, or nil before the first. All runs append to one log file.
	*Process
	// Addr is the host:port that the server is told to listen on.
	Addr string

	logPath string
	// command returns the command of a new run, and awaitReady waits until that run serves clients.
	command    func() *exec.Cmd
	awaitReady func(context.Context, *Process) error
	// ready is set once awaitReady has succeeded for the latest run.
	ready bool
}

// Start starts the server unless it is running, and waits until it is ready.
func (d *Daemon) Start(ctx context.Context) error { return startAll(ctx, d) }

// startAll launches every server before it waits for any, since they may need each other.
func startAll(ctx context.Context, daemons ...*Daemon) error {
	for _, d := range daemons {
		if d.Alive() {
			continue
		}
		process, err := StartProcess(d.command(), d.logPath)
		if err != nil {
			return err
		}
		d.Process = process
		d.ready = false
	}
	for _, d := range daemons {
		if d.ready {
			continue
		}
		if err := d.awaitReady(ctx, d.Process); err != nil {
			return err
		}
		d.ready = true
	}
	return nil
}

func killAll(daemons []*Daemon) {
	for _, d := range daemons {
		d.Kill()
	}
}

func addrs(daemons []*Daemon) []string {
	all := make([]string, len(daemons))
	for i, d := range daemons {
		all[i] = d.Addr
	}
	return all
}

// readyWhenLogged returns an awaitReady for a server that says when it is ready.
func readyWhenLogged(pattern string) func(context.Context, *Process) error {
	line := regexp.MustCompile(pattern)
	return func(ctx context.Context, p *Process) error {
		_, err := p.awaitLog(ctx, awaitInterval, line)
		return err
	}
}

// writeConfig writes a server's configuration file, and makes its folder.
func writeConfig(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o600)
}

// handedOut holds the addresses that FreeAddr has tried, whose servers may not be listening yet.
var handedOut sync.Map

// FreeAddr returns an unused loopback address. Its port is below the ephemeral range,
// where an outgoing connection could take it while its server is down.
func FreeAddr() (string, error) {
	for range 100 {
		addr := fmt.Sprintf("127.0.0.1:%d", 10_000+rand.IntN(10_000))
		if _, taken := handedOut.LoadOrStore(addr, true); taken {
			continue
		}
		listener, err := net.Listen("tcp", addr)
		if err == nil {
			return addr, listener.Close()
		}
	}
	return "", errors.New("found no free port on loopback")
}

// port returns the port of an address from FreeAddr.
func port(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}
