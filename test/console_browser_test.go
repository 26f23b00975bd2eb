package test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

// A browser is one tab of headless Chromium.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(harness.Program(t, "chromium")), chromedp.DisableGPU, chromedp.StartTimeout(harness.Patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		// Chromium's sandbox does not start as root.
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, stopChromium := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(stopChromium)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	require.NoError(t, chromedp.Do(ctx))
	return browser{t, ctx}
}

// open loads a page. The test fails if a script throws, or the page breaks its security policy.
func (b browser) open(t *testing.T, url string, width int64) browser {
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	b = browser{t, ctx}
	var complaints harness.Log
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for message := range messages {
			// A refused call is logged too, and the page shows it.
			if message.Text != "" && !strings.HasPrefix(message.Text, "Failed to load resource") {
				_, _ = fmt.Fprintln(&complaints, message.Text)
			}
		}
	}()
	t.Cleanup(func() {
		cancel()
		<-done
		assert.Empty(t, complaints.String())
	})
	b.do(chromedp.EmulateViewport(width, 900), chromedp.Navigate(url))
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func evaluate[Value any](b browser, format string, selectors ...any) Value {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[Value](fmt.Sprintf(format, selectors...)))
	require.NoError(b.t, err)
	return value
}

// await waits until the visible text of an element contains want. Any run of white space counts as one space.
func (b browser) await(selector, want string) {
	b.t.Helper()
	var text string
	defer func() {
		if b.t.Failed() {
			b.t.Logf("%s shows %q", selector, text)
		}
	}()
	harness.Eventually(b.t, selector+" shows "+want, func() bool {
		text = evaluate[string](b, `[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText).join(" ")`, selector)
		return strings.Contains(strings.Join(strings.Fields(text), " "), want)
	})
}

// click clicks the middle of an element with the mouse. It clicks a position and not the element,
// because the page may replace the element at any time.
func (b browser) click(selector string) {
	b.t.Helper()
	at := b.middleOf(selector)
	b.do(chromedp.MouseClickXY(at[0], at[1]))
}

func (b browser) middleOf(selector string) [2]float64 {
	b.t.Helper()
	return evaluate[[2]float64](b, `(e => {
		e.scrollIntoView({block: "center"});
		const box = e.getBoundingClientRect();
		return [box.x + box.width / 2, box.y + box.height / 2];
	})(document.querySelector(%q))`, selector)
}

// enter types text over a field's value, and presses Enter.
func (b browser) enter(selector, text string) {
	b.t.Helper()
	evaluate[bool](b, `(e => (e.focus(), e.select(), true))(document.querySelector(%q))`, selector)
	b.do(chromedp.KeyEvent(text + "\r"))
}

func (b browser) requireNoSidewaysScroll() {
	b.t.Helper()
	require.Zero(b.t, evaluate[int](b, `document.documentElement.scrollWidth - document.documentElement.clientWidth`))
}

// hover moves the mouse to the middle of an element.
func (b browser) hover(selector string) {
	b.t.Helper()
	at := b.middleOf(selector)
	b.do(chromedp.MouseEvent("mouseMoved", at[0], at[1]))
}

// choose picks the option of a menu that has this value.
func (b browser) choose(selector, value string) {
	b.t.Helper()
	harness.Eventually(b.t, selector+" offers "+value, func() bool {
		return evaluate[bool](b, `((menu, value) => [...menu.options].some(option => option.value === value) && (menu.value = value,
			menu.dispatchEvent(new Event("input", {bubbles: true})), menu.dispatchEvent(new Event("change", {bubbles: true}))))(document.querySelector(%q), %q)`, selector, value)
	})
}

func (b browser) isVisible(selector string) bool {
	b.t.Helper()
	return evaluate[bool](b, `document.querySelector(%q).checkVisibility()`, selector)
}

func (b browser) awaitGone(selector string) {
	b.t.Helper()
	harness.Eventually(b.t, selector+" is gone", func() bool { return !b.isVisible(selector) })
}

// lookUp types a key, and waits until its state has want in it.
func (b browser) lookUp(key, policy, want string) {
	b.t.Helper()
	b.choose("#key-policy", policy)
	b.enter("#key", key)
	b.await("#key-state", want)
}

// press clicks a button for the key that is shown, and waits for the page's message.
func (b browser) press(button, message string) {
	b.t.Helper()
	harness.Eventually(b.t, button+" is offered", func() bool { return b.isVisible(button) })
	b.click(button)
	b.await("#key-outcome", message)
}
