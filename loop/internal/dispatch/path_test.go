package dispatch_test

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"xtomp/conf"
	"xtomp/internal/stomptest"
	"xtomp/loop/internal/dispatch"
	"xtomp/loop/internal/fanout"
	"xtomp/loop/internal/route"
)

// A rig is one loop whose sockets take everything at no cost, which leaves only
// the broker's own work on the path of a message.
type rig struct {
	loop    *dispatch.Dispatcher
	group   *dispatch.Group
	woken   bool
	longest int   // the most effort that a turn has taken
	fullest int64 // the most memory that was in use after one
	elapsed time.Duration
	closed  []dispatch.Close
}

func (r *rig) Now() time.Time         { return time.Unix(1, 0).Add(r.elapsed) }
func (r *rig) Wake()                  { r.woken = true }
func (r *rig) Visit(func()) bool      { return false }
func (r *rig) SetAlarm(time.Duration) {}

func newRig() *rig { return rigFor(conf.Embedded()) }

func newRigWith(t testing.TB, directives string) *rig { return rigFor(stomptest.Config(t, directives)) }

func rigFor(cfg *conf.Config) *rig {
	r := new(rig)
	r.group = dispatch.NewGroup(route.NewSettings(cfg), []dispatch.Host{r}, dispatch.Hooks{
		Closed:   func(c dispatch.Close) { r.closed = append(r.closed, c) },
		Panicked: func(value any, stack []byte) { panic(fmt.Sprintf("%v\n%s", value, stack)) },
	})
	r.loop = r.group.Loops()[0]
	return r
}

func (r *rig) client(frames string) *dispatch.Conn {
	c := r.loop.Open(bottomless{}, false)
	r.feed(c, []byte("CONNECT\n\n\x00"+frames))
	return c
}

func (r *rig) feed(c *dispatch.Conn, in []byte) {
	c.Received(in)
	r.settle()
}

// settle gives the loop turns until it asks for no more.
func (r *rig) settle() {
	meter := r.loop.Owner().Work
	for r.woken = true; r.woken; {
		before := meter.Spent()
		r.woken = false
		r.loop.Turn()
		r.longest, r.fullest = max(r.longest, meter.Spent()-before), max(r.fullest, r.group.Memory.Used())
	}
}

type bottomless struct{ fanout.Socket }

func (bottomless) CloseWrite() bool     { return true }
func (bottomless) Close()               {}
func (bottomless) Pause(bool) error     { return nil }
func (bottomless) RemoteAddr() net.Addr { return nil }

func (bottomless) Write(pieces [][]byte) (n int, _ error) {
	for _, p := range pieces {
		n += len(p)
	}
	return n, nil
}

// perRead is about how many SENDs of 128 bytes one read brings.
const perRead = 256

func sends(destination func(i int) string, n int) (in []byte) {
	for i := range n {
		in = fmt.Appendf(in, "SEND\ndestination:%s\ncontent-length:128\n\n%s\x00", destination(i), strings.Repeat("x", 128))
	}
	return in
}

// fanOut returns a function that publishes one read to so many subscribers.
func (r *rig) fanOut(subscribers int, id func(i int) int) func() {
	for i := range subscribers {
		r.client(fmt.Sprintf("SUBSCRIBE\nid:%d\ndestination:/topic/prices\n\n\x00", id(i)))
	}
	publisher, in := r.client(""), sends(func(int) string { return "/topic/prices" }, perRead)
	return func() { r.feed(publisher, in) }
}

func oneID(int) int   { return 0 }
func ownID(i int) int { return i }

func TestDeliveryAllocatesNothingPerSubscriber(t *testing.T) {
	const subscribers, runs = 1000, 20
	r := newRig()
	publish := r.fanOut(subscribers, ownID)
	// A few per read are expected, and more under the race detector, whose pools forget.
	if allocations := testing.AllocsPerRun(runs, publish); allocations > 50 {
		t.Errorf("%v allocations for %d messages to %d subscribers", allocations, perRead, subscribers)
	}
	if got, want := r.loop.Counts().Delivered, uint64((runs+1)*perRead*subscribers); got != want {
		t.Errorf("%d deliveries, want %d", got, want)
	}
}

func (r *rig) measure(b *testing.B, step func()) {
	b.ReportAllocs()
	for b.Loop() {
		step()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(r.loop.Counts().Delivered), "ns/delivery")
}

func BenchmarkFanOut(b *testing.B) {
	for _, c := range []struct {
		name        string
		subscribers int
		id          func(int) int
	}{{"1", 1, oneID}, {"1000", 1000, oneID}, {"1000 with distinct ids", 1000, ownID}} {
		b.Run(c.name, func(b *testing.B) {
			r := newRig()
			r.measure(b, r.fanOut(c.subscribers, c.id))
		})
	}
}

// One SEND in each read is what a turn costs when nothing shares it.
func BenchmarkLoneMessage(b *testing.B) {
	r := newRig()
	r.client("SUBSCRIBE\nid:0\ndestination:/topic/prices\n\n\x00")
	publisher, in := r.client(""), sends(func(int) string { return "/topic/prices" }, 1)
	r.measure(b, func() { r.feed(publisher, in) })
}

func BenchmarkManyTopics(b *testing.B) {
	const topics = 40 * perRead
	name := func(i int) string { return fmt.Sprintf("/topic/t%05d", i) }
	r := newRig()
	for first := 0; first < topics; first += 1024 {
		var frames strings.Builder
		for i := first; i < first+1024; i++ {
			fmt.Fprintf(&frames, "SUBSCRIBE\nid:%d\ndestination:%s\n\n\x00", i, name(i))
		}
		r.client(frames.String())
	}
	publisher, in := r.client(""), sends(name, topics)
	r.measure(b, func() {
		for read := range slices.Chunk(in, len(in)/topics*perRead) {
			r.feed(publisher, read)
		}
	})
}

func BenchmarkAcknowledgedQueue(b *testing.B) {
	r := newRig()
	consumer := r.client("SUBSCRIBE\nid:0\ndestination:/queue/jobs\nack:client-individual\n\n\x00")
	publisher, in := r.client(""), sends(func(int) string { return "/queue/jobs" }, perRead)
	var acks []byte
	id := int64(0)
	r.measure(b, func() {
		r.feed(publisher, in)
		acks = acks[:0]
		for end := id + perRead; id < end; id++ {
			acks = append(strconv.AppendInt(append(acks, "ACK\nid:"...), id, 10), "\n\n\x00"...)
		}
		r.feed(consumer, acks)
	})
}
