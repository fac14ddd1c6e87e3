package process

import (
	"cmp"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"mergeq/test/harness"
	"mergeq/test/testenv"

	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	if err := testenv.RunWithMergeq(m, harness.TestBuild); err != nil {
		log.Fatal(err)
	}
}

// binary, while it is set, is run in place of today's mergeq.
var binary string

func program(t *testing.T) string { return cmp.Or(binary, testenv.Mergeq(t)) }

// command runs in a folder of its own, and sees none of the test's variables.
func command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), program(t), args...)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"MERGEQ_LISTEN=127.0.0.1:0"}
	return cmd
}

// A server is a running mergeq serve, which must end cleanly.
type server struct {
	*harness.Server
	t *testing.T
	// dir is its working folder.
	dir string
}

func serve(t *testing.T, env []string, flags ...string) *server {
	t.Helper()
	dir := t.TempDir()
	started, err := harness.NewServer(harness.ServerOptions{Program: program(t), Dir: dir, Flags: flags, Env: env})
	require.NoError(t, err)
	t.Cleanup(func() { started.Kill() })
	require.NoError(t, started.Start(t.Context()))
	s := &server{Server: started, t: t, dir: dir}
	t.Cleanup(func() { s.stop() })
	return s
}

// stop shuts the server down unless it has ended, and returns its whole log.
func (s *server) stop() string {
	require.NoError(s.t, s.Stop(harness.Patience), s.Log())
	return s.Log()
}

// wait returns the whole log, once the server has ended by itself.
func (s *server) wait() string {
	require.NoError(s.t, s.Wait(), s.Log())
	return s.Log()
}

// awaitLog waits for the next line of the log that matches.
func (s *server) awaitLog(t *testing.T, pattern string) {
	t.Helper()
	_, err := s.AwaitLog(t.Context(), regexp.MustCompile(pattern))
	require.NoError(t, err)
}

// call sends a request, requires a status, and returns the body.
func (s *server) call(t *testing.T, status int, method, path, body string, headers ...string) string {
	t.Helper()
	reply, err := s.Do(t.Context(), method, path, body, headers...)
	require.NoError(t, err)
	require.Equal(t, status, reply.Status, reply.Body)
	return reply.Body
}

// write returns the path of a new file.
func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
