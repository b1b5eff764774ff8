package cluster

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/rs/zerolog"

	"xtomp/internal/stomptest"
	"xtomp/internal/uplink"
	"xtomp/limits"
)

func TestTopicReachesEveryNodeOnceAndInOrder(t *testing.T) {
	a, b, n := pair(t, topics)
	before := n.NumSubscriptions()
	subscribers := []*stomptest.Client{a.Connect(), b.Connect(), b.Connect(), b.Connect()}
	for _, c := range subscribers {
		c.Subscribe("0", "/topic/news")
	}
	if added := n.NumSubscriptions() - before; added != 2 {
		t.Errorf("two nodes made %d subscriptions in NATS", added)
	}

	const count = 3000
	publisher := a.Connect()
	publisher.Write(numbered("/topic/news", 1, count)...)
	for i := 1; i <= count; i++ {
		publisher.Next("RECEIPT", "receipt-id:"+strconv.Itoa(i))
		for _, c := range subscribers {
			c.Message(strconv.Itoa(i), "destination:/topic/news", "gap")
		}
	}
	for _, c := range subscribers {
		c.Do("DISCONNECT")
	}
	eventually(t, "the subscriptions have left NATS", func() bool { return n.NumSubscriptions() == before })
}

func TestHeadersBodiesAndNamesArriveIntact(t *testing.T) {
	a, b, _ := pair(t, topics+queues)
	headers := []string{"padded:  both ends ", `lines:a\r\nb\cc\\`, "Nats-Msg-Id:same", "empty:", "bytes:\xff\xfe"}
	for _, name := range []string{"/topic/a b..c*.%2E.é.", "/topic/v1.2/*/>/x", "/queue/a b.c*/é", "/queue/" + strings.Repeat("é", 124)} {
		subscriber, publisher := b.Connect().Subscribe("0", name), a.Connect()
		for range 2 {
			publisher.Send(name, "\x00\n\n\xff", append(headers, "content-length:4")...)
			f := subscriber.Message("\x00\n\n\xff", "destination:"+name)
			if got := f.Headers[len(f.Headers)-len(headers):]; strings.Join(got, "\n") != strings.Join(headers, "\n") {
				t.Errorf("%s delivered the headers %q", name, got)
			}
		}
	}
}

func TestOverlappingWildcardsRepeatNothing(t *testing.T) {
	a, b, _ := pair(t, topics+"destination { name /topic/order.here; }")
	want := map[string][]string{
		"/topic/order.new": {"order.new"},
		"/topic/order.*":   {"order.new", "order.paid"},
		"/topic/order.>":   {"order.new", "order.paid", "order.paid.late"},
		"/topic/order.#":   {"order", "order.new", "order.paid", "order.paid.late"},
		"/topic/*.new":     {"order.new", "user.new"},
		"/topic/#":         {"order", "order.new", "order.paid", "order.paid.late", "user.new"},
	}
	subscribers := map[string]*stomptest.Client{}
	for pattern := range want {
		subscribers[pattern] = b.Connect().Subscribe("0", pattern)
	}
	publisher := a.Connect()
	for range 2 {
		for _, name := range []string{"order", "order.here", "order.new", "order.paid", "below/order.new", "order.paid.late", "user.new"} {
			publisher.Write(stomptest.Send("/topic/"+name, name))
		}
		for pattern, names := range want {
			for _, name := range names {
				subscribers[pattern].Message(name, "gap")
			}
		}
	}
	b.Connect().Send("/topic/order.here", "a wildcard covers local topics too")
	subscribers["/topic/order.*"].Message("a wildcard covers local topics too")
}

func TestFiltersHistoryAndDedupWorkOnEachNode(t *testing.T) {
	a, b, _ := pair(t, `
		destination { name /topic/room; shared on; filter on; filter_header room; }
		destination { name /kept/*; shared on; history 10; dedup_window 1h; }`)
	red, publisher := b.Connect().Subscribe("0", "/topic/room", "filter:room=red"), a.Connect()
	for _, id := range []string{"1", "2", "1"} {
		publisher.Send("/kept/log", id, "dedup-id:"+id)
	}
	publisher.Send("/topic/room", "no", "room:blue")
	publisher.Send("/topic/room", "yes", "room:red")
	red.Message("yes")

	// The node kept them with no subscriber, and before the message above.
	kept := b.Connect().Subscribe("0", "/kept/log", "last:10").Messages("1", "2")
	resumed := b.Connect().Subscribe("0", "/kept/log", "since:"+kept[0].Get("message-id"))
	resumed.Message("2", "gap")
	publisher.Send("/kept/log", "3")
	resumed.Message("3")
}

