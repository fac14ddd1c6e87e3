package harness

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
)

// A Flavor is one of the two servers that a mysql:// URL can name.
type Flavor string

// The flavors, as scripts/services names them.
const (
	FlavorMySQL   Flavor = "mysql"
	FlavorMariaDB Flavor = "mariadb"
)

// Variable returns the name of the environment variable that holds the shared server's URL.
func (f Flavor) Variable() string { return "MERGEQ_" + strings.ToUpper(string(f)) }

// ProcessList returns the name of the table that lists the server's sessions. MySQL has one in information_schema too,
// but that cannot be read while any session's statement contains an emoji.
func (f Flavor) ProcessList() string {
	if f == FlavorMariaDB {
		return "information_schema.processlist"
	}
	return "performance_schema.processlist"
}

// MySQLOptions are the settings of a private MySQL or MariaDB.
type MySQLOptions struct {
	// Flags are added to the server's command line, such as "--sql-mode=". They override the harness's own.
	Flags []string
	// TimeZone is the zone of the server's system, such as "America/New_York". The default is UTC.
	// The time zone tables are empty, so SQL cannot name a zone.
	TimeZone string
}

// A MySQL is a private MySQL or MariaDB server. It has an empty database and a user with every right, both named
// mergeq. As with any Daemon, Stop shuts it down, Kill crashes it, SIGSTOP freezes it, and Start brings it back.
type MySQL struct {
	*Daemon
	Flavor Flavor
	// Options may be changed, and then hold from the next start.
	Options MySQLOptions

	password string
	// program is the path of the server, and account the name of the user that runs it.
	program, account string
	// dir holds the data and the backup. It is a temporary folder of its own, since a socket's path must be short.
	dir string
}

