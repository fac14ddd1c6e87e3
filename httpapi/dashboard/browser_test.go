package dashboard_test

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"mergeq/test/testenv"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// patience is how long the page has to come to a state, on a busy machine.
const patience = 30 * time.Second

// A browser is a tab of headless Chromium. A script's exception or a breach of the
// Content-Security-Policy fails the test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func open(t *testing.T, url string) browser {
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
			if err == nil && message.Source != "network" && (message.IsException() || message.Type == "error") {
				t.Errorf("in the browser: %s", message)
			}
		}
	})
	b := browser{t, ctx}
	b.do(chromedp.Navigate(url))
	return b
}

func chromiumOptions(t *testing.T) []chromedp.ExecAllocatorOption {
	path := testenv.Program(t, "chromium")
	return append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.WindowSize(1280, 900), chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		// As root, Chromium does not start with its sandbox.
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
}

func (b browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, actions...))
}

// eval returns the value of a JavaScript expression, as a string.
func (b browser) eval(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("(async () => String(await ("+expression+")))()", chromedp.EvalAwaitPromise))
	require.NoError(b.t, err)
	return value
}

// await waits until an expression's value matches.
func (b browser) await(expression string, matches func(t assert.TestingT, value string)) {
	b.t.Helper()
	require.EventuallyWithT(b.t, func(t *assert.CollectT) {
		value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
		require.NoError(t, err)
		matches(t, value)
	}, patience, 20*time.Millisecond, expression)
}

// expect waits until an expression has a value.
func (b browser) expect(expression, want string) {
	b.t.Helper()
	b.await(expression, func(t assert.TestingT, value string) { assert.Equal(t, want, value) })
}

// see waits until an element shows some texts.
func (b browser) see(selector string, texts ...string) {
	b.t.Helper()
	b.await("document.querySelector("+strconv.Quote(selector)+")?.innerText", func(t assert.TestingT, shown string) {
		for _, text := range texts {
			assert.Contains(t, shown, text)
		}
	})
}

// click clicks the first link or button with a label, in the dialog if one is open.
func (b browser) click(label string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.JSPath(fmt.Sprintf(
		`[...(document.querySelector("dialog[open]") ?? document).querySelectorAll("a, button")].find((e) => e.firstChild?.textContent === %q)`, label))))
}

// enter types text in place of a field's.
func (b browser) enter(selector, text string) {
	b.t.Helper()
	b.do(chromedp.Focus(chromedp.CSS(selector)))
	b.eval("document.activeElement.select()")
	b.press(text)
}

func (b browser) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// tabTo presses Tab until the focus is on a label.
func (b browser) tabTo(label string) {
	b.t.Helper()
	for range 40 {
		if b.press("\t"); b.eval("document.activeElement.firstChild?.textContent") == label {
			return
		}
	}
	b.t.Fatalf("Tab does not reach %q", label)
}
