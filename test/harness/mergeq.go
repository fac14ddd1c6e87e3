package harness

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
)

// A Build is a way to compile mergeq: its flags for go build.
type Build []string

// sqliteTags are the build tags that the Makefile gives every build.
const sqliteTags = "sqlite_fts5,sqlite_math_functions"

var (
	// ReleaseBuild is compiled as make build does it, for timing.
	ReleaseBuild = Build{"-tags", sqliteTags, "-trimpath"}
	// TestBuild leaves out profile-guided optimization, which would compile every package again.
	TestBuild = Build{"-tags", sqliteTags, "-pgo=off"}
	// CrashPointBuild is TestBuild with the crash points of package crashpoint.
	CrashPointBuild = Build{"-tags", sqliteTags + ",crashpoints", "-pgo=off"}
)

// Compile builds mergeq into dir, and returns the program's path. The working folder must be in the repository.
func (b Build) Compile(ctx context.Context, dir string) (string, error) {
	program := filepath.Join(dir, "mergeq")
	args := slices.Concat([]string{"build"}, b, []string{"-o", program, "mergeq/cmd/mergeq"})
	if _, err := Run(exec.CommandContext(ctx, "go", args...)); err != nil {
		return "", err
	}
	return program, nil
}

// ServerOptions say how to run mergeq serve.
type ServerOptions struct {
	// Program is the absolute path of mergeq.
	Program string
	// Dir is the working folder, which gets the log, and by default the data folder. It is made if it is missing.
	Dir string
	// Addr is where to listen. By default the server takes any port, and another after a restart.
	Addr string
	// Flags follow "serve".
	Flags []string
	// Env is the whole environment. With nil, the server has no variables.
	Env []string
}

// A Server is mergeq serve. Once it has started, it may be called concurrently through its API.
type Server struct {
	*Daemon
	API
}

var listening = regexp.MustCompile(`listening url=(\S+)`)

// NewServer returns a server that is not running. Start returns when it listens, and sets the API's URL.
func NewServer(options ServerOptions) (*Server, error) {
	if err := os.MkdirAll(options.Dir, 0o700); err != nil {
		return nil, err
	}
	addr := cmp.Or(options.Addr, "127.0.0.1:0")
	s := &Server{}
	s.Daemon = &Daemon{
		Addr:    addr,
		logPath: filepath.Join(options.Dir, "server.log"),
		command: func() *exec.Cmd {
			cmd := exec.Command(options.Program, append([]string{"serve"}, options.Flags...)...)
			cmd.Dir = options.Dir
			cmd.Env = append([]string{"MERGEQ_LISTEN=" + addr}, options.Env...)
			return cmd
		},
		awaitReady: s.awaitListening,
	}
	return s, nil
}

func (s *Server) awaitListening(ctx context.Context, p *Process) error {
	match, err := p.AwaitLog(ctx, listening)
	if err != nil {
		return err
	}
	// A restart on a fixed address must not write the field, which other goroutines may be reading.
	if s.URL != match[1] {
		s.URL = match[1]
	}
	return nil
}