// StartMySQL makes a new server and starts it. The caller closes it.
func StartMySQL(ctx context.Context, flavor Flavor, logPath string, options MySQLOptions) (*MySQL, error) {
	program, err := flavor.program(ctx)
	if err != nil {
		return nil, err
	}
	account, err := user.Current()
	if err != nil {
		return nil, err
	}
	m := &MySQL{Flavor: flavor, Options: options, password: rand.Text(), program: program, account: account.Username}
	if err := m.prepare(logPath); err != nil {
		return nil, err
	}
	if err := m.initialize(ctx); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	if err := m.Start(ctx); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// Clone returns a server on a physical copy of the data. It is not started, and the caller closes it.
func (m *MySQL) Clone(ctx context.Context, logPath string) (*MySQL, error) {
	clone := &MySQL{Flavor: m.Flavor, Options: m.Options, password: m.password, program: m.program, account: m.account}
	if err := clone.prepare(logPath); err != nil {
		return nil, err
	}
	if err := m.snapshot(ctx, clone.DataDir()); err != nil {
		return nil, errors.Join(err, clone.Close())
	}
	return clone, nil
}

// URL returns the database's URL at an address: the server's own, or that of a proxy.
func (m *MySQL) URL(addr string) string {
	return "mysql://mergeq:" + m.password + "@" + addr + "/mergeq"
}

// Socket returns the path of the server's Unix socket.
func (m *MySQL) Socket() string { return filepath.Join(m.dir, "socket") }

// DataDir returns the folder of the data. MySQL keeps there the certificates that it made, such as ca.pem.
func (m *MySQL) DataDir() string { return filepath.Join(m.dir, "data") }

// Crash ends the server without a checkpoint, so the next start replays the redo log.
func (m *MySQL) Crash() { m.Kill() }

// Backup takes a physical backup of the running server.
func (m *MySQL) Backup(ctx context.Context) error {
	return m.snapshot(ctx, filepath.Join(m.dir, "backup"))
}

// Restore replaces the data by the backup, which it uses up, and starts the server again.
func (m *MySQL) Restore(ctx context.Context) error {
	m.Crash()
	if err := os.RemoveAll(m.DataDir()); err != nil {
		return err
	}
	if err := os.Rename(filepath.Join(m.dir, "backup"), m.DataDir()); err != nil {
		return err
	}
	return m.Start(ctx)
}

// Close ends the server and removes its data.
func (m *MySQL) Close() error {
	m.Crash()
	return os.RemoveAll(m.dir)
}

// snapshot copies the data while the server is frozen. The copy is what a crash would have left.
func (m *MySQL) snapshot(ctx context.Context, to string) error {
	if err := m.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	err := Until(ctx, m.Name()+" to freeze", m.Frozen)
	if err == nil {
		err = os.CopyFS(to, os.DirFS(m.DataDir()))
	}
	return errors.Join(err, m.Signal(syscall.SIGCONT))
}

// prepare gives the server an address, and a folder with the statements that it runs before it accepts a connection.
func (m *MySQL) prepare(logPath string) error {
	addr, err := FreeAddr()
	if err != nil {
		return err
	}
	m.Daemon = &Daemon{Addr: addr, logPath: logPath, command: m.serverCommand, awaitReady: readyWhenLogged(`ready for connections`)}
	m.dir, err = os.MkdirTemp("", "mergeq-mysql-")
	if err != nil {
		return err
	}
	return writeConfig(filepath.Join(m.dir, "init.sql"), `SET sql_log_bin = 0;
CREATE DATABASE IF NOT EXISTS mergeq;
CREATE USER IF NOT EXISTS mergeq IDENTIFIED BY '`+m.password+`';
GRANT ALL ON *.* TO mergeq WITH GRANT OPTION;
ALTER USER root@localhost ACCOUNT LOCK;
`)
}

// initialize copies a new data folder from the cache, since to make one takes MySQL several seconds.
func (m *MySQL) initialize(ctx context.Context) error {
	version, err := Run(exec.CommandContext(ctx, m.program, "--no-defaults", "--version"))
	if err != nil {
		return err
	}
	inputs := append([]string{version}, m.Flavor.flags()...)
	cached, err := Cached(ctx, string(m.Flavor)+"-data", inputs, func(dir string) error {
		return m.makeDataDir(ctx, filepath.Join(dir, "data"))
	})
	if err != nil {
		return err
	}
	return os.CopyFS(m.DataDir(), os.DirFS(filepath.Join(cached, "data")))
}

// makeDataDir has the server's own tool make a new data folder.
func (m *MySQL) makeDataDir(ctx context.Context, dir string) error {
	cmd := exec.CommandContext(ctx, m.program, "--no-defaults", "--initialize-insecure")
	if m.Flavor == FlavorMariaDB {
		cmd = exec.CommandContext(ctx, "mariadb-install-db", "--no-defaults", "--skip-test-db", "--skip-name-resolve")
	}
	cmd.Args = append(cmd.Args, "--datadir="+dir, "--tmpdir="+m.dir)
	cmd.Args = append(cmd.Args, m.Flavor.flags()...)
	if _, err := Run(cmd); err != nil {
		return err
	}
	// Without this file, each copy of MySQL makes a server_uuid of its own.
	return os.RemoveAll(filepath.Join(dir, "auto.cnf"))
}

func (m *MySQL) serverCommand() *exec.Cmd {
	cmd := exec.Command(m.program, "--no-defaults", "--user="+m.account, "--datadir="+m.DataDir(), "--tmpdir="+m.dir,
		"--bind-address=127.0.0.1", "--port="+port(m.Addr), "--socket="+m.Socket(), "--skip-name-resolve",
		"--init-file="+filepath.Join(m.dir, "init.sql"))
	cmd.Args = append(cmd.Args, m.Flavor.flags()...)
	cmd.Args = append(cmd.Args, m.Options.Flags...)
	cmd.Env = []string{"TZ=" + m.Options.TimeZone}
	return cmd
}

// flags keep the data small, which makes a copy and a recovery short. Without asynchronous I/O,
// a frozen server writes nothing.
func (f Flavor) flags() []string {
	if f == FlavorMariaDB {
		return []string{"--innodb-use-native-aio=0", "--innodb-log-file-size=32M", "--character-set-server=utf8mb4"}
	}
	return []string{"--innodb-use-native-aio=0", "--innodb-redo-log-capacity=32M", "--loose-mysqlx=OFF"}
}

// program returns the path of the server. It also looks where Debian keeps MariaDB, off an ordinary user's PATH.
func (f Flavor) program(ctx context.Context) (string, error) {
	if f == FlavorMariaDB {
		for _, name := range []string{"mariadbd", "/usr/sbin/mariadbd"} {
			if path, err := exec.LookPath(name); err == nil {
				return path, nil
			}
		}
		return "", errors.New("cannot find mariadbd: run scripts/require mariadbd")
	}
	script, err := findScript(ctx, "find-mysql")
	if err != nil {
		return "", err
	}
	output, err := Run(exec.CommandContext(ctx, script))
	// The path is the last line, after any messages about a download.
	output = strings.TrimSpace(output)
	return output[strings.LastIndexByte(output, '\n')+1:], err
}
