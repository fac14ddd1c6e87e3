package senders

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
	"mergeq/test/harness"
	"mergeq/test/testenv"
	"mergeq/test/walkthrough"
)

func TestMain(m *testing.M) {
	if err := testenv.RunWithMergeq(m, harness.TestBuild); err != nil {
		log.Fatal(err)
	}
}

const pagePath = "../../../docs/how-to/senders.md"

var (
	// A fileBlock is a code block whose first line is a comment with a file's name.
	fileBlock = regexp.MustCompile("(?s)```\\w+\n(?:#|//|<!--) (\\w+\\.\\w+)(?: -->)?\n(.*?)```")
	// An export is a command that makes a token.
	export = regexp.MustCompile(`(?m)^export (\w+)=.*$`)
	// serveLine is the command that starts the server.
	serveLine = regexp.MustCompile(`(?m)^mergeq serve (.*) &$`)
)

// A recipe is one section of the page, followed up to the point at which its server runs.
type recipe struct {
	t    *testing.T
	text string
	// shell's folder has the recipe's files, and its environment has the tokens.
	shell walkthrough.Shell
	// server is called with the admin's token.
	server *harness.Server
	// token is the sender's.
	token string
}

// A setup says how to start a recipe.
type setup struct {
	heading string
	// python, if set, is the interpreter that the recipe's commands find.
	python string
	// dir, if set, is the folder to work in.
	dir string
	// edits are pairs of a text in the recipe and what to put in its place.
	edits []string
}

// eachStack is for the recipes themselves. The other tests are about the sender and the HTTP layer, which are the
// same on every stack, so they use the embedded one.
func eachStack(t *testing.T, test func(*testing.T, apptest.Stack)) {
	for _, stack := range []apptest.Stack{apptest.Embedded, apptest.Full} {
		t.Run(stack.Name, func(t *testing.T) { test(t, stack) })
	}
}

