package merging_test

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
	"mergeq/test/casefile"
	"mergeq/test/harness"
)

// TestCases runs the text files in testdata, whose README gives their commands, and those of package merger.
func TestCases(t *testing.T) {
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		if in.Is("postgres") {
			in.Exec("CREATE EXTENSION citext; ALTER DATABASE " + query(t, in, "SELECT current_database()") + " SET timezone = 'America/Los_Angeles'")
		}
		play := newPlayers(t, in)
		for _, c := range readCases(t, in, "../../../merger/testdata", "testdata/merge") {
			play(c, c.Name+"/at once", false)
			play(c, c.Name+"/one by one", true)
		}
		for _, c := range readCases(t, in, "testdata/tables") {
			play(c, c.Name, false)
		}
	})
}

// The settings of a careless server must change no result. The application's sessions have them too.
func TestCasesOnALaxMySQL(t *testing.T) {
	options := harness.MySQLOptions{TimeZone: "America/Los_Angeles", Flags: []string{
		"--sql-mode=", "--transaction-isolation=SERIALIZABLE", "--innodb-rollback-on-timeout", "--completion-type=CHAIN",
		"--group-concat-max-len=4", "--default-tmp-storage-engine=MyISAM",
	}}
	apptest.EachPrivateMySQL(t, options, func(t *testing.T, in *apptest.Install) {
		play := newPlayers(t, in)
		for _, c := range readCases(t, in, "../../../merger/testdata", "testdata/merge") {
			play(c, c.Name, false)
		}
	})
}

// newPlayers starts a server, and returns a function that plays a case on it as a subtest.
func newPlayers(t *testing.T, in *apptest.Install) func(c casefile.Case, name string, stepwise bool) {
	server, played := in.Start(), 0
	return func(c casefile.Case, name string, stepwise bool) {
		played++
		t.Run(name, func(t *testing.T) {
			p := player{t: t, in: in, server: server, prefix: fmt.Sprintf("c%d_", played), stepwise: stepwise}
			p.play(c)
		})
	}
}

// readCases returns those in some folders that apply to the installation's database.
func readCases(t *testing.T, in *apptest.Install, folders ...string) []casefile.Case {
	var cases []casefile.Case
	for _, folder := range folders {
		cases = append(cases, casefile.Read(t, folder)...)
	}
	for i := range cases {
		cases[i].Steps = stepsOn(in, cases[i].Steps)
	}
	return slices.DeleteFunc(cases, func(c casefile.Case) bool {
		return c.Steps[0].Command == "only" && !in.Is(strings.ReplaceAll(c.Steps[0].Text, " ", ","))
	})
}

// stepsOn replaces each "on DATABASES COMMAND" by its command, or leaves it out.
func stepsOn(in *apptest.Install, all []casefile.Step) (steps []casefile.Step) {
	for _, step := range all {
		if step.Command == "on" {
			databases, rest, _ := strings.Cut(step.Text, " ")
			if !in.Is(databases) {
				continue
			}
			step.Command, step.Text, _ = strings.Cut(rest, " ")
		}
		steps = append(steps, step)
	}
	return steps
}

// A player runs one case.
type player struct {
	t      *testing.T
	in     *apptest.Install
	server *apptest.Server
	// prefix stands for @, so that cases can share a database.
	prefix string
	// stepwise applies each line of a write alone.
	stepwise bool

	table, place string
	ranSQL       bool
	// mayFail is set when the next step says how this one fails.
	mayFail bool
	reply   apptest.Reply
}

func (p *player) play(c casefile.Case) {
	p.table = p.prefix + "t"
	for i, step := range c.Steps {
		p.place = step.Place
		p.mayFail = c.MustFail(i)
		p.do(step.Command, strings.ReplaceAll(step.Text, "@", p.prefix))
	}
}

func (p *player) do(command, text string) {
	word, rest, _ := strings.Cut(text, " ")
	switch command {
	case "only":
	case "sql":
		p.ranSQL = true
		_, err := p.in.SQL.ExecContext(p.t.Context(), text)
		require.NoError(p.t, err, p.place)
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
		require.True(p.t, apptest.IsDatabase(command), "%s: unknown command %q", p.place, command)
		if p.in.Is(command) {
			p.do("sql", text)
		}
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

// closingZeros matches the zeros that end the fraction of a decimal in JSON. Its two groups are what comes before them.
var closingZeros = regexp.MustCompile(`("-?\d+)(?:\.|(\.\d*[1-9]))0+"`)

// checkRows reads small pages, so that every kind of key also serves as a cursor.
func (p *player) checkRows(text string) {
	if p.in.Is("mysql") && !p.ranSQL {
		// The table is one that mergeq created. Its decimals have one scale, so they cannot remember their own.
		text = closingZeros.ReplaceAllString(text, `$1$2"`)
	}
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
