package loop_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"xtomp/internal/stomptest"
	"xtomp/loop"
)

const inspected = `destination { name /topic/*; } destination { name /queue/*; min_delivery 1; max_messages 1000000; }
	destination { name /held/*; min_delivery 2; } destination { name sorted; min_delivery 1; filter on; filter_header k; }`

// sendNumbered sends n messages, to the destinations that name gives.
func sendNumbered(c *stomptest.Client, n int, name func(int) string) {
	var frames strings.Builder
	for i := range n {
		if frames.WriteString(stomptest.Send(name(i), strconv.Itoa(i), "k:"+strconv.Itoa(i%7))); frames.Len() > 1<<20 || i == n-1 {
			c.Write(frames.String())
			frames.Reset()
		}
	}
	c.Sync()
}

func numberedQueue(i int) string { return fmt.Sprintf("/queue/%07d", i) }

func sessionOf(c *stomptest.Client) uint64 {
	session, _ := strconv.ParseUint(c.Connected.Get("session"), 10, 64)
	return session
}

func TestDestinationsComeInPages(t *testing.T) {
	const n = 5000 // several slices on each loop
	b := stomptest.Start(t, inspected)
	c := b.Connect()
	sendNumbered(c, n, numberedQueue)
	c.SendEach(numberedQueue(77), "b", "c")
	c.Send(numberedQueue(4000), "b")

	for q, seen := (loop.DestinationQuery{Match: "queue", Limit: 700}), 0; seen < n; {
		page, matched, err := b.Destinations(q)
		if err != nil || matched != n-seen || len(page) != min(700, matched) {
			t.Fatalf("after %d came %d of %d (error: %v)", seen, len(page), matched, err)
		}
		for _, d := range page {
			if d.Name != numberedQueue(seen) {
				t.Fatalf("number %d is %s", seen, d.Name)
			}
			q.After, seen = d.Name, seen+1
		}
	}

	deepest, _, err := b.Destinations(loop.DestinationQuery{Deepest: true, Limit: 2})
	for i := range deepest {
		deepest[i].Oldest = 0 // it depends on the machine's speed
	}
	if want := []loop.Destination{
		{Name: numberedQueue(77), Kind: "queue", Depth: 3, Waiting: 3, Accepted: 3},
		{Name: numberedQueue(4000), Kind: "queue", Depth: 2, Waiting: 2, Accepted: 2},
	}; err != nil || !slices.Equal(deepest, want) {
		t.Errorf("the deepest are %+v (error: %v)", deepest, err)
	}
	if page, _, _ := b.Destinations(loop.DestinationQuery{Limit: n}); len(page) != loop.MaxPage {
		t.Errorf("one page had %d", len(page))
	}
}

func TestPeekLeavesWhatPurgeDeletes(t *testing.T) {
	const n = 9000 // several slices
	for _, name := range []string{"/queue/a", "/held/a", "sorted"} {
		b := stomptest.Start(t, inspected)
		c := b.Connect()
		sendNumbered(c, n, func(int) string { return name })
		frames, err := b.Peek(name, 3, 100)
		if err != nil || len(frames) != 3 || name != "sorted" && string(frames[2].Body) != "2" {
			t.Fatalf("%s: a peek gave %v (error: %v)", name, frames, err)
		}
		if purged, err := b.Purge(name); err != nil || purged != n {
			t.Fatalf("%s: %d were purged (error: %v)", name, purged, err)
		}
		c.Send(name, "long body", "k:1")
		frames, _ = b.Peek(name, 3, 4)
		if length, _ := frames[0].Get("content-length"); len(frames) != 1 || string(frames[0].Body) != "long" || string(length) != "9" {
			t.Errorf("%s: a peek after the purge gave %v", name, frames)
		}
		if _, err := b.Purge("unknown"); !errors.Is(err, loop.ErrNotFound) {
			t.Errorf("purging an unknown name gave %v", err)
		}
	}
}

func TestClosingAConnectionReturnsWhatPurgeLeftIt(t *testing.T) {
	b := stomptest.Start(t, inspected)
	worker := b.Connect().Subscribe("0", "/queue/a", "ack:client", "prefetch-count:1")
	b.Connect().SendEach("/queue/a", "taken", "waiting")
	worker.Message("taken")
	if purged, _ := b.Purge("/queue/a"); purged != 1 {
		t.Fatalf("%d were purged", purged)
	}
	stomptest.Must(t, b.CloseConnection(sessionOf(worker)))
	worker.Refused("blocked")
	b.Connect().Subscribe("0", "/queue/a").Message("taken", "redelivered:true")
	if err := b.CloseConnection(1 << 40); !errors.Is(err, loop.ErrNotFound) {
		t.Errorf("closing an unknown session gave %v", err)
	}
}

