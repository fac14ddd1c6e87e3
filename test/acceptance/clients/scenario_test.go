package clients

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"flag"
	"hash/crc32"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // The audit reads PostgreSQL,
	_ "github.com/mattn/go-sqlite3"    // and SQLite.
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
	"mergeq/test/harness"
	"mergeq/test/testenv"
)

var faultSeed = flag.Uint64("seed", 0, "changes the order of the scenario's faults")

func TestEveryWriteLandsOnceThroughFaults(t *testing.T) {
	eachDriver(t, func(t *testing.T, command []string) {
		for _, stack := range []apptest.Stack{apptest.Embedded, apptest.Full} {
			t.Run(stack.Name, func(t *testing.T) {
				t.Parallel()
				runScenario(t, newTrial(t, stack), command)
			})
		}
	})
}

func runScenario(t *testing.T, tr *trial, command []string) {
	// The faults that make a client wait a whole second come once, and the others twice.
	faults := slices.Concat(everyFault, []fault{cutBefore, cutMidway, cutAfterQueuing, cutRefusal, killMidway, killAfter})
	seed := *faultSeed + uint64(crc32.ChecksumIEEE([]byte(t.Name())))
	g := startGate(t, tr.server, tr.output, gateOptions{faults: faults, seed: seed})
	p := mixedPlan(5000)
	told := tr.drive(command, g.URL, p, nil)
	seen := g.seen()
	t.Logf("with -seed %d, the faults were %q", *faultSeed, seen.happened)

	assert.ElementsMatch(t, faults, seen.happened, "every fault must have happened")
	assert.NoError(t, auditRows(p.rows(), storedRows(t, tr.db)), "the database")
	auditReports(t, p, told, seen)
	auditReads(t, p, told)

	require.NotEmpty(t, seen.unanswered)
	require.Len(t, told["update"], 1)
	update := told["update"][0]
	assert.Equal(t, len(seen.unanswered), update.Duplicates, "the server must have dropped each second copy")
	assert.Equal(t, len(p.seqs(func(s step) bool { return s.Spoil == "" })), update.Writes-update.Duplicates)
}

func TestTheAuditFailsWithoutIdempotencyKeys(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	tr := newTrial(t, apptest.Embedded)
	g := startGate(t, tr.server, tr.output, gateOptions{faults: []fault{cutAfterQueuing}, stripKey: true})
	p := mixedPlan(waitEvery)
	tr.drive(installGo(t), g.URL, p, nil)
	require.ErrorContains(t, auditRows(p.rows(), storedRows(t, tr.db)), "counts 2 times")
}

func TestClosingReportsWhatWasNotSent(t *testing.T) {
	eachDriver(t, func(t *testing.T, command []string) {
		// One write is durable. More follow than a batch holds, so that some cannot have been in the last request.
		lane := make([]step, 12_000)
		for i := range lane {
			lane[i] = goodStep(0, i)
		}
		lane[0].Wait = true
		p := plan{Lanes: [][]step{lane}, CloseSeconds: 1}
		rest := p.seqs(func(s step) bool { return !s.Wait })

		tr := newTrial(t, apptest.Embedded)
		g := startGate(t, tr.server, tr.output, gateOptions{faults: []fault{killAfter}, spared: 1, stayDown: true})
		told := tr.drive(command, g.URL, p, g.killed)
		inDoubt := g.seen().unanswered
		require.NotEmpty(t, inDoubt)
		assert.Equal(t, []int{0}, told.seqs("durable"))
		assert.Equal(t, inDoubt, told.seqs("unknown"), "the batch that was queued as the server died")
		assert.Equal(t, rest[len(inDoubt):], told.seqs("unsent"), "the writes behind that batch")
		assert.Empty(t, told["callback"], "closing has reported them")

		// Without the gate, the dead server's port refuses every connection, so nothing is in doubt.
		p.Lanes = [][]step{lane[1:50]}
		told = tr.drive(command, tr.server.URL, p, nil)
		assert.Equal(t, rest[:49], told.seqs("unsent"))
		assert.Empty(t, told.seqs("unknown"))
	})
}

// A trial is a running server that has the table t.
type trial struct {
	t      *testing.T
	server *harness.Server
	db     *sql.DB
	// token is the driver's, and is no admin's.
	token string
	// output is the file that the driver prints to.
	output string
}

// startServer runs the built program in a folder, until the test ends.
func startServer(t *testing.T, dir string, env []string) *harness.Server {
	addr, err := harness.FreeAddr()
	require.NoError(t, err)
	server, err := harness.NewServer(harness.ServerOptions{Program: testenv.Mergeq(t), Dir: dir, Addr: addr, Env: env})
	require.NoError(t, err)
	t.Cleanup(func() { server.Kill() })
	require.NoError(t, server.Start(t.Context()))
	return server
}

func newTrial(t *testing.T, stack apptest.Stack) *trial {
	env, dir := stack.Environ(t), t.TempDir()
	admin, token := rand.Text()+rand.Text(), rand.Text()+rand.Text()
	env = append(env, "MERGEQ_TOKENS="+admin+" admin;"+token+" write,read,update t")
	server := startServer(t, dir, env)
	server.Token = admin
	_, err := server.Call(t.Context(), http.MethodPut, "/v1/tables/t", json.RawMessage(definition))
	require.NoError(t, err)

	db, err := openDatabase(env, dir)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return &trial{t: t, server: server, db: db, token: token, output: filepath.Join(t.TempDir(), "events.ndjson")}
}

// openDatabase connects to the database of a server that has some variables and a working folder.
func openDatabase(env []string, dir string) (*sql.DB, error) {
	for _, variable := range env {
		if url, ok := strings.CutPrefix(variable, "MERGEQ_DATABASE="); ok {
			return sql.Open("pgx", url)
		}
	}
	return sql.Open("sqlite3", filepath.Join(dir, "mergeq-data", "tables.db"))
}

// drive runs a driver to its end. If mayClose is not nil, the driver closes its writer only once that is closed.
func (tr *trial) drive(command []string, url string, p plan, mayClose <-chan struct{}) events {
	t := tr.t
	dir := t.TempDir()
	text, err := json.Marshal(p)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "plan.json"), text, 0o600))
	output, err := os.Create(tr.output)
	require.NoError(t, err)
	defer output.Close() //nolint:errcheck // Only the driver writes, through its own descriptor.

	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], slices.Concat(command[1:], []string{url, tr.token, "plan.json"})...)
	cmd.Dir, cmd.Env, cmd.Stdout = dir, harness.Environ(), output
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	process := testenv.Start(t, cmd)
	go func() {
		if mayClose != nil {
			select {
			case <-mayClose:
			case <-ctx.Done():
			}
		}
		_ = stdin.Close() // It is closed already if the driver has ended.
	}()
	require.NoError(t, process.Wait(), "the driver's log ends with:\n%s", process.LogTail())
	assert.NotContains(t, process.Log(), tr.token)
	return readEvents(t, tr.output)
}
