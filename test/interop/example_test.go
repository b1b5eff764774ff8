//go:build interop

package interop

import (
	"context"
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"

	"xtomp/internal/stomptest"
)

func TestExamplePageResumes(t *testing.T) {
	onlyOnXtomp(t)
	t.Parallel()
	const news, gap = "destination { name /topic/news; history 3; }", "Some messages were missed."
	b := startBroker(t, false, news)
	publish := func(bodies ...string) {
		c := dialRaw(t, b)
		for _, body := range bodies {
			c.request(t, rawSend("/topic/news", body))
		}
	}
	network := stomptest.NewCable(t)
	network.Plug(b.address)

	publish("1")
	routes := http.NewServeMux()
	routes.HandleFunc("/browsers.html", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, "../../docs/browsers.html") })
	tab := openPage(t, routes, "/browsers.html?broker=ws://"+network.Addr())
	expectText(tab, t, "li", "1")

	must(t, chromedp.Do(tab, chromedp.SendKeys(chromedp.CSS("input"), "<b>2</b>\r")))
	shown := []string{"1", "<b>2</b>"}
	expectText(tab, t, "li", shown...)

	// offline cuts the browser off while something happens, and checks what it shows on its return.
	offline := func(meanwhile func(), want ...string) {
		t.Helper()
		network.Cut()
		expectText(tab, t, "#status", "Reconnecting…")
		meanwhile()
		network.Plug(b.address)
		shown = append(shown, want...)
		expectText(tab, t, "li", shown...)
	}
	offline(func() { publish("3", "4", "5") }, "3", "4", "5")
	offline(func() { publish("6", "7", "8", "9") }, gap, "7", "8", "9")
	offline(func() {
		// The new broker uses the old ids again, so that only the epoch shows the restart.
		b = startBroker(t, false, news)
		publish("a", "b", "c", "d", "e", "f", "g", "h", "i", "j")
	}, gap, "h", "i", "j")
	offline(func() { publish("k") }, "k")
}

// expectText waits until the elements that match the selector say just this.
func expectText(tab context.Context, t *testing.T, selector string, want ...string) {
	t.Helper()
	const matches = `(selector, want) => [...document.querySelectorAll(selector)].map((e) => e.textContent).join("|") === want.join("|")`
	if _, err := chromedp.Run(tab, chromedp.PollFunction[bool](matches,
		chromedp.WithPollingArgs(selector, want), chromedp.WithPollingMutation(), chromedp.WithPollingTimeout(patience))); err != nil {
		page, _ := chromedp.Run(tab, chromedp.Evaluate[string]("document.body.innerText"))
		t.Fatalf("%v: want %s to say %q, and the page says:\n%s", err, selector, want, page)
	}
}
