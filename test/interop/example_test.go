//go:build interop

package interop

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"xtomp/internal/stomptest"
)

// The example's tokens last 6 seconds here, so its pages renew them several times.
func TestExampleApplication(t *testing.T) {
	onlyOnXtomp(t)
	t.Parallel()
	const secret, gap = "XTOMP_JWT_SECRET=0123456789abcdef0123456789abcdef", "Some messages were missed."
	file, err := os.ReadFile("../../docs/example/xtomp.conf")
	must(t, err)
	config := strings.NewReplacer(":61613", ":0", ":61680", ":0", "history 200", "history 3").Replace(string(file))

	// Ann's link can fail, and Bob's does not.
	annLink, bobLink, publishing := stomptest.NewCable(t), stomptest.NewCable(t), stomptest.NewCable(t)
	var b *broker
	restart := func() {
		b = serve(t, config, secret)
		publishing.Cut()
		publishing.Plug(strings.Split(b.awaitLog(t, "taking messages by HTTP").URL, "/")[2])
		bobLink.Cut()
		bobLink.Plug(b.address)
	}
	restart()
	annLink.Plug(b.address)
	join := func(name string, link *stomptest.Cable) context.Context {
		backEnd := program("env", secret, "PORT=0", "TOKEN_SECONDS=6", "BROKER_URL=ws://"+link.Addr(),
			fmt.Sprintf("PUBLISH_URL=http://%s/publish", publishing.Addr()), "node", "../../docs/example/server.js")(t)
		greeting, err := bufio.NewReader(backEnd).ReadString('\n')
		must(t, err)
		tab := openTab(t, strings.Fields(greeting)[1]+"?name="+name)
		expectText(tab, t, "#prices th", "COCOA", "COFFEE", "SUGAR", "TEA")
		return tab
	}
	post := func(tab context.Context, texts ...string) {
		for _, text := range texts {
			_, err := chromedp.Run(tab, chromedp.Evaluate[bool](fmt.Sprintf(
				`document.querySelector("#post input").value = %q; document.querySelector("#post button").click(); true`, text)))
			must(t, err)
		}
	}
	ann, bob := join("ann", annLink), join("bob", bobLink)
	expectText(ann, t, "#members", "Here: ann, bob")

	// offline cuts Ann off while Bob posts, and checks what she sees on her return.
	var shown []string
	offline := func(meanwhile func(), want ...string) {
		t.Helper()
		annLink.Cut()
		expectText(ann, t, "#status", "Reconnecting…")
		meanwhile()
		expectText(bob, t, "#members", "Here: bob")
		expectText(bob, t, "#outbox li")
		annLink.Plug(b.address)
		shown = append(shown, want...)
		expectText(ann, t, "#posts li", shown...)
	}
	offline(func() { post(bob, "1", "2", "3", "4") }, gap, "bob: 2", "bob: 3", "bob: 4")
	offline(func() { post(bob, "<b>5</b>") }, "bob: <b>5</b>")
	offline(func() {
		restart()
		post(bob, "6")
	}, gap, "bob: 6")

	// The link goes dead without closing. Ann's post arrives, and its receipt does not.
	annLink.Deafen()
	post(ann, "7")
	expectText(ann, t, "#outbox li", "Sending: 7")
	expectText(ann, t, "#status", "Reconnecting…")
	annLink.Cut()
	annLink.Plug(b.address)
	expectText(ann, t, "#outbox li")
	post(ann, "8")
	expectText(ann, t, "#posts li", append(shown, "ann: 7", "ann: 8")...)
}

// expectText waits until the elements that match the selector say just this.
func expectText(tab context.Context, t *testing.T, selector string, want ...string) {
	t.Helper()
	const matches = `(selector, want) => [...document.querySelectorAll(selector)].map((e) => e.textContent).join("|") === want`
	if _, err := chromedp.Run(tab, chromedp.PollFunction[bool](matches,
		chromedp.WithPollingArgs(selector, strings.Join(want, "|")), chromedp.WithPollingMutation(), chromedp.WithPollingTimeout(patience))); err != nil {
		page, _ := chromedp.Run(tab, chromedp.Evaluate[string]("document.body.innerText"))
		t.Fatalf("%v: want %s to say %q, and the page says:\n%s", err, selector, want, page)
	}
}
