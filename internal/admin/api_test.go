package admin

import (
	"bufio"
	"io"
	"slices"
	"strings"
	"testing"

	"xtomp/internal/stomptest"
)

func TestNextLeadsThroughEveryPage(t *testing.T) {
	f := start(t, "")
	want := []string{"/queue/a&b=c", "/queue/b c", "/queue/é", "/queue/\uFFFD"}
	for _, name := range []string{want[0], want[1], want[2], "/queue/\xff"} {
		f.Connect().Send(name, "x")
	}
	var names []string
	for next := "/api/destinations?match=queue&limit=1"; next != ""; {
		p := fetchPage[destination](f, next)
		names, next = append(names, p.Items[0].Name), p.Next
	}
	if !slices.Equal(names, want) {
		t.Errorf("the pages had %q", names)
	}

	first := fetchPage[connection](f, "/api/connections?limit=3")
	if last := fetchPage[connection](f, first.Next); first.Matched != 4 || len(last.Items) != 1 || last.Next != "" {
		t.Errorf("the pages are %+v and %+v", first, last)
	}
	f.expect("GET /api/connections?order=behind", 200, `{"items":[],"matched":0}`)
	f.expect("GET /api/destinations?order=depth&limit=1", 200, `"kind":"queue","subscribers":0,"depth":1,"history":0,"accepted":1,"waiting":1,"unacknowledged":0`, `}],"matched":5}`)
}

func TestMistakesAreNamed(t *testing.T) {
	f := start(t, "")
	f.expect("GET /api/destinations?limit=0", 400, "limit must be a number from 1 to 1000")
	f.expect("GET /api/destinations?lmit=5", 400, "unknown parameter")
	f.expect("GET /api/destinations?match=%zz", 400, "malformed")
	f.expect("GET /api/destinations?order=size", 400, "order must be name or depth")
	f.expect("GET /api/connections?order=behind&after=3", 400, "after needs order=session")
	f.expect("GET /api/connections?after=-1", 400, "after must be a number")
	f.expect("GET /api/peek", 400, "destination is missing")
	f.expect("GET /api/peek?destination=nowhere", 404, "nowhere")
	f.expect("POST /api/purge?destination=/topic/a", 409, "is a topic")
	f.expect("DELETE /api/connections/abc", 400, "a session is a number")
	f.expect("DELETE /api/connections/99", 404, "session 99")
	f.expect("POST /api/send hello", 400, "must be JSON")
	f.expect(`POST /api/send {"destination":"jobs"} {}`, 400, "more follows")
	f.expect(`POST /api/send {"body":"x"}`, 400, "destination is missing")
	f.expect(`POST /api/send {"destination":"jobs","login":"a\nb"}`, 400, "line break")
	f.expect(`POST /api/send {"destination":"nowhere"}`, 422, `"reason":"destination unknown"`)
	f.expect(`POST /api/send {"destination":"jobs","body":"`+strings.Repeat("x", 2<<20)+`"}`, 422, `"reason":"msg flup"`)
	f.expect(`POST /api/send {"body":"`+strings.Repeat("x", maxRequest)+`"}`, 413, "at most")
	f.expect(`POST /api/watch {"destination":"jobs"}`, 409, "peek instead")
	f.expect(`POST /api/watch {"destination":"/queue/*"}`, 422, "destination unknown")
}

func TestPeekPurgeAndClose(t *testing.T) {
	f := start(t, "")
	c := f.Connect()
	c.Send("/queue/a", "text", "colour:red")
	c.Send("/queue/a", "\xff\xfe")
	c.Send("/queue/a", strings.Repeat("€", maxShown))
	items := fetchPage[message](f, "/api/peek?destination=/queue/a").Items
	if *items[0].Body != "text" || items[0].Headers["colour"] != "red" || items[0].Truncated || string(items[1].BodyBase64) != "\xff\xfe" ||
		!items[2].Truncated || *items[2].Body != strings.Repeat("€", maxShown/3) {
		t.Errorf("a peek gave %.200v", items)
	}
	f.expect("POST /api/purge?destination=/queue/a", 200, `{"purged":3}`)
	f.expect("GET /api/peek?destination=/queue/a", 200, `"items":[]`)
	f.Log.Await("an operator purged")

	f.expect("DELETE /api/connections/"+c.Connected.Get("session"), 200)
	c.Refused("blocked")
}

func TestSendIsAnOrdinaryClient(t *testing.T) {
	f := start(t, "compat on; account { name ann; passcode p; read *; write /topic/a; }")
	c := f.Connect("login:ann", "passcode:p").Subscribe("0", "/topic/a")
	f.expect(`POST /api/send {"destination":"/topic/a"}`, 422, `"reason":"auth err"`)
	f.expect(`POST /api/send {"destination":"/topic/b","login":"ann","passcode":"p"}`, 422, `"reason":"blocked"`)
	f.expect(`POST /api/send {"destination":"/topic/a","body":"a\u0000b","headers":{"note":"x\ny","destination":"jobs"},"login":"ann","passcode":"p"}`, 200)
	c.Message("a\x00b", `note:x\ny`)
}

func TestWatchStreamsUpToItsLimit(t *testing.T) {
	f := start(t, "")
	c := f.Connect()
	c.Send("/topic/a", "earlier")
	body, _ := f.open(`POST /api/watch {"destination":"/topic/a","headers":{"last":"1"}}`, 200)
	stream := bufio.NewReader(body)
	c.Send("/topic/a", "live")
	for _, want := range []string{`"body":"earlier"`, `"body":"live"`} {
		if line, err := stream.ReadString('\n'); !strings.Contains(line, want) {
			t.Fatalf("want %s, got %q (error: %v)", want, line, err)
		}
	}
	c.SendEach("/topic/a", slices.Repeat([]string{"more"}, maxMessages)...)
	if rest, err := io.ReadAll(stream); err != nil || strings.Count(string(rest), "\n") != maxMessages-2 {
		t.Errorf("the rest is %q (error: %v)", rest, err)
	}
}

func TestWatchesAreBoundedAndHearOfAShutdown(t *testing.T) {
	f := start(t, "")
	const request = `POST /api/watch {"destination":"/topic/>"}`
	var body io.Reader
	for range maxWatches {
		body, _ = f.open(request, 200)
	}
	f.expect(request, 429, "watches are open")
	f.Stop()
	rest, err := io.ReadAll(body)
	stomptest.Must(t, err)
	if !strings.Contains(string(rest), `"reason":"shutdown"`) {
		t.Errorf("the stream ended with %q", rest)
	}
}
