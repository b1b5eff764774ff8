package ws

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"unicode"
)

// opening returns a browser's upgrade request, with the key of RFC 6455's example.
func opening(headers ...string) string {
	return strings.Join(slices.Concat([]string{
		"GET /any/path?x=1 HTTP/1.1", "Host: broker", "Connection: keep-alive, Upgrade", "Upgrade: websocket",
		"Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==",
	}, headers), "\r\n") + "\r\n\r\n"
}

func edited(from, to string) string { return strings.Replace(opening(), from, to, 1) }

type answer struct {
	outcome       Outcome
	reply, reason string
}

// upgrade feeds in to a new Upgrade in pieces of this size.
func upgrade(t *testing.T, in string, size int, origins ...string) (a answer, consumed int) {
	t.Helper()
	var u Upgrade
	for piece := range slices.Chunk([]byte(in), size) {
		n, got := u.Feed(piece, &Site{Origins: origins})
		consumed += n
		if got.Outcome != More {
			if u.Retained() != 0 {
				t.Errorf("a finished request holds %d bytes", u.Retained())
			}
			return answer{got.Outcome, string(got.Reply), got.Reason}, consumed
		}
		if n != len(piece) || u.Retained() < consumed || u.Retained() > maxRequest {
			t.Fatalf("took %d of %d bytes, and holds %d after %d", n, len(piece), u.Retained(), consumed)
		}
		clear(piece)
	}
	return answer{}, consumed
}

// parsed returns the reply as net/http reads it.
func (a answer) parsed(t *testing.T) (status int, header http.Header, body string) {
	t.Helper()
	r, err := http.ReadResponse(bufio.NewReader(strings.NewReader(a.reply)), nil)
	if err != nil {
		t.Fatalf("reply %q: %v", a.reply, err)
	}
	defer r.Body.Close()
	text, err := io.ReadAll(r.Body)
	if err != nil {
		t.Fatalf("reply %q: %v", a.reply, err)
	}
	return r.StatusCode, r.Header, string(text)
}

func TestUpgradeAtEverySplit(t *testing.T) {
	in := opening() + "\x81\r\n\r\n"
	for size := 1; size <= len(in); size++ {
		a, consumed := upgrade(t, in, size)
		status, header, _ := a.parsed(t)
		if a.outcome != Accepted || consumed != len(opening()) || status != http.StatusSwitchingProtocols ||
			header.Get("Sec-WebSocket-Accept") != "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=" {
			t.Fatalf("pieces of %d gave %+v after %d bytes", size, a, consumed)
		}
	}
}

func TestStatuses(t *testing.T) {
	cookie := "Cookie: " + strings.Repeat("x", maxRequest-len(opening("Cookie: ")))
	for name, c := range map[string]struct {
		in      string
		outcome Outcome
		status  int
	}{
		"lower case and bare LF": {"GET / HTTP/1.1\n" + strings.ToLower(strings.SplitN(opening(), "\n", 2)[1]), Accepted, 101},
		"largest":                {opening(cookie), Accepted, 101},
		"upgrade on any path":    {edited("/any/path", "/health_check"), Accepted, 101},
		"health":                 {"GET /health_check HTTP/1.1\r\nHost: x\r\n\r\n", Answered, 200},
		"health, old style":      {"GET /health_check?t=1 HTTP/1.0\n\n", Answered, 200},
		"two Connection lines":   {opening("Connection: keep-alive"), Accepted, 101},
		"health by OPTIONS":      {"OPTIONS /health_check HTTP/1.0\r\n\r\n", Answered, 200},
		"health, absolute form":  {"GET http://a.example:80/health_check?x HTTP/1.1\r\n\r\n", Answered, 200},
		"no Connection":          {edited("keep-alive, Upgrade", "close"), Refused, 400},
		"too large":              {opening(cookie + "x"), Refused, 431},
		"endless line":           {strings.Repeat("G", maxRequest+1), Refused, 431},
		"not HTTP":               {"HELLO\n", Refused, 400},
		"a page":                 {"GET /health_checks HTTP/1.1\r\nHost: x\r\n\r\n", Refused, 426},
		"POST":                   {edited("GET", "POST"), Refused, 405},
		"HTTP/1.0":               {edited("1.1", "1.0"), Refused, 400},
		"old WebSocket":          {edited("13", "8"), Refused, 426},
		"no key":                 {edited("-Key", "-Door"), Refused, 400},
		"no host":                {edited("Host", "Guest"), Refused, 400},
		"not a header":           {opening("nonsense"), Refused, 400},
		"one bad origin of two":  {opening("Origin: http://localhost", "origin: http://a.example\x1b"), Refused, 403},
	} {
		t.Run(name, func(t *testing.T) {
			a, _ := upgrade(t, c.in, 1000)
			status, header, body := a.parsed(t)
			if a.outcome != c.outcome || status != c.status {
				t.Fatalf("got %+v", a)
			}
			if c.outcome == Refused && (a.reason == "" || body != a.reason+"\n" || strings.ContainsFunc(a.reason, unicode.IsControl)) {
				t.Errorf("the body is %q and the reason %q", body, a.reason)
			}
			if status == http.StatusUpgradeRequired && header.Get("Sec-WebSocket-Version") != "13" {
				t.Errorf("%q names no version", a.reply)
			}
		})
	}
}

