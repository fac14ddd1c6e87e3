package merging_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
)

// TestCases runs the text files in testdata, whose README gives their commands.
func TestCases(t *testing.T) {
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		if in.Postgres {
			in.Exec("CREATE EXTENSION citext; ALTER DATABASE " + query(t, in, "SELECT current_database()") + " SET timezone = 'America/Los_Angeles'")
		}
		server, played := in.Start(), 0
		play := func(s scenario, name string, stepwise bool) {
			played++
			t.Run(name, func(t *testing.T) {
				p := player{t: t, in: in, server: server, prefix: fmt.Sprintf("c%d_", played), stepwise: stepwise}
				p.play(s)
			})
		}
		for _, s := range readScenarios(t, "merge", in) {
			play(s, s.name+"/at once", false)
			play(s, s.name+"/one by one", true)
		}
		for _, s := range readScenarios(t, "tables", in) {
			play(s, s.name, false)
		}
	})
}

type scenario struct {
	name  string
	steps []step
}

type step struct{ place, command, text string }

func databaseOf(in *apptest.Install) string {
	if in.Postgres {
		return "postgres"
	}
	return "sqlite"
}

// readScenarios returns those in a folder that apply to the installation's database.
func readScenarios(t *testing.T, folder string, in *apptest.Install) (all []scenario) {
	paths, err := filepath.Glob(filepath.Join("testdata", folder, "*.txt"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		all = append(all, readFile(t, path)...)
	}
	return slices.DeleteFunc(all, func(s scenario) bool { return s.steps[0].command == "only" && s.steps[0].text != databaseOf(in) })
}

func readFile(t *testing.T, path string) (all []scenario) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	for i, line := range strings.Split(string(text), "\n") {
		switch command, rest, _ := strings.Cut(line, " "); {
		case line == "", command == "#":
		case command == "==":
			all = append(all, scenario{name: strings.TrimSuffix(filepath.Base(path), ".txt") + "/" + rest})
		case command == "":
			steps := all[len(all)-1].steps
			last := &steps[len(steps)-1]
			last.text = strings.TrimSpace(last.text + "\n" + strings.TrimSpace(rest))
		default:
			s := &all[len(all)-1]
			s.steps = append(s.steps, step{fmt.Sprintf("%s:%d", path, i+1), command, rest})
		}
	}
	return all
}

// A player runs one scenario.
type player struct {
	t      *testing.T
	in     *apptest.Install
	server *apptest.Server
	// prefix stands for @, so that scenarios can share a database.
	prefix string
	// stepwise applies each line of a write alone.
	stepwise bool

	table, place string
	// mayFail is set when the next step says how this one fails.
	mayFail bool
	reply   apptest.Reply
}

func (p *player) play(s scenario) {
	p.table = p.prefix + "t"
	for i, step := range s.steps {
		p.place, p.mayFail = step.place, i+1 < len(s.steps) && s.steps[i+1].command == "fails"
		p.do(step.command, strings.ReplaceAll(step.text, "@", p.prefix))
	}
}

func (p *player) do(command, text string) {
	word, rest, _ := strings.Cut(text, " ")
	switch command {
	case "only":
	case "sql", "postgres", "sqlite":
		if command == "sql" || command == databaseOf(p.in) {
			_, err := p.in.SQL.ExecContext(p.t.Context(), text)
			require.NoError(p.t, err, p.place)
		}
	case "table":
		p.table = text
	case "declare":
		p.call(http.MethodPut, "", text)
	case "write":
		p.write(text)
	case "write-as":
		p.call(http.MethodPost, "/writes", rest, "Idempotency-Key", word)
	case "update":
		if p.call(http.MethodPost, "/update", ""); text != "" && !p.stepwise {
			p.do("answers", text)
		}
	case http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete:
		p.call(command, word, rest)
	case "answers":
		require.NoError(p.t, holds(p.reply.Body, text), p.place)
	case "fails":
		require.Equal(p.t, word, fmt.Sprint(p.reply.Status), "%s: %s", p.place, p.reply.Body)
		require.Contains(p.t, p.reply.Get("detail").String(), rest, p.place)
	case "rows":
		p.checkRows(text)
	case "rejects":
		p.checkRejects(text)
	case "query":
		sql, want, _ := strings.Cut(text, " => ")
		require.Equal(p.t, want, query(p.t, p.in, sql), p.place)
	default:
		p.t.Fatalf("%s: unknown command %q", p.place, command)
	}
}

func (p *player) call(method, route, body string, headers ...string) {
	var err error
	p.reply, err = p.server.Try(method, p.server.Table(p.table).Path(route), body, headers...)
	require.NoError(p.t, err, p.place)
	require.True(p.t, p.reply.Status < 300 || p.mayFail, "%s: %s", p.place, p.reply.Body)
}

func (p *player) write(text string) {
	if !p.stepwise || p.mayFail {
		p.call(http.MethodPost, "/writes", text)
		return
	}
	for line := range strings.Lines(text) {
		p.call(http.MethodPost, "/writes?wait=true", line)
	}
}

// checkRows reads small pages, so that every kind of key also serves as a cursor.
func (p *player) checkRows(text string) {
	var want, got []string
	for line := range strings.Lines(text) {
		want = append(want, canonical(line))
	}
	for cursor, more := "", true; more; more = cursor != "" && len(got) <= len(want) {
		p.call(http.MethodGet, "/rows?limit=2&cursor="+cursor, "")
		for _, row := range p.reply.Get("rows").Array() {
			got = append(got, canonical(row.Raw))
		}
		cursor = p.reply.Get("next").String()
	}
	require.Equal(p.t, want, got, p.place)
}

func (p *player) checkRejects(text string) {
	p.call(http.MethodGet, "/rejects", "")
	got, want := p.reply.Get("rejects").Array(), slices.Collect(strings.Lines(text))
	require.Len(p.t, got, len(want), "%s: %s", p.place, p.reply.Body)
	for i, line := range want {
		write, reason, _ := strings.Cut(strings.TrimSpace(line), " => ")
		require.Equal(p.t, canonical(write), canonical(got[i].Get("write").Raw), p.place)
		require.Contains(p.t, strings.ToLower(got[i].Get("error").String()), reason, p.place)
	}
}