func TestResumingATopicThatWasNotWatchedIsAGap(t *testing.T) {
	t.Parallel()
	for name, added := range map[string]string{"plainly": "", "after a reload adds history": "history 9;"} {
		t.Run(name, func(t *testing.T) {
			a, b, n := pair(t, "destination { name news; shared on; }")
			subscriber, publisher := b.Connect().Subscribe("0", "news"), a.Connect()
			publisher.Send("news", "seen")
			id := subscriber.Message("seen").Get("message-id")
			subscriber.Do("UNSUBSCRIBE", "id:0")
			if added != "" {
				must(t, b.Reload(stomptest.Config(t, "cluster { "+urls(n.clients)+" } destination { name news; shared on; "+added+" }")))
			}
			subscriber.Subscribe("0", "news", "since:"+id)
			publisher.Send("news", "later")
			subscriber.Message("later", "gap:true")
		})
	}
}

func TestLastAcrossAnOutageIsAGap(t *testing.T) {
	t.Parallel()
	n := startNATS(t)
	b := n.broker("destination { name news; shared on; history 9; }")
	b.Connect().Send("news", "before")
	n.restart(func() {}, b)
	b.Connect().Subscribe("0", "news", "last:9").Message("before", "gap:true")
}

func TestWhatOneNodeCannotHoldIsNotRefused(t *testing.T) {
	a, b, _ := pair(t, "destination { name news; shared on; no_subscribers buffer; max_messages 1; }")
	subscriber := b.Connect().Subscribe("0", "news")
	a.Connect().SendEach("news", "1", "2", "3")
	subscriber.Messages("1", "2", "3")
	a.Connect().Subscribe("0", "news").Message("1", "gap:true")
}

func TestALossInsideNATSIsAGap(t *testing.T) {
	_, b, n := pair(t, topics)
	subscriber := b.Connect().Subscribe("0", "/topic/t")
	conn, _ := n.admin()
	publish := func(sequence, previous uint64, body string) {
		e := envelope{origin: 7, sequence: sequence, previous: previous, messages: []uplink.Message{{Text: []byte("\n" + body)}}}
		must(t, conn.Publish("xtomp.xtomp.t./.topic/.t", e.appendTo(nil)))
	}
	publish(10, 4, "the first that it could have had")
	publish(15, 10, "next")
	publish(30, 20, "after a loss")
	publish(31, 30, "next")
	must(t, conn.Publish("xtomp.xtomp.t./.topic/.t", []byte("\x09from a later release")))
	publish(32, 31, "after one it could not read")

	subscriber.Message("the first that it could have had", "gap")
	subscriber.Message("next", "gap")
	subscriber.Message("after a loss", "gap:true")
	subscriber.Message("next", "gap")
	subscriber.Message("after one it could not read", "gap:true")
}

func TestRepliesCrossNodes(t *testing.T) {
	a, b, _ := pair(t, queues+"compat on;")
	requester, responder := a.Connect(), b.Connect().Subscribe("0", "/queue/work")
	requester.Send("/queue/work", "ping", "reply-to:/temp-queue/answers")
	replyTo := responder.Message("ping").Get("reply-to")

	responder.Send(strings.Replace(replyTo, ".answers", ".other", 1), "badly signed")
	responder.Send(replyTo, "pong")
	requester.Message("pong", "subscription:/temp-queue/answers", "destination:/temp-queue/answers")
	requester.Subscribe("mine", "/temp-queue/answers")
	responder.Send(replyTo, "again")
	requester.Message("again", "subscription:mine")

	for _, name := range []string{replyTo, "/queue/work"} {
		c := b.Connect()
		c.Write(stomptest.Encode("BEGIN", "", "transaction:t"), stomptest.Send(name, "", "transaction:t"))
		c.Refused("syntax")
	}
	a.Stop()
	responder.Send(replyTo, "late")
}

