package publish

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"xtomp/internal/stomptest"
	"xtomp/limits"
)

func TestMain(m *testing.M) {
	// The pool of ants, which gnet imports, runs for the life of a process.
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

const ndjson = "Content-Type: application/x-ndjson"

// A fixture is a broker and its publish listener.
type fixture struct {
	*stomptest.Broker
	t      *testing.T
	server *Server
}

func start(t *testing.T, directives string) fixture {
	cfg := stomptest.Config(t, directives+`destination { name /topic/*; } destination { name private; web_write_block on; }
		destination { name jobs; min_delivery 1; max_messages 2; max_message_size 10; }`)
	f := fixture{Broker: stomptest.Serve(t, cfg), t: t}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	stomptest.Must(t, err)
	f.server = Serve(l, f.Broker.Broker, cfg, zerolog.New(f.Log))
	t.Cleanup(f.server.Close)
	return f
}

// An answer is a response's status, and what its body says.
type answer struct {
	failure
	t      *testing.T
	status int
}

func (f fixture) request(method, path string, body io.Reader, headers ...string) answer {
	f.t.Helper()
	r, err := http.NewRequest(method, "http://"+f.server.Addr().String()+path, body)
	stomptest.Must(f.t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: stomptest.Patience}
	response, err := client.Do(r)
	stomptest.Must(f.t, err)
	defer response.Body.Close()
	a := answer{t: f.t, status: response.StatusCode}
	if a.status != http.StatusNoContent {
		stomptest.Must(f.t, json.NewDecoder(response.Body).Decode(&a.failure))
	}
	return a
}

func (f fixture) post(destination, body string, headers ...string) answer {
	f.t.Helper()
	return f.request(http.MethodPost, "/publish?destination="+destination, strings.NewReader(body), headers...)
}

// stream posts a body that stays open until the test ends, after this much of it.
func (f fixture) stream(destination, beginning string, headers ...string) answer {
	f.t.Helper()
	rest, w := io.Pipe()
	defer w.Close()
	return f.request(http.MethodPost, "/publish?destination="+destination, io.MultiReader(strings.NewReader(beginning), rest), headers...)
}

func (a answer) accepts() {
	a.t.Helper()
	a.is(http.StatusNoContent, "", 0, "")
}

func (a answer) is(status int, reason limits.Word, accepted int64, text string) {
	a.t.Helper()
	if a.status != status || a.Reason != reason || a.Accepted != accepted || !strings.Contains(a.Error, text) {
		a.t.Errorf("want %d, %q, %d accepted and %q; got %d and %+v", status, reason, accepted, text, a.status, a.failure)
	}
}

func basic(credentials string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

func TestTheBodyIsTheMessage(t *testing.T) {
	f := start(t, "")
	c := f.Connect().Subscribe("0", "/topic/a")
	f.post("/topic/a", "a\x00\xff", "Content-Type: image/png").accepts()
	c.Message("a\x00\xff", "content-type:image/png")
	f.post("/topic/a", "").accepts()
	c.Message("")
	chunked := io.MultiReader(strings.NewReader("no\x00length"))
	f.request(http.MethodPost, "/publish?destination=/topic/a", chunked).accepts()
	c.Message("no\x00length")
}

func TestRecordsAreMessages(t *testing.T) {
	f := start(t, "")
	c := f.Connect().Subscribe("0", "/topic/a")
	f.post("/topic/a", "\uFEFF"+`{"headers":{"n":1,"receipt":"goodbye","destination":"jobs"},"body":"a"}`+"\r\n\r\n"+`{"body_base64":"AP8="}`,
		"Content-Type: Application/X-NDJSON; charset=utf-8").accepts()
	c.Message("a", "n:1")
	c.Message("\x00\xff")

	// More than any buffer holds, in both directions.
	f.post("/topic/b", strings.Repeat(`{"body":"x"}`+"\n", 30_000), ndjson).accepts()
	if totals, err := f.Totals(); totals.Accepted != 30_002 {
		t.Errorf("%d were accepted (error: %v)", totals.Accepted, err)
	}
}

func TestARefusalSaysHowManyWereAccepted(t *testing.T) {
	f := start(t, "")
	const record = `{"body":"x"}` + "\n"
	f.post("/topic/a", record+"\n"+"oops\n"+record, ndjson).is(400, limits.Syntax, 1, "line 3")
	f.stream("jobs", strings.Repeat(record, 3), ndjson).is(503, limits.QueueFull, 2, "max_messages")
	f.Stop()
	if a := f.post("jobs", "late"); a.status != 503 || a.Accepted != 0 {
		t.Errorf("a stopped broker answered %+v", a)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	f := start(t, "")
	f.request(http.MethodGet, "/metrics", nil).is(404, limits.Syntax, 0, "only POST /publish")
	f.request(http.MethodGet, "/publish?destination=jobs", nil).is(405, limits.Syntax, 0, "only POST")
	f.post("", "").is(400, limits.DestinationUnknown, 0, "missing")
	f.post("%zz", "").is(400, limits.Syntax, 0, "malformed")
	f.post("jobs&priority=9", "").is(400, limits.Syntax, 0, "only parameter")
	f.post("jobs", "", "Content-Encoding: gzip").is(415, limits.Syntax, 0, "gzip")
	f.post("nowhere%0Aid:1", "").is(404, limits.DestinationUnknown, 0, `nowhere\nid:1`)
	f.post("jobs", "eleven long").is(413, limits.MessageFull, 0, "max_message_size")

	large := strings.Repeat("x", 1<<20+1)
	f.post("/topic/a", large).is(413, limits.MessageFull, 0, "max_message_size")
	f.stream("/topic/a", large).is(413, limits.MessageFull, 0, "max_message_size")
	f.stream("/topic/a", strings.Repeat(large, 7), ndjson).is(413, limits.MessageFull, 0, "line 1")
}

func TestCredentialsAndRulesAreThoseOfConnect(t *testing.T) {
	f := start(t, `account { name ann; passcode "p:q"; write /topic/ann; }`)
	f.post("/topic/ann", "").is(401, limits.BadLogin, 0, "")
	f.post("/topic/ann", "", basic("ann:wrong")).is(401, limits.BadLogin, 0, "")
	f.post("/topic/ann", "", basic("ann:p:q\n")).is(401, limits.BadLogin, 0, "line break")
	f.post("/topic/ann", "", "Authorization: Digest x").is(401, limits.BadLogin, 0, "Basic or Bearer")
	f.post("/topic/bob", "", basic("ann:p:q")).is(403, limits.Blocked, 0, "/topic/bob")
	f.post("/topic/ann", "", basic("ann:p:q")).accepts()
}

func TestOnlyTheSitesOwnPagesMayPublish(t *testing.T) {
	f := start(t, "websockets_origin https://app.example;")
	for _, headers := range [][]string{
		{"Origin: https://other.example"}, {"Origin: null"}, {"Sec-Fetch-Site: cross-site"},
		{"Origin: https://app.example", "Sec-Fetch-Site: same-site"},
		{"Origin: http://rebound.example", "Sec-Fetch-Site: same-origin"},
	} {
		f.post("/topic/a", "", headers...).is(403, limits.Blocked, 0, "other sites")
	}
	f.post("/topic/a", "", "Origin: https://app.example", "Sec-Fetch-Site: same-origin").accepts()
	f.post("private", "", "Origin: https://app.example", "Sec-Fetch-Site: same-origin").is(403, limits.Blocked, 0, "web_write_block")
	f.post("private", "").accepts()
}

func TestTheAddressIsTheClients(t *testing.T) {
	f := start(t, "set_real_ip_from 127.0.0.0/8;")
	f.post("nowhere", "", "X-Forwarded-For: 192.0.2.7").is(404, limits.DestinationUnknown, 0, "nowhere")
	if remote := f.Log.Await("destination unknown")["remote"]; !strings.HasPrefix(fmt.Sprint(remote), "192.0.2.7") {
		t.Errorf("the log has the address %v", remote)
	}
}

func TestAStalledBodyTimesOut(t *testing.T) {
	f := start(t, "")
	f.server.Reload(stomptest.Config(t, "timeout 1s;"))
	f.stream("/topic/a", "half").is(408, limits.Timeout, 0, "no whole message")
}

func TestArrivingBodiesShareABudget(t *testing.T) {
	f := start(t, "")
	const size = 1000
	f.server.buffered.SetLimit(size * 2)
	for range 5 {
		f.post("/topic/a", strings.Repeat("x", size)).accepts()
	}
	f.post("/topic/a", fmt.Sprintf("%*s", 2*size, "")).is(503, limits.QueueFull, 0, "max_memory")
}
