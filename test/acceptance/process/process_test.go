package process

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "mergeq")
	if err != nil {
		panic(err)
	}
	binary = filepath.Join(dir, "mergeq")
	if output, err := exec.CommandContext(context.Background(), "go", "build", "-tags", "sqlite_fts5,sqlite_math_functions", "-pgo=off", "-o", binary, "mergeq/cmd/mergeq").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, output))
	}
	defer os.RemoveAll(dir) //nolint:errcheck // It is only a temporary folder.
	m.Run()
}

// command runs in a folder of its own, and sees none of the test's MERGEQ_ variables.
func command(t *testing.T, env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.WithoutCancel(t.Context()), binary, args...)
	cmd.Dir, cmd.Env = t.TempDir(), append([]string{"MERGEQ_LISTEN=127.0.0.1:0"}, env...)
	return cmd
}

// A server is a running mergeq serve.
type server struct {
	url string
	cmd *exec.Cmd
	// log yields the lines after "listening".
	log *bufio.Scanner
	// wait returns the whole log, once the process has ended cleanly.
	wait func() string
}

var listening = regexp.MustCompile(`listening url=(\S+)`)

func serve(t *testing.T, env []string, args ...string) *server {
	t.Helper()
	s := &server{cmd: command(t, env, append([]string{"serve"}, args...)...)}
	stderr, err := s.cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, s.cmd.Start())
	var whole strings.Builder
	s.log = bufio.NewScanner(io.TeeReader(stderr, &whole))
	s.wait = sync.OnceValue(func() string {
		_, _ = io.Copy(&whole, stderr)
		require.NoError(t, s.cmd.Wait(), whole.String())
		return whole.String()
	})
	t.Cleanup(func() { s.stop() })
	s.url = s.await(t, listening)[1]
	return s
}

func (s *server) stop() string {
	_ = s.cmd.Process.Signal(syscall.SIGTERM) // It may have ended.
	return s.wait()
}

func (s *server) await(t *testing.T, line *regexp.Regexp) []string {
	t.Helper()
	for s.log.Scan() {
		if match := line.FindStringSubmatch(s.log.Text()); match != nil {
			return match
		}
	}
	require.FailNow(t, "the server ended", s.stop())
	return nil
}

func call(t *testing.T, client *http.Client, status int, method, url, body string, headers ...string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := client.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, status, response.StatusCode, string(text))
	return string(text)
}

func (s *server) call(t *testing.T, status int, method, path, body string, headers ...string) string {
	t.Helper()
	return call(t, http.DefaultClient, status, method, s.url+path, body, headers...)
}

func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
