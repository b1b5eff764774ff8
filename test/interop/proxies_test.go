//go:build interop

package interop

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"

	"xtomp/internal/stomptest"
)

// The proxies are on 127.0.0.1, so a client from here can be told from them.
const visitor = "127.0.0.2"

var visitorDialer = &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(visitor)}}

// A site is the broker of docs/proxies.md, and that page's other configurations with our addresses in them.
type site struct {
	*broker
	front          string
	haproxy, nginx string
}

func startSite(t *testing.T) site {
	onlyOnXtomp(t)
	t.Parallel()
	page, err := os.ReadFile("../../docs/proxies.md")
	must(t, err)
	blocks := regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	b := serve(t, strings.NewReplacer(":61613", ":0", ":61615", ":0").Replace(blocks[0][1]))
	proxied := b.awaitLog(t, "listening").Address

	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	front := free.Addr().String()
	must(t, free.Close())
	ours := strings.NewReplacer("127.0.0.1:61613", b.address, "127.0.0.1:61615", proxied, " :443", " "+front, " 443", " "+front,
		"/etc/ssl/private/app.pem", filepath.Join(scratch, "server.pem"))
	return site{b, front, ours.Replace(blocks[1][1]), ours.Replace(blocks[2][1])}
}

// startProxy runs a program, with the path of its configuration as the last argument, and waits for it to listen.
func (s site) startProxy(t *testing.T, config, name string, args ...string) {
	path, err := exec.LookPath(name)
	if err != nil {
		path = "/usr/sbin/" + name // which only root has on PATH
	}
	file := filepath.Join(t.TempDir(), "proxy.conf")
	must(t, os.WriteFile(file, []byte(config), 0o600))
	cmd := exec.CommandContext(t.Context(), path, append(args, file)...)
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = filepath.Dir(file), t.Output(), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test kills it
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if conn, err := net.Dial("tcp", s.front); err == nil {
			conn.Close()
			return
		}
	}
	t.Fatalf("%s did not listen", name)
}

// dialWeb opens a WebSocket through the proxy, and tries to pass for someone else.
func (s site) dialWeb(t *testing.T) net.Conn {
	conn, _, err := websocket.Dial(t.Context(), "wss://"+s.front+"/stomp", &websocket.DialOptions{ //nolint:bodyclose // Dial's own job
		HTTPHeader: http.Header{"Origin": {"https://app.example.org"}, "X-Forwarded-For": {"192.0.2.1"}},
		HTTPClient: &http.Client{Transport: &http.Transport{DialContext: visitorDialer.DialContext, TLSClientConfig: &tls.Config{RootCAs: roots}}},
	})
	must(t, err)
	return websocket.NetConn(t.Context(), conn, websocket.MessageText)
}

// expectVisitor checks that a connection works, and that the broker knows where it is from.
func (s site) expectVisitor(t *testing.T, conn net.Conn) {
	c := stomptest.Wrap(t, conn).Connect().Subscribe("0", "/topic/a")
	c.Send("/topic/a", "hello")
	c.Message("hello")
	c.Write("nonsense\n\n\x00") // so that the broker logs the connection
	c.Next("ERROR")
	c.Close()
	if line := s.awaitClose(t, c.Connected.Get("session")); !strings.HasPrefix(line.Remote, visitor) {
		t.Errorf("the broker logged %+v", line)
	}
}

func TestBehindHAProxy(t *testing.T) {
	for _, version := range []string{"send-proxy", "send-proxy-v2"} {
		t.Run(version, func(t *testing.T) {
			s := startSite(t)
			s.startProxy(t, strings.Replace(s.haproxy, "send-proxy-v2", version, 1)+
				"listen stats\n mode http\n bind unix@"+filepath.Join(scratch, version)+"\n stats uri /\n", "haproxy", "-db", "-n", "100", "-f")
			awaitHealthy(t, filepath.Join(scratch, version))
			s.expectVisitor(t, s.dialWeb(t))
			conn, err := tls.DialWithDialer(visitorDialer, "tcp", s.front, &tls.Config{RootCAs: roots})
			must(t, err)
			s.expectVisitor(t, conn)
		})
	}
}

// awaitHealthy waits for HAProxy's statistics to show a health check that has passed.
func awaitHealthy(t *testing.T, socket string) {
	var stats []byte
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		conn, err := net.Dial("unix", socket)
		if err != nil {
			continue
		}
		_, _ = io.WriteString(conn, "GET /;csv HTTP/1.0\r\n\r\n")
		stats, _ = io.ReadAll(conn)
		if conn.Close(); strings.Contains(string(stats), "L7OK,200") {
			return
		}
	}
	t.Fatalf("no health check passed:\n%s", stats)
}

func TestBehindNginx(t *testing.T) {
	s := startSite(t)
	config := "daemon off; master_process off; pid nginx.pid; error_log stderr; events {} http { access_log off;"
	for _, use := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		config += use + "_temp_path .;"
	}
	s.startProxy(t, config+s.nginx+"}", "nginx", "-e", "stderr", "-p", ".", "-c")
	s.expectVisitor(t, s.dialWeb(t))
}
