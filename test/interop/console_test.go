//go:build interop

package interop

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/nats-io/nats-server/v2/server"

	"xtomp/internal/stomptest"
)

const annAndBob = "account { name Ann; passcode p; } account { name bob; passcode p; }"

func (c *consoleTab) logIn(user string) *stomptest.Client {
	return c.Connect("login:"+user, "passcode:p")
}

func countTo(n int) (bodies []string) {
	for i := range n {
		bodies = append(bodies, "m"+strconv.Itoa(i+1))
	}
	return bodies
}

func TestConsoleShowsMarkupAsText(t *testing.T) {
	const markup = `<img src=x onerror="alert(1)" class=planted><b class=planted>bold`
	c := newConsoleTab(t, fmt.Sprintf("account { name %q; passcode p; }", markup))
	client := c.logIn(markup).Subscribe("0", "/topic/"+markup)
	client.Send("/queue/"+markup, "body "+markup, "note:"+markup)
	refused := c.logIn(markup)
	refused.Write(stomptest.Send(markup, ""))
	refused.Refused("destination unknown")

	c.open("")
	c.shows("#closes", "<b class=planted>")
	c.shows("#destinations", "/queue/"+markup)
	c.enter("#connections [name=order]", "session")
	c.shows("#connections", "/topic/"+markup)
	c.shows("#memory output", "of ")
	c.counts(".gauge canvas", 4)

	c.enter("#try [name=destination]", "/topic/"+markup)
	c.enter("#try [name=login]", markup)
	c.enter("#try [name=passcode]", "p")
	c.enter("#try [name=body]", "sent "+markup)
	c.click("#try [name=watch]")
	c.shows("#outcome", "Watching /topic/"+markup)
	c.click("#try [name=send]")
	client.Message("sent " + markup)
	c.shows("#watched", "sent "+markup)
	c.counts(".planted", 0)

	c.click("#destinations tbody a")
	c.shows("#waiting", "body "+markup)
	c.click("#waiting summary")
	c.shows("#waiting", "note:"+markup)
	c.counts(".planted", 0)
}

func TestConsoleFindsAndKicksAClient(t *testing.T) {
	c := newConsoleTab(t, annAndBob)
	for range 60 {
		c.logIn("bob")
	}
	ann := c.logIn("Ann")
	for i := range 60 {
		ann.Subscribe(fmt.Sprintf("%02d", i), fmt.Sprintf("/topic/T%02d", i))
	}
	c.open("")
	c.enter("#connections [name=match]", " aNN ")
	c.shows("#connections tbody", "Ann @ 127.0.0.1", "and 58 more")
	c.counts("#connections tbody tr", 1)

	c.enter("#destinations [name=match]", " t59 ")
	c.counts("#destinations tbody tr", 1)
	c.click("#destinations td.n a")
	c.shows("#connections", "Subscribers", "Ann @", "1–1 of 1")
	c.click("#connections tbody a")
	c.shows("#subscriptions", "1–50 of 60")

	c.open(c.read("location.hash"))
	c.click("#subscriptions [name=next]")
	c.shows("#subscriptions tbody", "/topic/T59")
	c.click("#connection [name=kick]")
	c.confirm("Kick Ann?")
	c.dismiss("Closed 1 connection.", "10 minutes")
	ann.Refused("blocked")

	c.goTo("#closes")
	c.click("#closes [name=let]")
	c.confirm("Let Ann back in?")
	c.Log.Await(`"for":"0s"`)
	c.logIn("Ann")
}

