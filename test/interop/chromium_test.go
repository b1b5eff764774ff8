//go:build interop

package interop

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/coder/websocket"
)

var closeChromium = func() {}

// chromium starts the one browser that all tests share.
var chromium = sync.OnceValues(func() (context.Context, error) {
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium")),
		chromedp.StartTimeout(2*patience),
		chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
	)...)
	browser, _ := chromedp.NewContext(allocator)
	closeChromium = func() {
		bounded, cancel := context.WithTimeout(browser, patience)
		defer cancel()
		_ = chromedp.Cancel(bounded) // killed, it would leave its files behind
		stop()
	}
	return browser, chromedp.Do(browser)
})

// openPage serves the routes beside node_modules, and opens one of them in a tab.
func openPage(t *testing.T, routes *http.ServeMux, path string) context.Context {
	t.Helper()
	routes.Handle("/node_modules/", http.FileServer(http.Dir(".")))
	site := httptest.NewServer(routes)
	t.Cleanup(site.Close)
	return openTab(t, site.URL+path)
}

func openTab(t *testing.T, url string) context.Context {
	t.Helper()
	browser, err := chromium()
	must(t, err)
	bounded, cancel := context.WithTimeout(browser, 4*patience)
	t.Cleanup(cancel)
	tab, closeTab := chromedp.NewContext(bounded)
	t.Cleanup(closeTab)
	must(t, chromedp.Do(tab, chromedp.Navigate(url)))
	return tab
}

// startTab runs the stompjs driver in the browser.
func startTab(t *testing.T) io.ReadWriter {
	drivers, routes := make(chan io.ReadWriter, 1), http.NewServeMux()
	routes.Handle("/drivers/", http.FileServer(http.Dir(".")))
	routes.HandleFunc("/test", func(w http.ResponseWriter, r *http.Request) {
		if conn, err := websocket.Accept(w, r, nil); err == nil {
			drivers <- websocket.NetConn(t.Context(), conn, websocket.MessageText)
		}
	})
	openPage(t, routes, "/drivers/stompjs_browser.html")
	return await(t, drivers, "the page to call back")
}

// The scenarios pass with or without compression, so this shows that a browser does agree to it.
func TestChromiumAgreesToCompression(t *testing.T) {
	onlyOnXtomp(t)
	t.Parallel()
	b, routes := startBroker(t, "websockets_compress on;"), http.NewServeMux()
	routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><p></p><script>
			new WebSocket(%q).onopen = ({ target }) => document.querySelector("p").textContent = target.extensions.split(";")[0];
		</script>`, b.url)
	})
	expectText(openPage(t, routes, "/"), t, "p", "permessage-deflate")
}
