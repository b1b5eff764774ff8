package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"
	"golang.org/x/crypto/bcrypt"

	"xtomp/internal/cluster"
	"xtomp/internal/stomptest"
)

func TestMain(m *testing.M) {
	// The pool of ants, which gnet imports, runs for the life of a process.
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

const destinations = `destination { name /topic/*; history 5; } destination { name /queue/*; min_delivery 1; }
	destination { name jobs; min_delivery 1; max_messages 2; stats on; }`

// A fixture is a broker and its admin server.
type fixture struct {
	*stomptest.Broker
	t      *testing.T
	server *Server
	url    string
	client http.Client
}

func start(t *testing.T, directives string) *fixture {
	cfg := stomptest.Config(t, destinations+directives)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	stomptest.Must(t, err)
	var member cluster.Member
	f := &fixture{Broker: stomptest.Serve(t, cfg, member.Join()), t: t, url: "http://" + l.Addr().String()}
	f.client = http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: stomptest.Patience}
	f.server = Serve(l, f.Broker.Broker, member.Link, cfg, zerolog.New(f.Log))
	t.Cleanup(f.server.Close)
	return f
}

// open makes a request such as "POST /path body", and checks its status.
func (f *fixture) open(request string, status int, headers ...string) (io.ReadCloser, http.Header) {
	f.t.Helper()
	parts := append(strings.SplitN(request, " ", 3), "")
	r, err := http.NewRequest(parts[0], f.url+parts[1], strings.NewReader(parts[2]))
	stomptest.Must(f.t, err)
	for _, header := range headers {
		switch name, value, _ := strings.Cut(header, ": "); name {
		case "Host":
			r.Host = value
		case "as":
			login, passcode, _ := strings.Cut(value, ":")
			r.SetBasicAuth(login, passcode)
		default:
			r.Header.Set(name, value)
		}
	}
	response, err := f.client.Do(r)
	stomptest.Must(f.t, err)
	f.t.Cleanup(func() { response.Body.Close() })
	if response.StatusCode != status {
		body, _ := io.ReadAll(response.Body)
		f.t.Fatalf("%.200s with %q: want %d, got %s: %.300s", request, headers, status, response.Status, body)
	}
	return response.Body, response.Header
}

// expect checks that the answer contains each of the texts, and returns it.
func (f *fixture) expect(request string, status int, texts ...string) string {
	f.t.Helper()
	body, _ := f.open(request, status)
	answer, err := io.ReadAll(body)
	stomptest.Must(f.t, err)
	for _, text := range texts {
		if !strings.Contains(string(answer), text) {
			f.t.Errorf("%.200s: want %.200q in %.2000s", request, text, answer)
		}
	}
	return string(answer)
}

func fetchPage[T any](f *fixture, path string) (p page[T]) {
	f.t.Helper()
	stomptest.Must(f.t, json.Unmarshal([]byte(f.expect("GET "+path, 200)), &p))
	return p
}

func TestHealthEndsWithTheBroker(t *testing.T) {
	f := start(t, "")
	f.expect("GET /healthz", 200, `{"status":"ok"}`)
	f.Stop()
	f.expect("GET /healthz", 503, "stopped")
	f.expect("GET /api/destinations", 503, "stopped")
}

func TestReadinessEndsFirst(t *testing.T) {
	f := start(t, "shutdown_delay 1m; admin_login ops; admin_passcode p;")
	f.expect("GET /readyz", 200, `{"status":"ok"}`)
	ctx, hurry := context.WithCancel(t.Context())
	defer hurry()
	go func() { _ = f.Shutdown(ctx) }()
	for f.Ready() {
		runtime.Gosched()
	}
	f.expect("GET /readyz", 503, "stopping")
	f.expect("GET /healthz", 200)
}

func TestABrokerWithoutNATSIsDegradedButUp(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	stomptest.Must(t, err)
	defer silent.Close()
	go func() {
		for c, err := silent.Accept(); err == nil; c, err = silent.Accept() {
			c.Close()
		}
	}()
	f := start(t, fmt.Sprintf("cluster { url nats://%s; } destination { name everywhere; min_delivery 1; shared on; }", silent.Addr()))
	f.expect("GET /api/destinations", 200, `{"name":"everywhere","kind":"queue","shared":true,`)
	f.expect("GET /api/connections", 200, `"matched":0`)
	f.expect("POST /api/purge?destination=everywhere", 409, "JetStream")
	f.expect("GET /api/peek?destination=everywhere", 409, "JetStream")
	f.expect("GET /healthz", 200, `{"status":"degraded","cluster":"disconnected"}`)
	f.expect("GET /metrics", 200, "\nxtomp_cluster_connected 0\n", "\nxtomp_cluster_reconnects_total 0\n")
	f.expect("GET /api/overview", 200, `"cluster":{"connected":false`)
}

