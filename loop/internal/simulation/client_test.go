package simulation

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/gobwas/ws"

	"xtomp/frame"
	"xtomp/limits"
	"xtomp/loop/internal/dispatch"
)

// A client is one connection, with the record of all that it asked and got.
type client struct {
	w           *world
	index       int
	socket      *socket
	wire        wire
	web         bool
	version     frame.Version
	idStyle     string // what its subscription ids start with
	id, session string // its client-id, and what CONNECTED called it
	opened      time.Duration
	done        bool // it will send no more frames

	requests  []*request
	confirmed int // how many of them are known to have had their effect
	subs      []*subscription
	tx        *transaction
	sent      []*message // in the order that they should take effect
	toAnswer  []*message // requests that it has been given
	newest    map[lineage]*message

	connected bool
	abandoned bool          // a stop did not wait for it
	excuses   []limits.Word // the errors that it has given cause for
	refusal   limits.Word   // the ERROR that it got
	reason    string        // why the broker says that it ended
}

// A request is a frame that a client has sent.
type request struct {
	command   frame.Command
	seq       int
	end       int // where it ends in the client's input
	receipt   bool
	faulty    bool
	rejects   bool // it is a NACK with requeue:false
	confirmed bool

	messages []*message    // what a SEND or COMMIT publishes
	sub      *subscription // of a SUBSCRIBE or UNSUBSCRIBE
	tx       *transaction  // of an ACK or NACK
}

type transaction struct {
	name     string
	messages []*message
	answered []*delivery
	commit   *request
}

// join adds a client that has yet to send anything.
func (w *world) join(capacity int) *client {
	c := &client{w: w, index: len(w.clients), opened: w.now, newest: map[lineage]*message{}}
	c.wire = wire{c: c, handle: c.got}
	c.socket = w.dial(c, capacity)
	w.clients = append(w.clients, c)
	return c
}

// connect adds a client, and sends its CONNECT.
func (w *world) connect(capacity int, web bool, heartBeat string) *client {
	return w.connectAs("c"+strconv.Itoa(len(w.clients)), capacity, web, heartBeat)
}

func (w *world) connectAs(id string, capacity int, web bool, heartBeat string) *client {
	c := w.join(capacity)
	c.id = id
	if c.web = web; web {
		c.socket.send([]byte(c.upgradeRequest()))
		w.compressing = w.compressing || c.deflates()
	}
	version := pick(w, "1.0", "1.1", "1.2", "1.2")
	if version == "1.0" && w.plan.dialect == "activemq" { // which would refuse its NACKs
		version = "1.1"
	}
	c.write(newFrame(frame.Connect, "accept-version", version, "login", "user", "passcode", "secret", "heart-beat", heartBeat, "client-id", id))
	if w.plan.compat {
		c.version = versions[version]
	}
	c.idStyle = pick(w, "", "", "sub-", "own-", "a:b", "\xff", strconv.Itoa(c.index)+"-")
	w.add(c, c.hasChores, c.doChores)
	return c
}

func newFrame(command frame.Command, headers ...string) *frame.Frame {
	f := &frame.Frame{Command: command}
	for pair := range slices.Chunk(headers, 2) {
		f.Add(pair[0], pair[1])
	}
	return f
}

func (c *client) write(f *frame.Frame) { c.writeBytes(f.Append(nil, c.version)) }

func (c *client) writeBytes(data []byte) {
	if c.w.story != nil {
		c.w.tell("%v on loop %d sends %.200q", c, c.socket.host.index, data)
	}
	if c.deflates() && len(data) <= math.MaxUint16 {
		data = compressed(data)
	} else if c.web {
		data = masked(ws.OpBinary, data)
	}
	c.socket.send(data)
}

// ask sends a frame, with a receipt if it must or by chance.
func (c *client) ask(f *frame.Frame, receipt bool) *request {
	r := &request{command: f.Command, seq: len(c.requests), receipt: receipt || c.w.oneIn(4)}
	if r.receipt {
		f.Headers = slices.Insert(f.Headers, 0, frame.Header{Name: []byte("receipt"), Value: []byte(strconv.Itoa(r.seq))})
	}
	c.write(f)
	r.end, c.requests = c.socket.sent, append(c.requests, r)
	return r
}

// alive reports whether neither side has begun to end the connection.
func (c *client) alive() bool { return !c.done && c.reason == "" && !c.abandoned }

// got checks a frame from the broker.
func (c *client) got(f *frame.Frame) {
	switch {
	case f.Command == frame.Error:
		c.gotError(f)
	case c.connected == (f.Command == frame.Connected):
		c.failf("got %s out of turn", f.Command)
	case f.Command == frame.Connected:
		c.connected, c.session = true, header(f, "session")
	case f.Command == frame.Receipt:
		c.gotReceipt(numberIn(f, "receipt-id"))
	case f.Command == frame.Message:
		c.gotMessage(f)
	default:
		c.failf("got a %s", f.Command)
	}
}

