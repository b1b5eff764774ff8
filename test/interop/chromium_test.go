//go:build interop

package interop

import (
	"cmp"
	"context"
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

	browser, err := chromium()
	must(t, err)
	bounded, cancel := context.WithTimeout(browser, 4*patience)
	t.Cleanup(cancel)
	tab, closeTab := chromedp.NewContext(bounded)
	t.Cleanup(closeTab)
	must(t, chromedp.Do(tab, chromedp.Navigate(site.URL+path)))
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
