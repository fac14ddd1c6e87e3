// Package browsertest drives headless Chromium for a test. It is apart from testenv, so that only the tests that
// need a browser compile its driver.
package browsertest

import (
	"context"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/testenv"
)

// patience is how long the page has to come to a state, on a busy machine.
const patience = 30 * time.Second

// A Tab is a tab of headless Chromium. A script's exception or a breach of the
// Content-Security-Policy fails the test.
type Tab struct {
	t   *testing.T
	ctx context.Context
}

// Open starts Chromium, which is closed after the test, and loads a page.
// An error in the console that has one of the expected texts does not fail the test.
func Open(t *testing.T, url string, expected ...string) Tab {
	t.Helper()
	ctx, stop := chromedp.NewExecAllocator(context.Background(), chromiumOptions(t)...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var watcher sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stop()
		watcher.Wait()
	})
	messages := chromedp.Console(ctx)
	watcher.Go(func() {
		for message, err := range messages {
			// The network's entries are the API's 4xx answers, which tests provoke.
			isError := err == nil && message.Source != "network" && (message.IsException() || message.Type == "error")
			if isError && !containsAny(message.String(), expected) {
				t.Errorf("in the browser: %s", message)
			}
		}
	})
	b := Tab{t, ctx}
	b.Do(chromedp.Navigate(url))
	return b
}

func containsAny(text string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

func chromiumOptions(t *testing.T) []chromedp.ExecAllocatorOption {
	path := testenv.Program(t, "chromium")
	return append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.WindowSize(1280, 900), chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		// As root, Chromium does not start with its sandbox.
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
}

// Context returns the tab's context, for chromedp's own functions.
func (b Tab) Context() context.Context { return b.ctx }

// Do runs some actions in turn.
func (b Tab) Do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, actions...))
}

// Eval returns the value of a JavaScript expression, as a string.
func (b Tab) Eval(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("(async () => String(await ("+expression+")))()", chromedp.EvalAwaitPromise))
	require.NoError(b.t, err)
	return value
}

// Await waits until an expression's value matches.
func (b Tab) Await(expression string, matches func(t assert.TestingT, value string)) {
	b.t.Helper()
	require.EventuallyWithT(b.t, func(t *assert.CollectT) {
		value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
		require.NoError(t, err)
		matches(t, value)
	}, patience, 20*time.Millisecond, expression)
}

// Expect waits until an expression has a value.
func (b Tab) Expect(expression, want string) {
	b.t.Helper()
	b.Await(expression, func(t assert.TestingT, value string) { assert.Equal(t, want, value) })
}

// See waits until an element shows some texts.
func (b Tab) See(selector string, texts ...string) {
	b.t.Helper()
	b.Await("document.querySelector("+strconv.Quote(selector)+")?.innerText", func(t assert.TestingT, shown string) {
		for _, text := range texts {
			assert.Contains(t, shown, text)
		}
	})
}

// Enter types text in place of a field's.
func (b Tab) Enter(selector, text string) {
	b.t.Helper()
	b.Do(chromedp.Focus(chromedp.CSS(selector)))
	b.Eval("document.activeElement.select()")
	b.Press(text)
}

// Press presses keys, in the element that has the focus.
func (b Tab) Press(keys string) {
	b.t.Helper()
	b.Do(chromedp.KeyEvent(keys))
}
