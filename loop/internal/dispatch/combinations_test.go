package dispatch_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"xtomp/internal/work"
	"xtomp/limits"
	"xtomp/loop/internal/dispatch"
)

const (
	topics = "destination { name /topic/*; }"
	queues = "destination { name /queue/*; min_delivery 1; }"
)

// costly selects the messages whose header a is 2, after a thousand other comparisons.
var costly = strings.Repeat("a=1 OR ", 1000) + "a=2"

// numbered repeats frames, with each copy's number in place of @.
func numbered(n int, frames string) string {
	var all strings.Builder
	for i := range n {
		all.WriteString(strings.ReplaceAll(frames, "@", strconv.Itoa(i)))
	}
	return all.String()
}

func send(to, headers string, size int) string {
	return "SEND\ndestination:" + to + "\n" + headers + "\n" + strings.Repeat("x", size) + "\x00"
}

// durables makes subscription queues for a destination, and leaves them.
func durables(n int, destination, headers string) string {
	return numbered(n, "SUBSCRIBE\nid:@\ndurable:true\nauto-delete:false\ndestination:"+destination+"\n"+headers+"\n\x00UNSUBSCRIBE\nid:@\n\n\x00")
}

// write feeds frames as a socket would bring them.
func (r *rig) write(c *dispatch.Conn, frames string) {
	for read := range slices.Chunk([]byte(frames), 64<<10) {
		r.feed(c, read)
	}
}

func (r *rig) reader(frames string) *valve {
	v := r.valve("")
	v.room = 1 << 30
	r.write(v.conn, frames)
	return v
}

func (r *rig) checkTurns(t *testing.T) {
	t.Helper()
	if r.longest > 6*work.Slice || len(r.closed) > 0 {
		t.Errorf("the longest turn took %d, and these were closed: %v", r.longest, r.closed)
	}
}

func TestManyCostlySelectorsTakeManyTurns(t *testing.T) {
	const subscribers = 120
	for name, test := range map[string]struct {
		to, headers string
		want        int
	}{
		"a topic":             {"/topic/a", "", subscribers},
		"a temporary topic":   {"/temp-topic/a", "", subscribers},
		"subscription queues": {"/topic/a", "durable:true\n", subscribers},
		"a queue":             {"/queue/a", "", 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRigWith(t, "compat on;"+topics+queues)
			v := r.reader(numbered(subscribers, "SUBSCRIBE\nid:@\ndestination:"+test.to+"\n"+test.headers+"selector:b=@ OR "+costly+"\n\n\x00"))
			r.write(v.conn, send(test.to, "a:3\n", 3)+send(test.to, "a:2\n", 2))
			if got := v.bodies(); !slices.Equal(got, slices.Repeat([]string{"xx"}, test.want)) {
				t.Errorf("got %q", got)
			}
			r.checkTurns(t)
		})
	}
}

func TestAJoinSelectsFromWhatCameMeanwhileInSlices(t *testing.T) {
	for keeps, asks := range map[string]string{"history 1000;": "last:1000\n", "last_value_header k;": ""} {
		r := newRigWith(t, "destination { name /topic/*; "+keeps+" }")
		publisher, v := r.client(numbered(30, send("/topic/a", "k:old@\na:3\n", 3))), r.reader("")
		v.conn.Received([]byte("SUBSCRIBE\nid:0\ndestination:/topic/a\n" + asks + "selector:" + costly + "\n\n\x00"))
		r.loop.Turn()
		r.write(publisher, numbered(100, send("/topic/a", "k:@\na:2\n", 2)+send("/topic/a", "k:-@\na:3\n", 3)))
		if got := v.bodies(); !slices.Equal(got, slices.Repeat([]string{"xx"}, 100)) {
			t.Errorf("%s got %q", keeps, got)
		}
		r.checkTurns(t)
	}
}

func TestDeadLettersAreMadeInSlices(t *testing.T) {
	const limited = "compat on; destination { name /topic/*; max_bytes 1200k; dead_letter /queue/dead; }" +
		"destination { name /queue/a; min_delivery 1; dead_letter /queue/dead; }" + queues
	for name, test := range map[string]struct {
		frames  string
		letters int
	}{
		"by NACKs": {"SUBSCRIBE\nid:0\ndestination:/queue/a\nack:client-individual\n\n\x00" + numbered(50, send("/queue/a", "", 1<<20)) +
			send("/topic/pause", "", 1<<20) + numbered(50, "NACK\nid:@\nrequeue:false\n\n\x00"), 50},
		"by one large message": {durables(1, "/topic/a", "") + numbered(5000, send("/topic/a", "", 1)) + send("/topic/a", "", 1<<20), 4000},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRigWith(t, limited)
			r.write(r.client(""), test.frames)
			if got := r.loop.Owner().Status("/queue/dead").Depth; got < test.letters || got > test.letters*9/8 {
				t.Errorf("%d dead letters, want about %d", got, test.letters)
			}
			r.checkTurns(t)
		})
	}
}

func TestAReaderCatchesUpOnManyStoresInSlices(t *testing.T) {
	r := newRigWith(t, "destination { name /topic/*; slow_consumer conflate; last_value_header k; max_messages 1; }")
	v := r.valve(numbered(40, "SUBSCRIBE\nid:@\ndestination:/topic/a\nselector:k>-1-@\n\n\x00"))
	r.write(r.client(""), numbered(2500, send("/topic/a", "k:@\n", 0)))
	r.longest = 0
	if r.open(v, 1<<30); len(v.bodies()) != 40*2500 || r.longest > 2*work.Slice {
		t.Errorf("got %d messages, and the longest turn took %d", len(v.bodies()), r.longest)
	}
}

