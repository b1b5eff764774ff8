package admin

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"xtomp/internal/stomptest"
)

const annAndBob = "account { name Ann; passcode p; } account { name bob; passcode p; }"

func TestConnectionsCanBeFound(t *testing.T) {
	f := start(t, annAndBob)
	ann, bob := f.Connect("login:Ann", "passcode:p"), f.Connect("login:bob", "passcode:p")
	for _, id := range numbered(20) {
		bob.Subscribe(id, "/topic/T"+id, "ack:client")
	}
	for query, want := range map[string]string{
		"match=+aNN+": "Ann", "match=" + ann.Conn.LocalAddr().String(): "Ann", "match=nobody": "",
		"destination=/topic/T19": "bob", "destination=/topic/T": "", "destination=/topic/T19&match=ann": "",
	} {
		got := ""
		for _, c := range fetchPage[connection](f, "/api/connections?"+query).Items {
			got += c.User
		}
		if got != want {
			t.Errorf("%s found %q, want %q", query, got, want)
		}
	}
	first := fetchPage[subscription](f, "/api/connections/"+bob.Connected.Get("session")+"/subscriptions?match=t1&limit=10")
	f.expect("GET "+first.Next, 200, `{"items":[{"id":"19","destination":"/topic/T19","acknowledges":true}],"matched":1}`)
	f.expect("GET /api/destinations?match=+t19", 200, `"matched":1`)
}

func TestOpenedTellsASessionFromItsNamesake(t *testing.T) {
	f := start(t, "")
	c := f.Connect()
	opened := fetchPage[connection](f, "/api/connections").Items[0].Opened
	at := func(t time.Time) string {
		return "/api/connections/" + c.Connected.Get("session") + "?opened=" + url.QueryEscape(t.Format(time.RFC3339Nano))
	}
	f.expect("DELETE "+at(opened.Add(-time.Hour)), 404, "another client's")
	f.expect("DELETE "+at(opened)+"x", 400, "opened must be a time")
	f.expect("GET "+at(opened), 200, `"closing":false`)
	f.expect("DELETE "+at(opened), 200)
	c.Refused("blocked")
}

func TestKick(t *testing.T) {
	f := start(t, annAndBob)
	ann, bob := f.Connect("login:Ann", "passcode:p"), f.Connect("login:bob", "passcode:p")
	f.expect("POST /api/kick?for=10m", 400, "user is missing")
	f.expect("POST /api/kick?user=Ann&for=10", 400, "such as 30s")
	f.expect("POST /api/kick?user=Ann&for=-1s", 400, "such as 30s")
	f.expect("POST /api/kick?user=Ann&for=10m", 200, `{"closed":1}`)
	ann.Refused("blocked")
	bob.Sync()
	f.expect(`POST /api/send {"destination":"jobs","login":"Ann","passcode":"p"}`, 422, `"reason":"blocked"`)
	f.expect("POST /api/kick?user=Ann", 200)
	f.Connect("login:Ann", "passcode:p")
}

func TestDepthIsSplit(t *testing.T) {
	f := start(t, "")
	f.Connect().SendEach("jobs", "a", "b")
	f.expect("GET /api/peek?destination=jobs&limit=1", 200, `"matched":2`)
	c := f.Connect()
	c.Write(stomptest.Subscribe("0", "jobs", "ack:client", "prefetch-count:1"))
	c.Message("a")
	f.expect("GET /api/destination?destination=jobs", 200, `"depth":2`, `"waiting":1,"unacknowledged":1`)
	f.expect("GET /metrics", 200, `xtomp_destination_waiting{destination="jobs"} 1`, `xtomp_destination_unacknowledged{destination="jobs"} 1`)
	for deadline := time.Now().Add(stomptest.Patience); strings.Contains(f.expect("GET /metrics", 200), `oldest_seconds{destination="jobs"} 0`+"\n"); {
		if time.Now().After(deadline) {
			t.Fatal("the messages do not age")
		}
	}
}

func TestEachTemplateExportsItsDeepestHundred(t *testing.T) {
	f := start(t, "destination { name /a/*; min_delivery 1; stats on; } destination { name /b/*; min_delivery 1; stats on; }")
	c := f.Connect()
	for _, n := range numbered(250) {
		c.Write(stomptest.Send("/a/"+n, ""))
	}
	for _, name := range []string{"/a/99", "/b/\xff", "/b/\xfe", `/b/"quoted"`, "/queue/unwatched"} {
		c.Send(name, "")
	}
	text := f.expect("GET /metrics", 200, `depth{destination="/a/99"} 2`, "depth{destination=\"/b/\uFFFD\"} 1", `depth{destination="/b/\"quoted\""} 1`)
	if n := strings.Count(text, `depth{destination="/a/`); n != 100 || strings.Contains(text, "unwatched") {
		t.Errorf("%d of /a/* are in:\n%s", n, text)
	}
}