func TestMetricsAndOverviewCount(t *testing.T) {
	f := start(t, "")
	c := f.Connect().Subscribe("0", "/topic/from-a-client")
	c.Send("/topic/from-a-client", "a")
	c.SendEach("jobs", "b", "c")
	c.Message("a")
	refused := f.Connect()
	refused.Write(stomptest.Send("jobs", "too many"))
	refused.Refused("q flup")

	text := f.expect("GET /metrics", 200, "# TYPE xtomp_messages_accepted_total counter\nxtomp_messages_accepted_total 3\n",
		"# TYPE xtomp_messages_stored gauge\nxtomp_messages_stored 2\n", "\nxtomp_messages_delivered_total 1\n",
		`xtomp_connections_closed_total{reason="q flup"} 1`, `xtomp_connections_closed_total{reason="tls"} 0`,
		`xtomp_destination_depth{destination="jobs"} 2`, `xtomp_destinations{kind="topic"} 1`, "\ngo_goroutines ", "\nprocess_open_fds ")
	if strings.Contains(text, "from-a-client") || strings.Contains(text, "xtomp_cluster") {
		t.Errorf("the metrics have too much:\n%s", text)
	}
	f.expect("GET /api/overview", 200, `"accepted":3,`, `"delivered":1,`, `"depth":2,`, `"opened":2,`, `"closes":{"q flup":1}`)
	f.Log.Await("q flup")
	f.expect("GET /api/closes", 200, `"reason":"q flup"`, "max_messages")
	f.expect("GET /debug/pprof/goroutine?debug=1", 200, "goroutine profile")
}

func TestOtherSitesAreRefused(t *testing.T) {
	f := start(t, "")
	f.Connect().Send("jobs", "precious")
	for _, header := range []string{
		"Origin: https://other.example", "Origin: null", "Origin: http://127.0.0.1:1", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site",
		"Host: rebound.example", "Host: localhost.rebound.example:80", "Host: 127.0.0.1.rebound.example",
	} {
		for _, request := range []string{"POST /api/purge?destination=jobs", "GET /api/peek?destination=jobs", "GET /metrics", "GET /debug/pprof/", "GET /"} {
			f.open(request, 403, header)
		}
	}
	f.open("GET /api/overview", 403, "Host: rebound.example", "Origin: http://rebound.example", "Sec-Fetch-Site: same-origin")
	f.open("GET /api/overview", 403, "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document")
	f.open("GET /api/purge?destination=jobs", 405)
	f.expect("GET /api/peek?destination=jobs", 200, "precious")

	for _, header := range []string{"Origin: " + f.url, "Host: LOCALHOST:9", "Host: [::1]:9", "Sec-Fetch-Site: same-origin"} {
		f.open("GET /api/overview", 200, header)
	}
	if _, h := f.open("GET /", 200, "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"); !strings.Contains(h.Get("Content-Security-Policy"), "frame-ancestors 'none'") {
		t.Errorf("the console's headers are %v", h)
	}
}

func TestCredentialsGuardAllButHealthAndFollowAReload(t *testing.T) {
	f := start(t, "admin_login ops; admin_passcode first;")
	for _, request := range []string{"GET /", "GET /console/main.js", "GET /metrics", "GET /api/overview", "GET /debug/pprof/"} {
		f.open(request, 200, "as: ops:first", "Host: broker.example")
		f.open(request, 401, "as: ops:wrong")
		f.open(request, 401, "as: other:first")
		f.open(request, 403, "as: ops:first", "Origin: https://other.example")
		if _, h := f.open(request, 401); !strings.HasPrefix(h.Get("WWW-Authenticate"), "Basic ") {
			t.Errorf("%s asked for no password", request)
		}
	}
	f.open("GET /healthz", 200)

	hash, err := bcrypt.GenerateFromPassword([]byte("second"), bcrypt.MinCost)
	stomptest.Must(t, err)
	f.server.Reload(stomptest.Config(t, fmt.Sprintf("admin_login ops; admin_passcode %q;", hash)))
	f.open("GET /metrics", 401, "as: ops:first")
	f.open("GET /metrics", 401, "as: ops:"+string(hash))
	f.open("GET /metrics", 200, "as: ops:second")
}

func TestConnectionsAreBounded(t *testing.T) {
	f := start(t, "")
	var clients []*stomptest.Client
	for range maxConnections + 1 {
		clients = append(clients, stomptest.Dial(t, f.server.Addr().String()))
	}
	clients[maxConnections].Closed()
	// It was not a timeout that closed it, since an older one is still served.
	clients[0].Write("GET /healthz HTTP/1.0\r\n\r\n")
	if answer, err := io.ReadAll(clients[0].Conn); !strings.Contains(string(answer), "200 OK") {
		t.Errorf("the first connection got %q (error: %v)", answer, err)
	}
}
