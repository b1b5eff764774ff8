package loop_test

import (
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"xtomp/internal/stomptest"
)

const keptDestinations = `
	destination { name /queue/*; min_delivery 1; dedup_window 876h; max_deliveries 1; }
	destination { name /topic/*; history 10; }
	destination { name /held; no_subscribers buffer; }
	destination { name /prices; last_value_header symbol; }`

func connected(b *stomptest.Broker) stomptest.Frame {
	c := b.Dial()
	c.Write("CONNECT\n\n\x00")
	return c.Next("CONNECTED")
}

// storeOneOfEach leaves a broker with everything that a state file holds.
func storeOneOfEach(b *stomptest.Broker) {
	c := b.Connect("client-id:ann")
	c.Send("/topic/news", "read")
	c.Send("/topic/news", "missed", "kind:a\\cb")
	c.Send("/queue/jobs", "taken", "dedup-id:1")
	c.Send("/queue/jobs", "waits\x00", "content-length:6")
	c.Send("/queue/later", "in ten years", "AMQ_SCHEDULED_DELAY:315360000000")
	c.Send("/held", "held")
	c.Send("/prices", "old", "symbol:a")
	c.Send("/prices", "new", "symbol:a")
	c.Subscribe("d", "/topic/orders.*", "activemq.subscriptionName:audit", "selector:total > 5").Do("UNSUBSCRIBE", "id:d")
	c.Send("/topic/orders.eu", "large", "total:9")
	c.Subscribe("t", "/temp-queue/own", "ack:client").Send("/temp-queue/own", "temporary")
	b.Connect().Subscribe("0", "/queue/jobs", "ack:client", "prefetch-count:1").Message("taken")
}

func expectOneOfEach(t *testing.T, b *stomptest.Broker, epoch string) {
	t.Helper()
	if got := connected(b).Get("epoch"); got != epoch {
		t.Errorf("the epoch was %s and is %s", epoch, got)
	}
	c := b.Connect("client-id:ann")
	c.Subscribe("0", "/topic/news", "since:0", "epoch:"+epoch).Message("missed", "message-id:1", "kind:a\\cb", "gap")
	c.Subscribe("1", "/queue/jobs").Message("taken", "message-id:2", "redelivered:true")
	c.Message("waits\x00", "redelivered")
	c.Subscribe("2", "/held").Message("held")
	c.Subscribe("3", "/prices").Message("new", "retained:true")

	c.Send("/topic/orders.us", "small", "total:1")
	c.Send("/topic/orders.us", "larger", "total:10")
	orders := c.Subscribe("4", "/topic/orders.*", "activemq.subscriptionName:audit", "selector:total > 5").Messages("large", "larger")
	saved, _ := strconv.Atoi(orders[0].Get("message-id"))
	if fresh, _ := strconv.Atoi(orders[1].Get("message-id")); fresh <= saved {
		t.Errorf("message id %d follows %d", fresh, saved)
	}
	// Two jobs, and one each that is scheduled, held and in the durable subscription.
	if loaded := b.Log.Await("loaded the state"); loaded["messages"] != 5.0 {
		t.Errorf("the log says %v", loaded)
	}
}

func TestEverythingStoredOutlivesRestartsOnAnyNumberOfLoops(t *testing.T) {
	s := newSite(t)
	b := s.start(2, "compat on;"+keptDestinations)
	storeOneOfEach(b)
	epoch := connected(b).Get("epoch")
	for _, loops := range []int{5, 1, 3} {
		s.stop(b)
		b = s.start(loops, "compat on;"+keptDestinations)
	}
	expectOneOfEach(t, b, epoch)

	c := b.Connect().Subscribe("0", "/queue/dedup")
	c.Send("/queue/dedup", "first", "dedup-id:1")
	c.Message("first")
	s.stop(b)
	c = s.start(2, "compat on;"+keptDestinations).Connect().Subscribe("0", "/queue/dedup")
	c.Send("/queue/dedup", "repeat", "dedup-id:1")
	c.Send("/queue/dedup", "second", "dedup-id:2")
	c.Message("second")
}

// testdata/state-v1 was written after storeOneOfEach by the first broker that had a
// state file. It never changes: a new version of the format gets a file beside it.
func TestFileOfVersion1Loads(t *testing.T) {
	s := newSite(t)
	file, err := os.ReadFile("testdata/state-v1")
	stomptest.Must(t, err)
	stomptest.Must(t, os.WriteFile(s.file, file, 0o600))
	expectOneOfEach(t, s.start(3, "compat on;"+keptDestinations), "1798271635117228635")
}