func TestConsoleReturnsDeadLettersAndExplainsAPurge(t *testing.T) {
	c := newConsoleTab(t, "")
	worker := c.Connect()
	worker.SendEach("/queue/jobs", countTo(25)...)
	worker.Write(stomptest.Subscribe("0", "/queue/jobs", "ack:client"))
	last := worker.Messages(countTo(25)...)[24]
	worker.Do("NACK", "id:"+last.Get("ack"), "requeue:false")
	worker.Do("DISCONNECT")

	c.open("#destination?name=/queue/dead")
	c.shows("#waiting", "the next 20 of 25", "from /queue/jobs")
	c.click("#destination [name=return]")
	c.confirm("Return the dead letters in /queue/dead?")
	c.dismiss("Moved 25 messages")

	stuck := c.Connect()
	stuck.Write(stomptest.Subscribe("0", "/queue/jobs", "ack:client", "prefetch-count:3"))
	stuck.Messages(countTo(3)...)
	c.goTo("")
	c.click("#destinations [name=purge]")
	c.confirm("Purge /queue/jobs?")
	c.dismiss("Purged 22 messages", "Consumers still hold 3 messages")
}

func TestConsoleMovesToATopicOnlyWhenSure(t *testing.T) {
	c := newConsoleTab(t, "")
	c.Connect().SendEach("/queue/a", "one", "two")
	c.open("#destination?name=/queue/a")
	moveTo := func(name string) {
		c.click("#destination [name=move]")
		c.shows("#dialog", "Move what waits in /queue/a?")
		c.do(chromedp.KeyEvent(name + kb.Enter))
	}
	moveTo("/topic/b")
	c.dismiss("/topic/b is a topic", "0 subscribers")
	moveTo(" /queue/b ")
	c.dismiss("Moved 2 messages")
	c.Connect().Subscribe("0", "/queue/b").Messages("one", "two")
}

// fallBehind connects a subscriber that never reads, and sends it more than its socket takes.
func (c *consoleTab) fallBehind(user string, mebibytes int) {
	c.logIn(user).Subscribe("0", "/topic/"+user)
	publisher := c.logIn(user)
	for range mebibytes {
		publisher.Send("/topic/"+user, strings.Repeat("x", 1<<20))
	}
}

func TestConsoleClosesTheClientThatWasChosen(t *testing.T) {
	c := newConsoleTab(t, annAndBob+"drain_timeout 100ms;")
	c.fallBehind("Ann", 12)
	c.open("")
	c.click("#connections [name=close]")
	c.fallBehind("bob", 24)
	c.counts("#connections tbody tr", 2)
	c.confirm("Close Ann @ 127.0.0.1")
	c.shows("#connections tbody tr:last-child", "Ann @", "closing")
	c.click("#connections tr:last-child [name=close]")
	c.confirm("closing already")
	c.counts("#connections tbody tr:not(.gone)", 1)

	// The next broker gives bob's session to someone else.
	c.click("#connections [name=close]")
	c.shows("#dialog", "Close bob @")
	c.stopBroker()
	c.startBroker("")
	var others []*stomptest.Client
	for range 8 {
		others = append(others, c.Connect())
	}
	c.confirm("Close bob @")
	c.dismiss("Close failed", "another client's")
	for _, other := range others {
		other.Sync()
	}
}

func TestConsoleSendsOnceAndOnlyWhenAsked(t *testing.T) {
	c := newConsoleTab(t, annAndBob)
	consumer := c.logIn("bob").Subscribe("0", "/queue/a")
	c.open("#destination?name=/queue/a")
	c.enter("#try [name=login]", "Ann")
	c.click("#try [name=send]")
	c.shows("#outcome", "auth err")
	c.do(chromedp.SendKeys(chromedp.CSS("#try [name=passcode]"), "p"+kb.Enter))

	c.enter("#try [name=body]", "once")
	c.click("#try [name=send]")
	c.shows("#outcome", "Sent")
	// The second half of a slow double click comes after the first has been answered.
	c.await("document.querySelector('#try [name=send]').dispatchEvent(new MouseEvent('click', {detail: 2})) || true")
	c.enter("#try [name=body]", "last")
	c.click("#try [name=send]")
	consumer.Messages("once", "last")
}

