package harness

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// A Postgres is a private PostgreSQL server. Call Crash to end it and not Kill, which would leave its backends running.
type Postgres struct {
	*Daemon

	password string
	// programs is the folder of initdb and the other programs.
	programs string
	// dir holds the data and the backup. It is a temporary folder of its own, since owner may not enter the caller's.
	dir string
	// owner is the account that runs the server, or nil for this program's.
	owner *syscall.Credential
}

// StartPostgres makes a new cluster and starts it. The caller closes it.
func StartPostgres(ctx context.Context, logPath string) (*Postgres, error) {
	programs, err := postgresPrograms()
	if err != nil {
		return nil, err
	}
	owner, err := postgresOwner()
	if err != nil {
		return nil, err
	}
	p := &Postgres{password: rand.Text(), programs: programs, owner: owner}
	if err := p.prepare(logPath); err != nil {
		return nil, err
	}
	if err := p.initialize(ctx); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	if err := p.Start(ctx); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// Clone returns a server on a physical copy of the data, which has the original's name and system identifier.
// It is not started, and the caller closes it.
func (p *Postgres) Clone(ctx context.Context, logPath string) (*Postgres, error) {
	if err := p.Backup(ctx); err != nil {
		return nil, err
	}
	clone := &Postgres{password: p.password, programs: p.programs, owner: p.owner}
	if err := clone.prepare(logPath); err != nil {
		return nil, err
	}
	if err := os.Rename(filepath.Join(p.dir, "backup"), filepath.Join(clone.dir, "data")); err != nil {
		return nil, errors.Join(err, clone.Close())
	}
	return clone, nil
}

// URL returns the database's URL at an address: the server's own, or that of a proxy. TLS is off, so that a
// proxy can read the protocol.
func (p *Postgres) URL(addr string) string {
	return "postgres://mergeq:" + p.password + "@" + addr + "/postgres?sslmode=disable"
}

// Crash ends every backend at once and without a checkpoint, so the next start replays the WAL.
func (p *Postgres) Crash() { p.end(syscall.SIGQUIT) }

// Backup takes a physical backup of the running server.
func (p *Postgres) Backup(ctx context.Context) error {
	_, err := Run(p.program(ctx, "pg_basebackup", "--host", "127.0.0.1", "--port", port(p.Addr), "--username", "mergeq",
		"--pgdata", "backup", "--checkpoint", "fast", "--no-sync", "--no-manifest"))
	return err
}

// Restore replaces the data by the backup, which it uses up, and starts the server again.
func (p *Postgres) Restore(ctx context.Context) error {
	p.Crash()
	data := filepath.Join(p.dir, "data")
	if err := os.RemoveAll(data); err != nil {
		return err
	}
	if err := os.Rename(filepath.Join(p.dir, "backup"), data); err != nil {
		return err
	}
	return p.Start(ctx)
}

// Close ends the server and removes its data.
func (p *Postgres) Close() error {
	p.Crash()
	return os.RemoveAll(p.dir)
}

// prepare gives the server an address and an empty folder.
func (p *Postgres) prepare(logPath string) error {
	addr, err := FreeAddr()
	if err != nil {
		return err
	}
	p.Daemon = &Daemon{Addr: addr, logPath: logPath, command: p.serverCommand, awaitReady: p.awaitConnection}
	p.dir, err = os.MkdirTemp("", "mergeq-postgres-")
	if err != nil {
		return err
	}
	return p.giveToOwner(p.dir)
}

func (p *Postgres) initialize(ctx context.Context) error {
	passwordFile := filepath.Join(p.dir, "password")
	if err := os.WriteFile(passwordFile, []byte(p.password), 0o600); err != nil {
		return err
	}
	if err := p.giveToOwner(passwordFile); err != nil {
		return err
	}
	_, err := Run(p.program(ctx, "initdb", "--pgdata", "data", "--username", "mergeq", "--no-sync",
		"--auth", "scram-sha-256", "--pwfile", "password", "--encoding", "UTF8", "--locale", "C"))
	return err
}

func (p *Postgres) giveToOwner(path string) error {
	if p.owner == nil {
		return nil
	}
	return os.Chown(path, int(p.owner.Uid), int(p.owner.Gid))
}

func (p *Postgres) serverCommand() *exec.Cmd {
	return p.program(context.Background(), "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port(p.Addr),
		"-c", "unix_socket_directories=", "-c", "max_wal_size=128MB") // A short WAL is a short recovery.
}

func (p *Postgres) awaitConnection(ctx context.Context, process *Process) error {
	return process.AwaitReady(ctx, func(ctx context.Context) error {
		return ExecPostgres(ctx, p.URL(p.Addr), "SELECT")
	})
}

// program returns the command for one of PostgreSQL's programs, run by the owner in the server's folder.
func (p *Postgres) program(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(p.programs, name), args...)
	cmd.Dir = p.dir
	cmd.Env = []string{"PGPASSWORD=" + p.password}
	cmd.SysProcAttr = signalOnParentDeath(syscall.SIGQUIT)
	cmd.SysProcAttr.Credential = p.owner
	return cmd
}

// postgresOwner returns the postgres account if this program runs as root, which PostgreSQL refuses to do.
func postgresOwner() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	account, err := user.Lookup("postgres")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return nil, err
	}
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, nil
}

// postgresPrograms returns the folder of initdb. It also looks where Debian keeps that, off the PATH.
func postgresPrograms() (string, error) {
	initdb, err := exec.LookPath("initdb")
	if err != nil {
		found, _ := filepath.Glob("/usr/lib/postgresql/[1-9][0-9]/bin/initdb") // The pattern is valid.
		if len(found) == 0 {
			return "", errors.New("cannot find PostgreSQL's initdb: run scripts/require initdb")
		}
		initdb = found[len(found)-1]
	}
	initdb, err = filepath.EvalSymlinks(initdb)
	if err != nil {
		return "", err
	}
	return filepath.Dir(initdb), nil
}
