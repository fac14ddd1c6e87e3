package dashboard_test

import (
	"fmt"
	"testing"

	"mergeq/test/browsertest"

	"github.com/chromedp/chromedp"
)

// A browser is a tab that shows the dashboard.
type browser struct {
	browsertest.Tab
	t *testing.T
}

func open(t *testing.T, url string) browser {
	t.Helper()
	return browser{browsertest.Open(t, url), t}
}

// click clicks the first link or button with a label, in the dialog if one is open.
func (b browser) click(label string) {
	b.t.Helper()
	b.Do(chromedp.Click(chromedp.JSPath(fmt.Sprintf(
		`[...(document.querySelector("dialog[open]") ?? document).querySelectorAll("a, button")].find((e) => !e.hidden && [e, e.firstChild].some((node) => node?.textContent === %q))`, label))))
}

// tabTo presses Tab until the focus is on a label.
func (b browser) tabTo(label string) {
	b.t.Helper()
	for range 40 {
		if b.Press("\t"); b.Eval("document.activeElement.firstChild?.textContent") == label {
			return
		}
	}
	b.t.Fatalf("Tab does not reach %q", label)
}