func TestConsoleTellsWhyItsFiguresAreOld(t *testing.T) {
	c := newConsoleTab(t, "")
	c.open("")
	c.do(chromedp.EmulateViewport(1440, 500), chromedp.ScrollIntoView(chromedp.CSS("#closes")))
	c.frozen.Lock()
	thaw := sync.OnceFunc(c.frozen.Unlock)
	defer thaw()
	c.shows("#warning", "does not answer")
	c.await("scrollY > 0 && document.querySelector('#warning').getBoundingClientRect().top >= 0")
	c.Connect().Send("/queue/meanwhile", "")
	thaw()
	c.shows("#status", "live")
	c.shows("#destinations", "/queue/meanwhile")

	c.admin.Load().Reload(stomptest.Config(t, "admin_login ops; admin_passcode first;"))
	c.url = strings.Replace(c.url, "//", "//ops:first@", 1)
	c.open("")
	c.admin.Load().Reload(stomptest.Config(t, "admin_login ops; admin_passcode second;"))
	c.shows("#status", "wrong passcode")
}

func TestConsoleWatchGoesOn(t *testing.T) {
	withState := fmt.Sprintf("state_file %q;", filepath.Join(t.TempDir(), "state"))
	c := newConsoleTab(t, withState)
	c.Connect().SendEach("/topic/a", countTo(120)...)
	c.open("#destination?name=/topic/a")
	c.enter("#try [name=headers]", "last:120")
	c.click("#try [name=watch]")
	c.shows("#watched li", "m120")
	c.Connect().Send("/topic/a", "new")
	c.shows("#watched li", "new")
	c.counts("#watched li", 121)

	restart := func(directives, body string) {
		c.stopBroker()
		c.shows("#outcome", "Waiting for the broker")
		c.startBroker(directives)
		c.Connect().Send("/topic/a", body)
		c.shows("#watched li", body)
	}
	restart(withState, "carried on")
	c.await("document.querySelector('#outcome').innerText === 'Watching /topic/a'")
	restart("", "started afresh")
	c.shows("#outcome", "Watching /topic/a; with gaps")
	c.counts("#watched li", 123)
}

func TestConsoleWatchOfLiveMessagesOutlastsARestart(t *testing.T) {
	c := newConsoleTab(t, "")
	c.open("#destination?name=/topic/a")
	c.click("#destination [name=watch]")
	c.shows("#outcome", "Watching /topic/a")
	c.stopBroker()
	c.startBroker("")
	c.shows("#outcome", "Watching /topic/a; with gaps")
	c.Connect().Send("/topic/a", "restarted")
	c.shows("#watched li", "restarted")
}

func TestConsoleCutsNothingOff(t *testing.T) {
	const name = "/queue/billing.invoices.europe-west.retry1"
	c := newConsoleTab(t, annAndBob+"faults on; record 10;")
	ann := c.logIn("Ann").Subscribe("0", "/topic/"+strings.Repeat("long", 30))
	ann.Send(name, "")
	c.open("")
	for _, view := range []struct{ address, card, text string }{
		{"#destination?name=" + name, "#waiting", name},
		{"#connection?session=" + ann.Connected.Get("session"), "#subscriptions", "longlong"},
		{"#faults", "#frames", "longlong"},
		{"", "#destinations", name},
	} {
		c.goTo(view.address)
		c.shows(view.card, view.text)
		if view.address == "" {
			c.enter("#connections [name=order]", "session")
			c.shows("#connections", "longlong")
		}
		for _, width := range []int64{390, 1440} {
			c.do(chromedp.EmulateViewport(width, 844))
			c.await("innerWidth === %d", width)
			c.await("![...document.querySelectorAll('html, .card, .scroll, td, h2')].some(e => e.scrollWidth > e.clientWidth + 1)")
		}
	}
}

func TestConsoleByKeyboard(t *testing.T) {
	c := newConsoleTab(t, "")
	client := c.Connect()
	for i := range 40 {
		client.Send(fmt.Sprintf("/queue/q%02d", i), "")
	}
	c.open("")
	c.counts("#destinations tbody tr", 40)
	press := func(keys ...string) { c.do(chromedp.KeyEvent(strings.Join(keys, ""))) }
	press(strings.Repeat(kb.Tab, 4), kb.Enter)
	c.await("document.activeElement.id === 'try'")

	c.goTo("#destinations")
	c.await("document.activeElement.id === 'destinations'")
	press(strings.Repeat(kb.Tab, 3), kb.ArrowDown)
	c.shows(":focus", "/queue/q01")
	client.SendEach("/queue/q39", countTo(776)...)
	c.shows("#destinations tbody", "777")
	c.shows(":focus", "/queue/q01")
	press(strings.Repeat(kb.Tab, 4))
	c.await("document.activeElement.closest('#connections')")
}

