//go:build interop

package interop

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/rs/zerolog"

	"xtomp/internal/admin"
	"xtomp/internal/cluster"
	"xtomp/internal/stomptest"
)

// A consoleTab is an operator's browser, and the broker whose console it shows.
// A proxy stands between them, so that the broker can freeze or be replaced
// while the page's address stays the same.
type consoleTab struct {
	*stomptest.Broker
	t      *testing.T
	ctx    context.Context
	url    string
	admin  atomic.Pointer[admin.Server]
	frozen sync.RWMutex // requests wait while it is locked
}

const consoleDestinations = "destination { name /topic/*; history 200; } destination { name /queue/*; min_delivery 1; dead_letter /queue/dead; }"

// newConsoleTab starts a broker with these directives, and a blank tab.
func newConsoleTab(t *testing.T, directives string) *consoleTab {
	onlyOnXtomp(t)
	t.Parallel()
	c := &consoleTab{t: t}
	c.startBroker(directives)
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			c.frozen.RLock()
			defer c.frozen.RUnlock()
			r.SetURL(&url.URL{Scheme: "http", Host: c.admin.Load().Addr().String()})
		},
		ErrorLog:     log.New(io.Discard, "", 0), // a broker that stops cuts its watches short
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	t.Cleanup(proxy.Close)
	c.url = proxy.URL

	browser, err := chromium()
	must(t, err)
	bounded, cancel := context.WithTimeout(browser, 4*patience)
	t.Cleanup(cancel)
	c.ctx, cancel = chromedp.NewContext(bounded)
	t.Cleanup(cancel)
	c.do(chromedp.EmulateViewport(1440, 1200))
	c.failOnPageErrors()
	return c
}

func (c *consoleTab) startBroker(directives string) {
	cfg := stomptest.Config(c.t, consoleDestinations+directives)
	var member cluster.Member
	c.Broker = stomptest.Serve(c.t, cfg, member.Join())
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(c.t, err)
	server := admin.Serve(l, c.Broker.Broker, member.Link, cfg, zerolog.New(c.Log))
	c.t.Cleanup(server.Close)
	c.admin.Store(server)
}

func (c *consoleTab) stopBroker() {
	c.Stop()
	c.admin.Load().Close()
}

// failOnPageErrors reports a script's error or a breach of the content policy
// when the test ends. A request that fails is the page's to explain.
func (c *consoleTab) failOnPageErrors() {
	messages := chromedp.Console(c.ctx)
	c.t.Cleanup(func() {
		c.await("(console.log('the end'), true)")
		for message, err := range messages {
			if err != nil || message.Text == "the end" {
				break
			}
			if message.Type != "debug" && message.Source != "network" {
				c.t.Errorf("the browser logged %v", message)
			}
		}
	})
}

// open loads the page afresh, with the view at an address such as "#faults".
func (c *consoleTab) open(view string) {
	c.t.Helper()
	c.do(chromedp.Navigate("about:blank"), chromedp.Navigate(c.url+"/"+view))
	c.shows("#status", "live")
}

// goTo is open for a page that is loaded already, and takes far less time.
func (c *consoleTab) goTo(view string) {
	c.t.Helper()
	c.await("(location.hash = %q, true)", view)
}

func (c *consoleTab) do(steps ...chromedp.Action[chromedp.Void]) {
	c.t.Helper()
	must(c.t, chromedp.Do(c.ctx, steps...))
}

// await waits for an expression to be true.
func (c *consoleTab) await(format string, args ...any) {
	c.t.Helper()
	expression := fmt.Sprintf(format, args...)
	poll := chromedp.Poll[chromedp.Void](expression, chromedp.WithPollingInterval(50*time.Millisecond), chromedp.WithPollingTimeout(patience))
	if _, err := chromedp.Run(c.ctx, poll); err != nil {
		c.t.Fatalf("%s: %v, on this page:\n%s", expression, err, c.read("document.body.innerText"))
	}
}

func (c *consoleTab) read(expression string) string {
	text, _ := chromedp.Run(c.ctx, chromedp.Evaluate[string](expression))
	return text
}

// shows waits for an element to be on show with each of the texts.
func (c *consoleTab) shows(selector string, texts ...string) {
	c.t.Helper()
	for _, text := range texts {
		c.await("(e => e?.checkVisibility() && e.innerText.replace(/\\s+/g, ' ').includes(%q))(document.querySelector(%q))", text, selector)
	}
}

func (c *consoleTab) counts(selector string, n int) {
	c.t.Helper()
	c.await("document.querySelectorAll(%q).length === %d", selector, n)
}

func (c *consoleTab) click(selector string) {
	c.t.Helper()
	c.do(chromedp.Click(chromedp.CSS(selector)))
}

// confirm accepts the dialog that asks this question.
func (c *consoleTab) confirm(question string) {
	c.t.Helper()
	c.shows("#dialog", question)
	c.click("#dialog [name=accept]")
}

// dismiss closes the dialog that says these things.
func (c *consoleTab) dismiss(texts ...string) {
	c.t.Helper()
	c.shows("#dialog", texts...)
	c.click("#dialog [name=dismiss]")
}

func (c *consoleTab) enter(selector, text string) {
	c.t.Helper()
	c.await("(e => (e.value = %q, e.dispatchEvent(new Event('input', {bubbles: true}))))(document.querySelector(%q))", text, selector)
}
