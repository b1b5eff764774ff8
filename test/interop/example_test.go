//go:build interop

package interop

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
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
	network := newTunnel(t)
	network.route(b.address)

	publish("1")
	routes := http.NewServeMux()
	routes.HandleFunc("/browsers.html", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, "../../docs/browsers.html") })
	tab := openPage(t, routes, "/browsers.html?broker=ws://"+network.Addr().String())
	expectText(tab, t, "li", "1")

	must(t, chromedp.Do(tab, chromedp.SendKeys(chromedp.CSS("input"), "<b>2</b>\r")))
	shown := []string{"1", "<b>2</b>"}
	expectText(tab, t, "li", shown...)

	// offline cuts the browser off while something happens, and checks what it shows on its return.
	offline := func(meanwhile func(), want ...string) {
		t.Helper()
		network.route("")
		expectText(tab, t, "#status", "Reconnecting…")
		meanwhile()
		network.route(b.address)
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

// A tunnel is the network between a browser and a broker.
type tunnel struct {
	net.Listener

	mu    sync.Mutex
	to    string
	conns []net.Conn
}

func newTunnel(t *testing.T) *tunnel {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	n := &tunnel{Listener: listener}
	t.Cleanup(func() {
		n.Close()
		n.route("")
	})
	go func() {
		for conn, err := n.Accept(); err == nil; conn, err = n.Accept() {
			n.carry(conn)
		}
	}()
	return n
}

// route cuts every connection, and takes new ones to the address, if there is one.
func (n *tunnel) route(address string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, conn := range n.conns {
		conn.Close()
	}
	n.to, n.conns = address, nil
}

func (n *tunnel) carry(near net.Conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	far, err := net.Dial("tcp", n.to)
	if err != nil {
		near.Close()
		return
	}
	n.conns = append(n.conns, near, far)
	for from, to := range map[net.Conn]net.Conn{near: far, far: near} {
		go func() {
			_, _ = io.Copy(to, from) // it ends with the cut
			to.Close()
		}()
	}
}