func readFile(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// python returns an interpreter that has the senders' packages.
func python(t *testing.T) string {
	return testenv.Python(t, strings.Fields(readFile(t, "testdata/requirements.txt"))...)
}

// start writes the recipe's files, makes its tokens and starts its server.
func (s setup) start(t *testing.T, stack apptest.Stack) *recipe {
	program := testenv.Mergeq(t)
	addr, err := harness.FreeAddr()
	require.NoError(t, err)
	r := &recipe{t: t, text: s.read(t), shell: s.newShell(t, addr)}

	for _, file := range fileBlock.FindAllStringSubmatch(r.text, -1) {
		require.NoError(t, os.WriteFile(r.path(file[1]), []byte(r.shell.Addresses.Replace(file[2])), 0o600))
	}
	tokens := map[string]string{}
	for _, match := range export.FindAllStringSubmatch(r.text, -1) {
		command, name := match[0], match[1]
		tokens[name] = r.shell.Output(t, fmt.Sprintf("%s; printf %%s $%s", command, name))
		require.NotEmpty(t, tokens[name], command)
		r.shell.Env = append(r.shell.Env, name+"="+tokens[name])
	}
	r.token = tokens["TOKEN"]

	flags := serveLine.FindStringSubmatch(r.text)
	require.NotNil(t, flags, "the recipe starts no server")
	r.server, err = harness.NewServer(harness.ServerOptions{
		Program: program, Dir: r.shell.Dir, Addr: addr, Flags: strings.Fields(flags[1]),
		// The most talkative level is the likeliest to give a token away.
		Env: append(stack.Environ(t), "MERGEQ_LOG_LEVEL=debug"),
	})
	require.NoError(t, err)
	r.server.Token = tokens["MERGEQ_TOKEN"]
	t.Cleanup(func() {
		r.server.Kill()
		assert.NotContains(t, r.server.Log(), r.token)
	})
	require.NoError(t, r.server.Start(t.Context()))
	return r
}

// read returns the page's introduction and the recipe, with the edits made.
func (s setup) read(t *testing.T) string {
	introduction, section := walkthrough.Section(t, pagePath, s.heading)
	for i := 0; i < len(s.edits); i += 2 {
		require.Contains(t, section, s.edits[i])
	}
	return introduction + strings.NewReplacer(s.edits...).Replace(section)
}

// newShell returns a shell in which the page's address is addr. It inherits only PATH, so that no proxy
// variable can send a request anywhere else.
func (s setup) newShell(t *testing.T, addr string) walkthrough.Shell {
	host, port, err := net.SplitHostPort(addr)
	require.NoError(t, err)
	path := os.Getenv("PATH")
	for _, program := range []string{s.python, testenv.Mergeq(t)} {
		if program != "" {
			path = filepath.Dir(program) + string(os.PathListSeparator) + path
		}
	}
	if s.dir == "" {
		s.dir = t.TempDir()
	}
	return walkthrough.Shell{
		Addresses: strings.NewReplacer("localhost", host, "8080", port),
		Dir:       s.dir,
		Env:       []string{"PATH=" + path, "MERGEQ_SERVER=http://" + addr},
	}
}

func (r *recipe) path(name string) string { return filepath.Join(r.shell.Dir, name) }

// file returns the text of one of the recipe's files.
func (r *recipe) file(name string) string { return readFile(r.t, r.path(name)) }

// follow runs the recipe's console block, and compares what it prints with the page.
func (r *recipe) follow() {
	r.t.Helper()
	require.GreaterOrEqual(r.t, r.shell.Follow(r.t, r.text), 2)
}

// run runs a command in the recipe's shell, and returns all that it printed.
func (r *recipe) run(command string) string {
	r.t.Helper()
	return r.shell.Output(r.t, command+" 2>&1")
}

// runTestdata runs a program from testdata. It is copied first, since Node looks for packages beside it.
func (r *recipe) runTestdata(interpreter, name string, args ...string) string {
	r.t.Helper()
	text := readFile(r.t, filepath.Join("testdata", name))
	require.NoError(r.t, os.WriteFile(r.path(name), []byte(text), 0o600))
	return r.shell.Output(r.t, strings.Join(append([]string{interpreter, name}, args...), " "))
}

// launch starts a program in the recipe's folder and environment.
func (r *recipe) launch(program string, args ...string) *harness.Process {
	cmd := exec.CommandContext(r.t.Context(), program, args...)
	cmd.Dir, cmd.Env = r.shell.Dir, r.shell.Env
	return testenv.Start(r.t, cmd)
}

// call sends the admin's request, which must succeed.
func (r *recipe) call(method, path, body string) harness.Reply {
	r.t.Helper()
	reply, err := r.server.Do(r.t.Context(), method, path, body)
	require.NoError(r.t, err)
	require.Less(r.t, reply.Status, 300, reply.Body)
	return reply
}

// counts are those of an update's report.
type counts struct{ Writes, Duplicates, Ignored, Rejected int }

func (r *recipe) update(stream string) (c counts) {
	r.t.Helper()
	require.NoError(r.t, r.call(http.MethodPost, "/v1/streams/"+stream+"/update", "").Decode(&c))
	return c
}

// records returns the stream's whole queue, as NDJSON.
func (r *recipe) records(stream string) string {
	r.t.Helper()
	return r.call(http.MethodGet, "/v1/streams/"+stream+"/records?from=earliest", "").Body
}

func (r *recipe) assertRows(table, want string) {
	r.t.Helper()
	assert.JSONEq(r.t, want, r.call(http.MethodGet, "/v1/tables/"+table+"/rows", "").Get("rows").Raw, table)
}

func TestWebhookRecipe(t *testing.T) {
	testenv.Program(t, "curl")
	eachStack(t, func(t *testing.T, stack apptest.Stack) {
		r := setup{heading: "Webhooks"}.start(t, stack)
		r.follow()
		assert.NotContains(t, r.records("payments"), r.token)
	})
}