func TestAMessageTooLargeForNATSHarmsNobodyElse(t *testing.T) {
	t.Parallel()
	n := startNATS(t, func(o *server.Options) { o.MaxPayload = 4096 })
	a, b := n.broker(topics+queues), n.broker(topics+queues)
	for _, name := range []string{"/topic/t", "/queue/q"} {
		subscriber, publisher := b.Connect().Subscribe("0", name), a.Connect()
		large := strings.Repeat("x", 3000)
		publisher.Write(stomptest.Send(name, large), stomptest.Send(name, large, "receipt:fits"),
			stomptest.Send(name, strings.Repeat("x", 4090), "receipt:over"), stomptest.Send(name, "behind it"))
		publisher.Next("RECEIPT", "receipt-id:fits")
		if f := publisher.Refused("msg flup", "receipt-id:over"); !strings.Contains(f.Body, "max_payload") {
			t.Errorf("the ERROR does not name the limit: %v", f)
		}
		a.Connect().Send(name, "next")
		subscriber.Messages(large, large, "next")
	}
	if status, _ := a.Link(); status.Reconnects != 0 {
		t.Errorf("the link broke: %+v", status)
	}
}

func TestClustersWithOtherNamesShareNothing(t *testing.T) {
	a, b, n := pair(t, topics+queues)
	stranger := startBroker(t, urls(n.clients)+"name other;", topics+queues)
	stranger.await(true)
	for _, name := range []string{"/topic/t", "/queue/q"} {
		subscriber := b.Connect().Subscribe("0", name)
		stranger.Connect().Send(name, "theirs")
		a.Connect().Send(name, "ours")
		subscriber.Message("ours")
	}
}

// A crowdedNode has room for a message unless its body is "x".
type crowdedNode chan string

func (n crowdedNode) Gap(topic string) { n <- "gap in " + topic }

func (n crowdedNode) Measured(map[string]uplink.Depth) {}

func (n crowdedNode) Reply(string, []uplink.Message) bool { return false }

func (n crowdedNode) Publish(topic string, msgs []uplink.Message, gap bool) bool {
	body := string(msgs[0].Text[1:])
	if body == "x" {
		return false
	}
	if gap {
		n.Gap(topic)
	}
	n <- body
	return true
}

func TestWhatANodeHasNoRoomForIsAGap(t *testing.T) {
	t.Parallel()
	n := startNATS(t)
	l, err := newLink(stomptest.Config(t, "cluster {"+urls(n.clients)+"}").Cluster, zerolog.Nop(), testAckWait, time.Hour)
	must(t, err)
	node := make(crowdedNode, 16)
	l.Start(node, "1")
	defer l.Close()
	expect := func(events ...string) {
		t.Helper()
		for _, want := range events {
			select {
			case got := <-node:
				if got != want {
					t.Fatalf("want %q, got %q", want, got)
				}
			case <-time.After(stomptest.Patience):
				t.Fatalf("want %q, got nothing", want)
			}
		}
	}
	expect("gap in ")
	l.Watch("/topic/t", func(*limits.Error) { node <- "watching" })
	expect("watching")
	n.broker(topics).Connect().SendEach("/topic/t", "1", "x", "x", "x", "2", "3")
	// It is flagged at once for other publishers' messages, and again where it ends.
	expect("1", "gap in /topic/t", "gap in /topic/t", "2", "3")
}

func TestSelectorsLatestValuesAndInnerWildcardsCrossNodes(t *testing.T) {
	a, b, _ := pair(t, topics+"destination { name price; shared on; last_value_header item; }")
	inner := b.Connect().Subscribe("0", "/topic/a.#.z")
	leading := b.Connect().Subscribe("0", "/topic/#.z", "selector:size > 1")
	publisher := a.Connect()
	publisher.Send("price", "1", "item:tea")
	publisher.Send("price", "2", "item:tea")
	publisher.Send("/topic/a.x", "neither", "size:2")
	publisher.Send("/topic/a.z", "small", "size:1")
	publisher.Send("/topic/a.x.y.z", "large", "size:2")
	inner.Messages("small", "large")
	leading.Message("large")
	b.Connect().Subscribe("0", "price").Message("2", "retained:true")
}

func TestAWildcardIsNotLeftDeafToATopicThatAReloadShares(t *testing.T) {
	t.Parallel()
	const before = "compat on; destination { name /a/local; } destination { name /b/*; shared on; }"
	cluster := urls(startNATS(t).clients)
	b := startBroker(t, cluster, before)
	plain, fed := b.Connect().Subscribe("0", "/a/*"), b.Connect().Subscribe("0", "/a/*", "x-queue-name:q")
	other := b.Connect().Subscribe("0", "/b/*")
	must(t, b.Reload(stomptest.Config(t, "cluster {"+cluster+"}"+before+"destination { name /a/new; shared on; }")))
	plain.Refused("blocked")
	fed.Refused("blocked")
	other.Send("/b/x", "still")
	other.Message("still")
}
