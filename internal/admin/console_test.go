package admin

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"xtomp/internal/stomptest"
)

// A tab is a page in a real browser.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T) tab {
	program, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal("chromium is not on PATH, and CI must test the console")
	} else if err != nil {
		t.Skip("chromium is not on PATH; install it, or set CHROMIUM, to test the console")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.WindowSize(1440, 1200),
		chromedp.DisableGPU, chromedp.Flag("disable-component-update", true), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // it will not start as root otherwise
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	t.Cleanup(func() { _ = chromedp.Cancel(ctx) }) // killed, it would leave its files behind
	return tab{t, ctx}
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	stomptest.Must(b.t, chromedp.Do(b.ctx, steps...))
}

// await waits for an expression to be true.
func (b tab) await(format string, args ...any) {
	b.t.Helper()
	expression := fmt.Sprintf(format, args...)
	if _, err := chromedp.Run(b.ctx, chromedp.Poll[chromedp.Void](expression, chromedp.WithPollingInterval(20*time.Millisecond))); err != nil {
		text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		b.t.Fatalf("%s: %v, on this page:\n%s", expression, err, text)
	}
}

func (b tab) shows(selector, text string) {
	b.t.Helper()
	b.await("document.querySelector(%q)?.innerText.includes(%q)", selector, text)
}

func (b tab) click(selector string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b tab) enter(selector, text string) {
	b.t.Helper()
	b.await("(e => (e.value = %q, e.dispatchEvent(new Event('input', {bubbles: true}))))(document.querySelector(%q))", text, selector)
}

func TestConsoleInChromium(t *testing.T) {
	const markup = `<img src=x onerror="alert(1)" class=planted><b class=planted>bold`
	b := openTab(t)
	f := start(t, fmt.Sprintf("account { name %q; passcode p; }", markup))
	connect := func() *stomptest.Client { return f.Connect("login:"+markup, "passcode:p") }
	c := connect().Subscribe("0", "/topic/"+markup)
	c.Send("/queue/"+markup, "body "+markup, "note:"+markup)
	refused := connect()
	refused.Write(stomptest.Send(markup, ""))
	refused.Refused("destination unknown")
	f.Log.Await("destination unknown")

	console := chromedp.Console(b.ctx)
	b.do(chromedp.Navigate(f.url))
	b.shows("#status", "live")
	b.shows("#closes", "<b class=planted>")
	b.shows("#destinations", "/queue/"+markup)

	b.click("#destinations tr:first-child [name=peek]")
	b.shows("#dialog", "body "+markup)
	b.click("#dialog summary")
	b.shows("#dialog", "note:"+markup)
	b.await("!document.querySelector('.planted')")
	b.click("#dialog [autofocus]")

	b.enter("#try [name=destination]", "/topic/"+markup)
	b.enter("#try [name=login]", markup)
	b.enter("#try [name=passcode]", "p")
	b.enter("#try [name=body]", "sent "+markup)
	b.click("#try [name=watch]")
	b.shows("#outcome", "Watching /topic/"+markup)
	b.click("#try [name=send]")
	c.Message("sent " + markup)
	b.shows("#watched", "sent "+markup)
	b.click("#try [name=watch]")

	b.click("#destinations tr:first-child [name=purge]")
	b.click("#dialog .danger")
	if purged := f.Log.Await("an operator purged"); purged["messages"] != 1.0 {
		t.Errorf("the purge was %v", purged)
	}

	b.enter("#connections [name=order]", "session")
	b.shows("#connections", "/topic/"+markup)
	b.await("!document.querySelector('.planted')")
	b.click("#connections tr:first-child [name=close]")
	b.click("#dialog .danger")
	c.Refused("blocked")

	c = connect()
	for i := range 60 {
		c.Send(fmt.Sprintf("/queue/many.%02d", i), "")
	}
	b.enter("#destinations [name=match]", "many")
	b.enter("#destinations [name=order]", "name")
	b.shows("#destinations footer", "50 of 60")
	b.click("#destinations [name=next]")
	b.shows("#destinations tbody", "/queue/many.59")
	b.shows("#memory output", "of ")
	b.await("document.querySelectorAll('.gauge canvas').length === 4")

	// A script's error, a missing file or a breach of the content policy would be logged.
	b.await("(console.log('the end'), true)")
	for message, err := range console {
		stomptest.Must(t, err)
		if strings.Contains(message.Text, "the end") {
			break
		}
		if message.Type != "debug" {
			t.Errorf("the browser logged %v", message)
		}
	}

	c.Close()
	f.server.Close()
	b.shows("#status", "unreachable")
}
