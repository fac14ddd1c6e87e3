package clients

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/harness"
	"mergeq/test/testenv"
	"mergeq/test/walkthrough"
)

const manualPath = "../../../docs/how-to/clients.md"

var (
	// installCommand is a command that names the checkout, in a sentence or on a line of its own.
	installCommand = regexp.MustCompile("(?m)(?:^|`)([^`\n]*CHECKOUT[^`\n]*)(?:$|`)")
	programBlock   = regexp.MustCompile("(?s)```(?:python|js|go)\n(.*?)```")
	// shownOutput is the comment after a statement that prints.
	shownOutput = regexp.MustCompile(`(?m)^\s*(?:print|console\.log|fmt\.Println)\(.* (?:#|//) (.*)$`)
)

func TestTheManualsPythonProgram(t *testing.T) {
	testenv.Program(t, "python3")
	r := newReader(t, "Python", "main.py")
	r.run("python3 -m venv venv")
	const activate = ". venv/bin/activate; "
	r.run(activate + r.installFrom(copyClient(t, "python")))
	r.assertPrintsWhatIsShown(activate + "python main.py")
}

func TestTheManualsTypeScriptProgram(t *testing.T) {
	testenv.Program(t, "npm")
	r := newReader(t, "TypeScript", "main.mjs")
	r.run("npm init --yes")
	r.run(r.installFrom(copyClient(t, "typescript")))
	r.assertPrintsWhatIsShown("node main.mjs")
}

func TestTheManualsGoProgram(t *testing.T) {
	r := newReader(t, "Go", "main.go")
	r.run("go mod init example.com/reader")
	r.run(r.installFrom(checkout(t)))
	r.assertPrintsWhatIsShown("go run .")
}

// A reader follows one language's section of the manual, in an empty folder and with a new server.
type reader struct {
	t       *testing.T
	section string
	shell   walkthrough.Shell
}

// newReader declares the manual's table, and saves the program under a heading in a file.
func newReader(t *testing.T, heading, file string) reader {
	testenv.Program(t, "curl")
	t.Parallel()
	introduction, section := walkthrough.Section(t, manualPath, heading)
	server := startServer(t, t.TempDir(), nil)
	r := reader{t: t, section: section, shell: walkthrough.Shell{
		Addresses: strings.NewReplacer("localhost:8080", server.Addr),
		Dir:       t.TempDir(),
		Env:       userEnviron(),
	}}
	require.Positive(t, r.shell.Follow(t, introduction))

	program := r.shell.Addresses.Replace(r.find(programBlock))
	require.NoError(t, os.WriteFile(filepath.Join(r.shell.Dir, file), []byte(program), 0o600))
	return r
}

// find returns what a pattern captures at its first match in the section.
func (r reader) find(pattern *regexp.Regexp) string {
	r.t.Helper()
	match := pattern.FindStringSubmatch(r.section)
	require.NotNil(r.t, match, "the section has no match for %s", pattern)
	return match[1]
}

func (r reader) run(command string) string {
	r.t.Helper()
	return r.shell.Output(r.t, command)
}

// installFrom returns the section's command that installs the client from a checkout.
func (r reader) installFrom(checkout string) string {
	return strings.ReplaceAll(r.find(installCommand), "CHECKOUT", "'"+checkout+"'")
}

func (r reader) assertPrintsWhatIsShown(command string) {
	r.t.Helper()
	assert.Equal(r.t, r.find(shownOutput)+"\n", r.run(command))
}

// copyClient returns a stand-in for a fresh checkout, with one client's source. An installer builds in that folder.
func copyClient(t *testing.T, language string) string {
	dir := t.TempDir()
	const script = `scripts/pack-client --list "$0" | tar --create --files-from - | tar --extract --directory "$1"`
	require.NoError(t, harness.RunIn(t.Context(), checkout(t), "sh", "-c", script, language, dir))
	return dir
}