func (c *client) gotReceipt(seq int) {
	if seq < c.confirmed || seq >= len(c.requests) || !c.requests[seq].receipt {
		c.failf("got receipt %d out of turn", seq)
		return
	}
	c.confirmUpTo(seq, true)
	c.confirm(c.requests[seq])
}

// confirmUpTo checks that the requests before seq have had their effect.
func (c *client) confirmUpTo(seq int, receiptsDue bool) {
	for _, r := range c.requests[min(c.confirmed, seq):seq] {
		if r.receipt && receiptsDue {
			c.failf("did not get receipt %d in its turn", r.seq)
		}
		c.confirm(r)
	}
}

func (c *client) confirm(r *request) {
	r.confirmed, c.confirmed = true, r.seq+1
	if r.faulty {
		c.failf("was not refused its faulty frame %d", r.seq)
	}
	c.checkRate(r)
	for _, m := range r.messages {
		c.w.checkTaken(m)
	}
	switch r.command {
	case frame.Subscribe:
		r.sub.enforce()
	case frame.Unsubscribe:
		if r.sub != nil {
			r.sub.over = true
		}
	default:
	}
}

// checkRate checks that a request was not taken before the limits allowed it.
func (c *client) checkRate(r *request) {
	w := c.w
	seconds := (w.now - c.opened + time.Second).Seconds()
	if w.plan.rated && !w.stopping && (float64(r.seq) > frameRate*seconds || !c.web && float64(r.end) > byteRate*seconds+1) {
		c.failf("had %d frames and %d bytes taken in %v", r.seq, r.end, w.now-c.opened)
	}
}

func (c *client) gotError(f *frame.Frame) {
	c.refusal = limits.Word(header(f, "message"))
	if string(c.refusal) != c.reason {
		c.failf("got %q, but the log says %q", c.refusal, c.reason)
	}
	if _, present := f.Get("receipt-id"); present {
		seq := numberIn(f, "receipt-id")
		c.confirmUpTo(seq, true)
		for _, m := range c.requests[seq].messages {
			// A message that the cluster has not confirmed may have arrived.
			if m.accepted() && c.refusal != limits.General {
				c.failf("was refused %v, which was accepted", m)
			}
		}
	}
}

// closed checks that the broker had cause to end the connection.
func (c *client) closed(report dispatch.Close) {
	c.w.tell("%v ends: %s %s", c, report.Reason, report.Cause)
	if c.reason != "" {
		c.failf("was reported closed twice")
	}
	c.reason = report.Reason
	p, excused := &c.w.plan, slices.Contains(c.excuses, limits.Word(c.reason)) || slices.Contains(c.excuses, anything)
	switch word := limits.Word(c.reason); {
	case c.orderly():
		excused = excused || c.done
	case word == limits.SlowConsumer:
		excused = c.socket.wasFull
	case word == limits.QueueFull:
		excused = excused || p.tight
	case word == limits.DestinationFull:
		excused = excused || p.maxDestinations < 100
	case word == limits.Timeout:
		excused = excused || p.impatient
	case word == limits.Shutdown:
		excused = c.w.stopping
	case word == limits.General:
		excused = slices.Contains(c.excuses, limits.General)
	}
	if !excused {
		c.failf("gave no cause for %q: %s", report.Reason, report.Cause)
	}
}

// anything excuses every error that a client can cause.
const anything limits.Word = "*"

func (c *client) excuse(word limits.Word) {
	if !slices.Contains(c.excuses, word) {
		c.excuses = append(c.excuses, word)
	}
}

// orderly reports whether the connection ended with no error.
func (c *client) orderly() bool {
	return c.reason == "disconnect" || c.reason == "closed" || c.reason == "truncated"
}

// checkEnd runs once the socket is closed.
func (c *client) checkEnd() {
	s := c.socket
	heardAll := s.shut && !s.reset && !c.abandoned
	stalled := s.wasFull || s.armed // with rate limits, the calm is long enough for such a client to time out
	switch p := &c.w.plan; {
	case !s.closed:
		c.failf("was never closed")
	case !s.shut && !s.reset && !p.tight && !p.impatient && !c.abandoned && (!p.rated || !stalled):
		c.failf("was closed before its output was written")
	case heardAll && !c.wire.whole():
		c.failf("got output that ends in the middle of a frame")
	case heardAll && c.connected && !c.orderly() && c.refusal == "":
		c.failf("ended for %q and got no ERROR", c.reason)
	case c.orderly():
		whole := slices.IndexFunc(c.requests, func(r *request) bool { return r.end > s.received })
		if whole < 0 {
			whole = len(c.requests)
		}
		c.confirmUpTo(whole, heardAll)
	}
}

func (c *client) failf(format string, args ...any) {
	c.w.failf("%v %s", c, fmt.Sprintf(format, args...))
}

func (c *client) String() string { return "client " + strconv.Itoa(c.index) }