func TestDurableSubscriptionKeepsItsOwnerAndTheirRights(t *testing.T) {
	const directives = `compat on; account { name ann; passcode p; read /topic/a.$user; } account { name bob; passcode p; }`
	durable := []string{"durable:true", "auto-delete:false"}
	s := newSite(t)
	b := s.start(2, directives)
	b.Connect("login:ann", "passcode:p").Subscribe("d", "/topic/a.*", durable...)
	s.stop(b)

	b = s.start(3, directives)
	bob := b.Connect("login:bob", "passcode:p")
	bob.Send("/topic/a.bob", "not for ann")
	bob.Send("/topic/a.ann", "for ann")
	b.Connect("login:ann", "passcode:p").Subscribe("d", "/topic/a.*", durable...).Message("for ann")
}

func TestTokenRulesOfADurableSubscriptionOutliveARestart(t *testing.T) {
	const secret = "a secret that is long enough for HS256"
	const directives = `compat on; jwt { secret "` + secret + `"; }`
	login := func(user string, claims jwt.MapClaims) string {
		claims["sub"], claims["exp"] = user, time.Now().Add(time.Hour).Unix()
		token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(secret))
		stomptest.Must(t, err)
		return "passcode:" + token
	}
	ann := login("ann", jwt.MapClaims{"read": []string{"/topic/*.$user"}})
	s := newSite(t)
	b := s.start(2, directives)
	b.Connect(ann).Subscribe("d", "/topic/a.*", "durable:true", "auto-delete:false")
	s.stop(b)

	b = s.start(2, directives)
	bob := b.Connect(login("bob", jwt.MapClaims{}))
	bob.Send("/topic/a.bob", "not for ann")
	bob.Send("/topic/a.ann", "for ann")
	b.Connect(ann).Subscribe("d", "/topic/a.*", "durable:true", "auto-delete:false").Message("for ann")
}

func TestQueuesOfADialectOutliveARestartThatKeepsIt(t *testing.T) {
	for dialect, tc := range map[string]struct {
		subscribe, send string
		headers         []string
	}{
		"activemq": {subscribe: "/queue/Consumer.a.VirtualTopic.b", send: "/topic/VirtualTopic.b"},
		"rabbitmq": {"/exchange/amq.direct/key", "/exchange/amq.direct/key", []string{"durable:true", "auto-delete:false", "x-queue-name:q", "x-max-length:5"}},
	} {
		t.Run(dialect, func(t *testing.T) {
			s, directives := newSite(t), "dialect "+dialect+";"
			b := s.start(2, directives)
			b.Connect().Subscribe("0", tc.subscribe, tc.headers...).Do("DISCONNECT")
			b.Connect().Send(tc.send, "before")
			s.stop(b)
			s.refuses("", "")

			c := s.start(4, directives).Connect()
			c.Send(tc.send, "after")
			c.Subscribe("0", tc.subscribe, tc.headers...).Messages("before", "after")
		})
	}
}

func TestWhatEndsWithAConnectionIsNotSaved(t *testing.T) {
	s := newSite(t)
	b := s.start(2, "dialect rabbitmq;")
	c := b.Connect()
	for id, subscription := range [][]string{{"/temp-queue/a"}, {"/topic/a"}, {"/queue/a", "exclusive:true"}} {
		c.Subscribe(strconv.Itoa(id), subscription[0], append(subscription[1:], "ack:client")...)
		c.Send(subscription[0], "unacknowledged", subscription[1:]...)
	}
	s.stop(b)
	if loaded := s.start(2, "dialect rabbitmq;").Log.Await("loaded the state"); loaded["messages"] != 0.0 {
		t.Errorf("the log says %v", loaded)
	}
}

func TestSubscriptionQueueIsNotLoadedWithoutItsTopic(t *testing.T) {
	const others = "compat on; destination { name /other; }"
	s := newSite(t)
	b := s.start(2, others+"destination { name /secret; }")
	leave(b.Connect("client-id:c").Subscribe("0", "/secret", namedDurable))
	b.Connect().Send("/secret", "kept")
	s.stop(b)
	s.refuses(others, "/secret")
}
