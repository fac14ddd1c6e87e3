package dashboard_test

import (
	"os/exec"
	"strconv"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
)

// runShown waits for a command that has some text, and runs it in a shell with further variables.
func (b browser) runShown(text string, env ...string) {
	b.t.Helper()
	const selector = ".copyable pre"
	b.See(selector, text)
	command := b.Eval("document.querySelector(" + strconv.Quote(selector) + ").textContent")
	shell := exec.CommandContext(b.t.Context(), "sh", "-ec", command+" --fail-with-body")
	shell.Env = append(shell.Environ(), env...)
	output, err := shell.CombinedOutput()
	require.NoError(b.t, err, "%s\n%s", command, output)
}

const guideIsHidden = `document.querySelector(".guide")?.hidden`

func TestGuideLeadsToAnUpdate(t *testing.T) {
	server := start(t)
	b := open(t, server.URL)
	b.See("h1", "No tables yet")
	b.runShown("PUT")
	b.See(".ticked", "Declare a table")
	b.Do(chromedp.Reload())
	b.runShown("/writes")
	b.See(".figure", "1 queued")
	b.runShown("/update")
	b.See(".guide", "The update has run")
	require.JSONEq(t, `[{"page": "example", "views": 1}]`, server.Table("page_stats").Rows())

	b.Do(chromedp.Reload())
	b.See("tbody", "page_stats")
	b.Expect(guideIsHidden, "true")
}

func TestGuideStaysDismissed(t *testing.T) {
	server := start(t)
	server.Declare("t", apptest.Counter)
	b := open(t, server.URL)
	b.click("Dismiss")
	b.Expect(guideIsHidden, "true")
	b.Do(chromedp.Reload())
	b.See("tbody", "ok")
	b.Expect(guideIsHidden, "true")
}

func TestGuideEndsWithADirectWrite(t *testing.T) {
	server := start(t)
	server.Declare("t", apptest.With(apptest.Counter, `"mode": "direct"`))
	b := open(t, server.URL)
	b.runShown("/writes")
	b.See(".guide", "it needed no update")
	b.Do(chromedp.Reload())
	b.See("tbody", "ok")
	b.Expect(guideIsHidden, "true")
}