func TestHEADGetsNoBody(t *testing.T) {
	for path, status := range map[string]string{"/health_check": "200", "/": "405"} {
		a, _ := upgrade(t, "HEAD "+path+" HTTP/1.1\r\n\r\n", 1)
		if !strings.HasPrefix(a.reply, "HTTP/1.1 "+status) || !strings.HasSuffix(a.reply, "\r\n\r\n") {
			t.Errorf("got %+v", a)
		}
	}
}

// ask returns a site's answer to a whole request, and the reply's status, header and body.
func ask(t *testing.T, site Site, in string) (a Answer, status int, header http.Header, body string) {
	t.Helper()
	_, a = new(Upgrade).Feed([]byte(in), &site)
	status, header, body = answer{reply: string(a.Reply)}.parsed(t)
	return a, status, header, body
}

func TestAnyPageMayReadTheHealthCheck(t *testing.T) {
	for stopping, want := range map[bool]int{false: 200, true: 503} {
		_, status, h, _ := ask(t, Site{Server: "xtomp/1", Stopping: stopping}, "GET /health_check HTTP/1.1\r\nOrigin: https://a.example\r\n\r\n")
		if status != want || h.Get("Server") != "xtomp/1" || h.Get("Access-Control-Allow-Origin") != "*" || h.Get("Access-Control-Expose-Headers") != "server" {
			t.Errorf("got %d with %v", status, h)
		}
	}
}

func TestForwardedForJoinsItsLines(t *testing.T) {
	if a, _, _, _ := ask(t, Site{}, opening("X-Forwarded-For: a, b", "x-forwarded-for: c")); a.ForwardedFor != "a, b,c" {
		t.Errorf("got %q", a.ForwardedFor)
	}
}

func TestBestSubprotocolIsEchoed(t *testing.T) {
	for offer, want := range map[string]string{
		"stomp": "stomp", "v10.stomp, v11.stomp": "v11.stomp", "mqtt,v12.stomp,stomp": "v12.stomp", "mqtt": "",
		"stomp\r\nSec-WebSocket-Protocol: v12.stomp": "v12.stomp",
	} {
		a, _ := upgrade(t, opening("Sec-WebSocket-Protocol: "+offer), 1000)
		if _, header, _ := a.parsed(t); a.outcome != Accepted || strings.Join(header.Values("Sec-WebSocket-Protocol"), ",") != want {
			t.Errorf("%q gave %q", offer, a.reply)
		}
	}
}

func TestOrigins(t *testing.T) {
	for _, c := range []struct{ list, pass, fail string }{
		{"", "http://localhost:5173 https://127.0.0.2 http://[::1]:80 http://app.localhost",
			"null https://a.example http://localhost.a.example http://127.0.0.1.a.example http://localhost@a.example http://%"},
		{"*", "https://a.example null", ""},
		{"file:// capacitor://localhost wss://a.example", "file:// FILE:/// capacitor://localhost wss://a.example:443", "null file://a ionic://localhost"},
		{"https://a.example HTTP://B.example:80/ https://c.example:443", "https://a.example http://b.example https://c.example",
			"http://a.example https://a.example:8443 https://a.example.d.example https://x.a.example http://localhost *"},
	} {
		for want, origins := range map[Outcome]string{Accepted: c.pass, Refused: c.fail} {
			for origin := range strings.FieldsSeq(origins) {
				if a, _ := upgrade(t, opening("Origin: "+origin), 1000, strings.Fields(c.list)...); a.outcome != want {
					t.Errorf("%s against %q gave %q", origin, c.list, a.reply)
				}
			}
		}
	}
}

func TestValidOrigin(t *testing.T) {
	for want, origins := range map[bool]string{
		true:  "* null file:// file:/// app://. chrome-extension://abc HTTPS://A.example:443/ http://[::1]:8000",
		false: "a.example https:// https://a.example/path https://ann@a.example https://a.example?x file:///home ://",
	} {
		for origin := range strings.FieldsSeq(origins) {
			if ValidOrigin(origin) != want {
				t.Errorf("%s should give %v", origin, want)
			}
		}
	}
}

func TestLooksLikeHTTP(t *testing.T) {
	for c := range 256 {
		if want := bytes.Contains([]byte("GHPO"), []byte{byte(c)}); LooksLikeHTTP(byte(c)) != want {
			t.Errorf("%q should give %v", byte(c), want)
		}
	}
}

func FuzzUpgrade(f *testing.F) {
	f.Add(opening("Origin: http://localhost", "Sec-WebSocket-Protocol: stomp")+"data", uint8(0))
	f.Add("GET /health_check HTTP/1.0\n\n", uint8(5))
	f.Fuzz(func(t *testing.T, in string, size uint8) {
		whole, consumed := upgrade(t, in, len(in)+1)
		split, consumedSplit := upgrade(t, in, int(size)+1)
		if whole != split || whole.outcome == Accepted && consumed != consumedSplit {
			t.Fatalf("got %+v, but in one piece %+v", split, whole)
		}
		if whole.outcome == Refused {
			if status, _, _ := whole.parsed(t); status/100 != 4 || strings.ContainsFunc(whole.reason, unicode.IsControl) {
				t.Fatalf("refused with %q", whole.reply)
			}
		}
	})
}