func TestConsoleOfAClusteredBroker(t *testing.T) {
	nats, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true, JetStream: true, StoreDir: t.TempDir()})
	must(t, err)
	nats.Start()
	t.Cleanup(func() { nats.Shutdown(); nats.WaitForShutdown() })
	if !nats.ReadyForConnections(patience) {
		t.Fatal("NATS did not start")
	}
	c := newConsoleTab(t, fmt.Sprintf("cluster { url %s; } destination { name jobs; min_delivery 1; shared on; }", nats.ClientURL()))
	c.open("")
	c.shows("#link", "NATS 127.0.0.1")
	c.Connect().SendEach("jobs", countTo(500)...)
	c.shows("#destinations tbody", "jobs shared queue 0 500")
	c.counts("#destinations [name=purge]", 0)
	c.click("#destinations tbody a")
	c.shows("#destination", "Waiting 500", "Kept in JetStream")
	nats.Shutdown()
	c.shows("#warning", "Shared destinations are out of reach")
}

func TestConsoleShowsWhatFeaturesKeep(t *testing.T) {
	c := newConsoleTab(t, "compat on; destination { name /room; presence on; }")
	member := c.Connect("client-id:shop").Subscribe("0", "/room").Subscribe("1", "/topic/orders", "activemq.subscriptionName:audit")
	member.Do("UNSUBSCRIBE", "id:1")
	member.Send("/topic/orders", "kept")
	member.Send("/queue/later", "not yet", "AMQ_SCHEDULED_DELAY:600000")

	c.open("")
	c.shows("#destinations", "/queue/later 1 scheduled")
	c.click("#destinations a[href$=later]")
	c.shows("#scheduled", "due in 9m", "not yet")
	c.goTo("#destination?name=/topic/orders")
	c.click("#fed tbody a")
	c.shows("#destination", "audit", "durable", "Fed by /topic/orders")
	c.shows("#waiting", "kept")
	c.click("#destination [name=delete]")
	c.confirm("Delete /xtomp/subscription/client/shop/audit?")
	c.await("document.querySelector('#destinations').checkVisibility() && document.querySelectorAll('#destinations .queue').length === 1")
	c.counts("#destinations .fed", 0)
	c.goTo("#destination?name=/room")
	c.shows("#destination", "Present 1")
	c.click("#destination [name=presence]")
	c.shows("#watched", `"count":1`, `"session":"`+member.Connected.Get("session"))
}

func TestConsoleEditsFaults(t *testing.T) {
	c := newConsoleTab(t, "faults on; record 10;")
	c.open("")
	c.click("#faulty")
	c.enter("#fault [name=latency]", "soon")
	c.click("#fault [name=add]")
	c.dismiss("Add failed", "soon")
	c.enter("#fault [name=do]", "error")
	c.enter("#fault [name=word]", "q flup")
	c.click("#fault [name=add]")
	c.shows("#faults tbody", "q flup")

	c.click("#faults [name=edit]")
	c.enter("#fault [name=word]", "blocked")
	c.click("#fault [name=replace]")
	c.shows("#faults tbody tr:not(.gone)", "blocked")
	client := c.Connect()
	client.Write(stomptest.Send("/queue/a", "on record"))
	client.Refused("blocked")
	c.shows("#frames", "SEND · /queue/a", "on record")
	c.click("#frames summary")
	c.Connect()
	c.shows("#frames", "paused")
	c.shows("#frames details[open]", "destination:/queue/a")

	c.click("#faults header [name=remove]")
	c.shows("#faults", "No fault is set")
	c.Connect().Send("/queue/a", "")
}