func TestPresenceAndLatestValuesAreShown(t *testing.T) {
	f := start(t, "destination { name /room; presence on; last_value on; }")
	watcher := f.Connect().Subscribe("0", "/xtomp/presence/room")
	f.Connect().Send("/room", "newest")
	f.Connect().Write(stomptest.Subscribe("0", "/room"), stomptest.Subscribe("1", "/room"))
	for told := ""; !strings.Contains(told, `"count":1`); {
		told = watcher.Next("MESSAGE").Body
	}
	f.expect("GET /api/destination?destination=/room", 200, `"retained":1,"presence":true,"members":1`)
	f.open(`POST /api/watch {"destination":"/xtomp/presence/room"}`, 200)
	f.expect("POST /api/purge?destination=/room", 200, `{"purged":1}`)
}

func TestAWatchTakesNoMessageFromAQueueInAnyDialect(t *testing.T) {
	for dialect, names := range map[string][]string{
		"activemq": {"/queue/>", "a.*", "news.a", "/topic/a,/queue/b"},
		"rabbitmq": {"/queue/*", "a.*", "news.a", "/amq/queue/a"},
	} {
		f := start(t, "destination { name news.*; } destination { name news; } destination { name /amq/*; } dialect "+dialect+";")
		for _, name := range names {
			f.expect(fmt.Sprintf(`POST /api/watch {"destination":%q}`, name), 409, "would take")
		}
		f.open(`POST /api/watch {"destination":"news"}`, 200)
		f.open(`POST /api/watch {"destination":"/topic/a.*"}`, 200)
	}
}

func TestFaultsAndFrames(t *testing.T) {
	off := start(t, "")
	for _, request := range []string{"GET /api/faults", `POST /api/faults {"on":"send","do":"drop"}`, "DELETE /api/faults", "GET /api/frames"} {
		off.expect(request, 409, "faults on")
	}

	f := start(t, "faults on; record 10;")
	f.expect("GET /api/overview", 200, `"faults":true`)
	f.expect(`POST /api/faults {"on":"send","do":"explode"}`, 400, "explode")
	f.expect(`POST /api/faults {"on":"send"}`, 400, "do")
	f.expect(`POST /api/faults null`, 400)
	f.expect(`POST /api/faults {"on":"send","do":"error","word":"q flup","after":1}`, 200, `"id":1`)
	c := f.Connect("login:ann", "passcode:hidden")
	c.Send("/topic/a", "first", "kind:x")
	c.Write(stomptest.Send("/queue/a", "second"))
	c.Refused("q flup")
	f.expect("GET /api/faults", 200, `"hits":1`, `"matched":2`)
	f.expect("DELETE /api/faults?id=2", 400, "unknown parameter")
	f.expect("DELETE /api/faults/1", 200)
	f.expect("DELETE /api/faults/1", 404)

	f.expect("GET /api/frames?command=send&destination=/topic/*", 200, `"user":"ann","command":"SEND","headers":{`, `"kind":"x"`, `"body":"first"}],"matched":1`)
	f.expect("GET /api/frames?limit=1", 200, `"body":"second"}],"matched":3`)
	if all := f.expect("GET /api/frames", 200, "CONNECT"); strings.Contains(all, "hidden") {
		t.Errorf("a passcode is in %s", all)
	}
	f.expect("DELETE /api/frames", 200)
	f.expect("GET /api/frames", 200, `{"items":[],"matched":0}`)
}

func TestScheduledMessagesAreShown(t *testing.T) {
	f := start(t, "compat on;")
	c := f.Connect()
	c.Send("/topic/a", "hourly", "AMQ_SCHEDULED_DELAY:600000", "AMQ_SCHEDULED_PERIOD:3600000", "AMQ_SCHEDULED_REPEAT:3")
	c.Send("/topic/a", "once", "AMQ_SCHEDULED_DELAY:900000")
	p := fetchPage[scheduledMessage](f, "/api/scheduled?destination=/topic/a&limit=1")
	m := p.Items[0]
	if _, numbered := m.Headers["message-id"]; p.Matched != 2 || *m.Body != "hourly" || m.Due < 500 || m.Due > 601 || m.Period != 3600 || m.Repeats != 3 || numbered {
		t.Errorf("of %d, the first is %+v", p.Matched, m)
	}
	f.expect("POST /api/purge?destination=/topic/a", 200, `{"purged":2}`)
	f.expect("GET /api/scheduled?destination=/topic/a", 200, `{"items":[],"matched":0}`)
}

func TestAnAbandonedSubscriptionCanBeDeleted(t *testing.T) {
	const queue = "/api/destination?destination=/xtomp/subscription/client/shop/audit"
	f := start(t, annAndBob+"compat on;")
	ann := f.Connect("login:Ann", "passcode:p", "client-id:shop").Subscribe("0", "/topic/a", "activemq.subscriptionName:audit")
	f.expect("DELETE "+queue, 409, "has subscribers")
	ann.Do("UNSUBSCRIBE", "id:0")
	ann.Send("/topic/a", "unwanted")
	f.expect("DELETE /api/destination?destination=jobs", 409, "not a durable queue")
	f.expect("DELETE "+queue, 200)
	ann.Send("/topic/a", "unheard")
	f.expect("GET /api/destinations?feed=/topic/a", 200, `"matched":0`)
	f.expect("GET /api/overview", 200, `"depth":0`)
}