func TestConnectionsShowWhoIsBehind(t *testing.T) {
	b := stomptest.Start(t, inspected+"account { name ann; passcode p; }")
	connect := func() *stomptest.Client { return b.Connect("login:ann", "passcode:p") }
	publisher, behind, furthest := connect(), connect(), connect()
	behind.Subscribe("0", "/topic/a")
	furthest.Subscribe("0", "/topic/b").Subscribe("1", "/topic/a")
	bodies := slices.Repeat([]string{strings.Repeat("x", 1<<20)}, 12)
	publisher.SendEach("/topic/a", bodies...)
	publisher.SendEach("/topic/b", bodies...)

	page, matched, err := b.Connections(loop.ConnectionQuery{Behind: true, Limit: 1})
	stomptest.Must(t, err)
	got := page[0]
	want := loop.Connection{
		Session: sessionOf(furthest), Remote: furthest.Conn.LocalAddr().String(), User: "ann", Opened: got.Opened,
		Subscriptions: 2, Destinations: []string{"/topic/a", "/topic/b"}, Pending: got.Pending,
	}
	if matched != 2 || !reflect.DeepEqual(got, want) || got.Pending < 1<<20 || time.Since(got.Opened) < 0 {
		t.Errorf("%d are behind, and furthest is %+v", matched, got)
	}
	if page, _, _ = b.Connections(loop.ConnectionQuery{After: sessionOf(publisher)}); len(page) != 2 || page[0].Session != sessionOf(behind) {
		t.Errorf("after the publisher come %+v", page)
	}
	behind.Close()
	furthest.Close()
}

func TestRefusalsCountAsCloses(t *testing.T) {
	cfg := stomptest.Config(t, stomptest.NewCertificate(t).Listener())
	cfg.WorkerConnections = 1
	b := stomptest.Serve(t, cfg)
	stomptest.Dial(t, b.Addrs()[1].String()).Write("this is not TLS")
	b.Log.Await(`"reason":"tls"`)
	c := b.Connect()
	b.Dial().Refused("conn flup")
	c.Write("NONSENSE\n\n\x00")
	c.Refused("syntax")
	b.Log.Await(`"reason":"syntax"`)

	if totals, _ := b.Totals(); fmt.Sprint(totals.Closes) != "map[conn flup:1 syntax:1 tls:1]" {
		t.Errorf("the closes are %v", totals.Closes)
	}
	if recent := b.RecentCloses(); len(recent) != 3 || recent[0].Session != sessionOf(c) || !strings.Contains(recent[1].Cause, "worker_connections") {
		t.Errorf("the recent closes are %+v", recent)
	}
}

func TestDialNeedsNoListenerButObeysTheRules(t *testing.T) {
	b := stomptest.Start(t, inspected+"login a; passcode b;")
	dial := func() *stomptest.Client {
		conn, err := b.Broker.Dial()
		stomptest.Must(t, err)
		return stomptest.Wrap(t, conn)
	}
	c := dial().Connect("login:a", "passcode:b").Subscribe("0", "/topic/a")
	c.Send("/topic/a", "inside")
	c.Message("inside")
	c.Close()
	c = dial()
	c.Write("CONNECT\n\n\x00")
	c.Refused("auth err")

	b.Stop()
	_, dialing := b.Broker.Dial()
	_, counting := b.Totals()
	if dialing == nil || counting == nil {
		t.Errorf("a stopped broker answered: %v, %v", dialing, counting)
	}
}

// BenchmarkInspect times a listing of a large broker, and the round trips of a client meanwhile.
func BenchmarkInspect(b *testing.B) {
	measure := func(b *testing.B, broker *stomptest.Broker, list func()) {
		probe, done, times := broker.Connect(), make(chan struct{}), make(chan []time.Duration)
		go func() {
			var trips []time.Duration
			for {
				start := time.Now()
				probe.Send("/topic/probe", "")
				trips = append(trips, time.Since(start))
				select {
				case <-done:
					times <- trips
					return
				case <-time.After(time.Millisecond):
				}
			}
		}()
		for b.Loop() {
			list()
		}
		close(done)
		trips := slices.Sorted(slices.Values(<-times))
		b.ReportMetric(trips[len(trips)/2].Seconds()*1000, "median-trip-ms")
		b.ReportMetric(trips[len(trips)-1].Seconds()*1000, "worst-trip-ms")
	}
	b.Run("destinations=1000000", func(b *testing.B) {
		broker := stomptest.Start(b, inspected+"max_memory 2g; max_destinations 1100000;")
		sendNumbered(broker.Connect(), 1_000_000, numberedQueue)
		measure(b, broker, func() { _, _, _ = broker.Destinations(loop.DestinationQuery{Deepest: true, Limit: 100}) })
	})
	b.Run("connections=9000", func(b *testing.B) {
		broker := stomptest.Start(b, inspected)
		for range 9000 { // both ends are in this process, and must fit its descriptors
			broker.Connect().Subscribe("0", "/topic/a")
		}
		measure(b, broker, func() { _, _, _ = broker.Connections(loop.ConnectionQuery{Limit: 100}) })
	})
}