func TestOneClientCannotPassMaxMemory(t *testing.T) {
	const dying = "x-max-length:0\nx-dead-letter-exchange:amq.topic\n"
	for name, test := range map[string]struct{ settings, frames string }{
		"with durable selectors": {"compat on;", durables(20, "/topic/a", "selector:b=@ OR "+costly+"\n")},
		"with durable wildcards": {"compat on;", durables(200, "/topic/@"+strings.Repeat(".*", 120), "")},
		"with repeats": {"dialect activemq;",
			numbered(10, "SUBSCRIBE\nid:@\ndestination:/queue/Consumer.@.VirtualTopic.a\n\n\x00") +
				numbered(10, send("/topic/VirtualTopic.a", "AMQ_SCHEDULED_PERIOD:1\nAMQ_SCHEDULED_REPEAT:60\n", 30_000))},
		"with dead letters": {"dialect rabbitmq;", durables(5, "/topic/a", dying) + send("/topic/a", "", 100_000)},
		"with subscription queues' dead letters": {"compat on; destination { name /topic/a; max_bytes 50k; dead_letter /topic/dead; }",
			durables(60, "/topic/a", "") + send("/topic/a", "", 100_000)},
		"with a composite": {"dialect activemq;", send(numbered(20, "/topic/@,"), "", 500_000)},
	} {
		r := newRigWith(t, "max_memory 4m;"+test.settings+topics+queues)
		r.write(r.client(""), test.frames)
		for range 100 {
			r.elapsed += time.Millisecond
			r.loop.Turn()
			r.fullest = max(r.fullest, r.group.Memory.Used())
		}
		if r.fullest > r.group.Memory.Limit() {
			t.Errorf("%s, %d bytes were in use", name, r.fullest)
		}
	}
}

func TestANearlyFullBrokerKeepsTheDeadLettersOfAPlainQueue(t *testing.T) {
	r := newRigWith(t, "max_memory 4m; destination { name /queue/a; min_delivery 1; expiry 1s; dead_letter /queue/dead; }"+queues)
	r.write(r.client(""), numbered(25, send("/queue/a", "", 98_000)))
	memory := &r.group.Memory
	memory.Add(limits.Working, int(memory.Limit()/64*63-memory.Used())) // as laggards' backlogs would
	r.elapsed += 2 * time.Second
	for range 20 {
		r.loop.Turn()
	}
	if got := r.loop.Owner().Status("/queue/dead").Depth; got != 25 {
		t.Errorf("%d of 25 were kept", got)
	}
}

func TestPublishersDoNotPayForAConsumer(t *testing.T) {
	for name, test := range map[string]struct {
		frames string
		cut    bool
	}{
		"whose selector is at many queues":  {"SUBSCRIBE\nid:0\ndestination:/queue/q.*\nselector:" + costly + "\n\n\x00", false},
		"who has many seats at many queues": {numbered(1000, "SUBSCRIBE\nid:@\ndestination:/queue/q.*\nselector:a=@\n\n\x00"), false},
		"who browses and does not read":     {numbered(20, "SUBSCRIBE\nid:@\ndestination:/queue/large\nbrowser:true\n\n\x00"), true},
	} {
		r := newRigWith(t, "dialect activemq; max_memory 8m;"+queues)
		publisher, stalled := r.client(""), &valve{}
		r.write(publisher, numbered(30, send("/queue/q.@", "", 1))+send("/queue/large", "", 1<<20))
		stalled.conn = r.loop.Open(stalled, false)
		r.write(stalled.conn, "CONNECT\naccept-version:1.2\n\n\x00"+test.frames)
		r.write(publisher, send("/queue/other", "", 1))
		if cut := len(r.closed) > 0; cut != test.cut || r.loop.Owner().Status("/queue/other").Depth != 1 {
			t.Errorf("%s: the SEND may have been refused, and these were closed: %v", name, r.closed)
		}
	}
}

func TestAWildcardHasFewSegmentsAfterAHash(t *testing.T) {
	for pattern, refused := range map[string]bool{"#.1.2.3.4.5.6.7.8": false, "#.1.2.3.4.5.6.7.8.9": true, "a.#.1.#.3.4.5.6.7.8.9": true} {
		r := newRigWith(t, topics)
		if v := r.reader("SUBSCRIBE\nid:0\ndestination:/topic/" + pattern + "\n\n\x00"); strings.Contains(string(v.got), "after a #") != refused {
			t.Errorf("%s got %q", pattern, v.got)
		}
	}
}

func TestManyClientsCannotPassMaxMemoryWithTheirFirstSelectors(t *testing.T) {
	r := newRigWith(t, "max_memory 16m;"+topics)
	for i := range 400 {
		r.client(fmt.Sprintf("SUBSCRIBE\nid:0\ndestination:/topic/a\nselector:b=%d OR %s\n\n\x00", i, costly[len(costly)-703:]))
	}
	if most := r.group.Memory.Limit() / 64 * 65; r.fullest > most {
		t.Errorf("%d bytes were in use", r.fullest)
	}
}
