package stack

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5"

	"mergeq/test/harness"
)

// Postgres is a private PostgreSQL server.
type Postgres struct {
	addr, password string
	programs       string
	logPath        string
	// dir is apart from the stack's, which owner may not enter.
	dir   string
	owner *syscall.Credential
	life  *process
}

// start may leave something for close to remove even if it fails.
func (p *Postgres) start(ctx context.Context) (err error) {
	if p.programs, err = postgresPrograms(); err != nil {
		return err
	}
	if p.addr, err = harness.FreeAddr(); err != nil {
		return err
	}
	if err := p.makeFolder(); err != nil {
		return err
	}
	if err := run(p.command(ctx, "initdb", "--pgdata", "data", "--username", "mergeq", "--no-sync",
		"--auth", "scram-sha-256", "--pwfile", "password", "--encoding", "UTF8", "--locale", "C")); err != nil {
		return err
	}
	return p.Start(ctx)
}

func (p *Postgres) makeFolder() (err error) {
	if p.dir, err = os.MkdirTemp("", "mergeq-postgres-"); err != nil {
		return err
	}
	p.password = rand.Text()
	file := filepath.Join(p.dir, "password")
	if err := os.WriteFile(file, []byte(p.password), 0o600); err != nil || os.Geteuid() != 0 {
		return err
	}
	account, err := user.Lookup("postgres") // PostgreSQL refuses to run as root.
	if err != nil {
		return err
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	p.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return errors.Join(uidErr, gidErr, os.Chown(p.dir, uid, gid), os.Chown(file, uid, gid))
}

// postgresPrograms also looks where Debian keeps them, off the PATH.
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
	return filepath.Dir(initdb), err
}

func (p *Postgres) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, filepath.Join(p.programs, program), args...)
	command.Dir, command.Env = p.dir, []string{"PGPASSWORD=" + p.password}
	command.SysProcAttr = child(p.owner, syscall.SIGQUIT)
	return command
}

// url turns TLS off so that a proxy can read the protocol.
func (p *Postgres) url(addr string) string {
	return "postgres://mergeq:" + p.password + "@" + addr + "/postgres?sslmode=disable"
}

// Start starts the server unless it is running, and waits until it has recovered.
func (p *Postgres) Start(ctx context.Context) (err error) {
	if p.life.alive() {
		return nil
	}
	host, port, _ := net.SplitHostPort(p.addr) // It came from FreeAddr.
	command := p.command(context.WithoutCancel(ctx), "postgres", "-D", "data", "-h", host, "-p", port,
		"-c", "unix_socket_directories=", "-c", "max_wal_size=128MB") // A short WAL is a short recovery.
	p.life, err = launch(ctx, command, p.logPath, func(ctx context.Context) error {
		return p.findRow(ctx, "SELECT")
	})
	return err
}

// Crash ends every backend at once and without a checkpoint, so the next start replays the WAL.
func (p *Postgres) Crash() { p.life.end(syscall.SIGQUIT) }

// Backup takes a physical backup of the running server.
func (p *Postgres) Backup(ctx context.Context) error {
	host, port, _ := net.SplitHostPort(p.addr) // It came from FreeAddr.
	return run(p.command(ctx, "pg_basebackup", "--host", host, "--port", port, "--username", "mergeq",
		"--pgdata", "backup", "--checkpoint", "fast", "--no-sync", "--no-manifest"))
}

// Restore replaces the database by the backup, which it uses up.
func (p *Postgres) Restore(ctx context.Context) error {
	p.Crash()
	data := filepath.Join(p.dir, "data")
	if err := errors.Join(os.RemoveAll(data), os.Rename(filepath.Join(p.dir, "backup"), data)); err != nil {
		return err
	}
	return p.Start(ctx)
}

// AwaitStalledCopy waits until a backend is inside COPY, waiting for its client.
func (p *Postgres) AwaitStalledCopy(ctx context.Context) error {
	return p.awaitBackend(ctx, "state = 'active' AND wait_event = 'ClientRead' AND query LIKE 'COPY %'")
}

// AwaitLockWaiter waits until one transaction is blocked by another.
func (p *Postgres) AwaitLockWaiter(ctx context.Context) error {
	return p.awaitBackend(ctx, "wait_event_type = 'Lock'")
}

func (p *Postgres) awaitBackend(ctx context.Context, condition string) error {
	return Await(ctx, "a backend where "+condition, func(ctx context.Context) error {
		return p.findRow(ctx, "SELECT FROM pg_stat_activity WHERE "+condition)
	})
}

func (p *Postgres) findRow(ctx context.Context, sql string) error {
	conn, err := pgx.Connect(ctx, p.url(p.addr))
	if err != nil {
		return err
	}
	return errors.Join(conn.QueryRow(ctx, sql).Scan(), conn.Close(ctx))
}

func (p *Postgres) close() error {
	p.Crash()
	return os.RemoveAll(p.dir)
}
