package simulation

import (
	"bytes"
	"net"
	"strconv"
	"syscall"

	"xtomp/loop/internal/dispatch"
)

// A socket is a [fanout.Socket] and the kernel behind it.
type socket struct {
	w      *world
	client *client
	host   *host
	conn   *dispatch.Conn

	// From the client to the broker.
	input          []byte
	sent, received int
	paused         bool
	lateRead       bool // one read will arrive in spite of the pause
	finished       bool // the client has ended its input
	ended          bool // and the broker has been told

	// From the broker to the client.
	capacity      int
	written, read int
	armed         bool // the broker is owed a Writable
	wasFull       bool
	deaf          bool // the client is not reading
	reset         bool
	shut, closed  bool
}

func (w *world) dial(c *client, capacity int) *socket {
	s := &socket{w: w, client: c, host: pick(w, w.hosts[:w.plan.loops]...), capacity: capacity}
	w.group.Sessions.Add(1)
	w.group.Sockets.Add(1)
	s.host.on(func() { s.conn = s.host.d.Open(s, false) })
	w.add(c, s.readable, s.deliver)
	w.add(c, s.writable, s.announceRoom)
	w.add(c, func() bool { return !s.deaf && !s.reset && s.read < s.written }, s.drain)
	return s
}

func (s *socket) send(data []byte) {
	s.input, s.sent = append(s.input, data...), s.sent+len(data)
}

// breakOff resets the connection. What has not reached the broker's side is lost.
func (s *socket) breakOff() {
	s.input = s.input[:s.w.IntN(len(s.input)+1)]
	s.reset, s.finished = true, true
}

func (s *socket) readable() bool {
	return !s.closed && !s.ended && (!s.paused || s.lateRead) && (len(s.input) > 0 || s.finished)
}

func (s *socket) deliver() {
	if s.lateRead = false; len(s.input) == 0 {
		s.ended = true
		s.w.tell("%v: end of input", s)
		s.host.on(s.conn.Ended)
		return
	}
	n := min(len(s.input), 1+s.w.IntN(pick(s.w, 8, 200, 4<<10, 64<<10, 64<<10)))
	buffer := bytes.Clone(s.input[:n])
	s.input, s.received = s.input[n:], s.received+n
	s.w.tell("%v: the broker has read %d of %d bytes", s, s.received, s.sent)
	s.host.on(func() { s.conn.Received(buffer) })
	clear(buffer) // a loop has one buffer for all reads
}

// deliverAll has the broker read all the input, with no turn in between.
func (s *socket) deliverAll() {
	for len(s.input) > 0 {
		s.deliver()
	}
}

// widen saves a run from ending with thousands of tiny writes.
func (s *socket) widen() { s.capacity = max(s.capacity, 16<<10) }

func (s *socket) room() int { return s.capacity - (s.written - s.read) }

func (s *socket) writable() bool { return s.armed && !s.closed && (s.reset || s.room() > s.capacity/3) }

func (s *socket) announceRoom() {
	s.armed = false
	s.host.on(s.conn.Writable)
	s.host.turn()
}

func (s *socket) drain() {
	if s.w.stormy && s.w.oneIn(3) {
		s.read += 1 + s.w.IntN(s.written-s.read)
	} else {
		s.read = s.written
	}
}

func (s *socket) Write(pieces [][]byte) (int, error) {
	if s.shut || s.closed {
		s.w.failf("%v was written to after its end", s)
	}
	if s.reset {
		return 0, syscall.ECONNRESET
	}
	room, n := s.room(), 0
	if s.w.stormy && s.w.oneIn(16) {
		room = s.w.IntN(min(room, 2000) + 1)
	}
	if len(pieces) == 0 || len(pieces) > 1024 {
		s.w.failf("%v was offered %d pieces", s, len(pieces))
	}
	for _, piece := range pieces {
		if len(piece) == 0 {
			s.w.failf("%v was offered an empty piece", s)
		}
		taken := piece[:min(len(piece), room-n)]
		n, s.written = n+len(taken), s.written+len(taken)
		s.client.wire.feed(taken)
		if len(taken) < len(piece) {
			s.w.tell("%v is full", s)
			s.armed, s.wasFull = true, true
			break
		}
	}
	s.w.mix(n)
	return n, nil
}

func (s *socket) Pause(paused bool) error {
	if s.closed {
		s.w.failf("%v was paused or resumed after Close", s)
	}
	s.paused, s.lateRead = paused, paused && s.w.stormy && s.w.oneIn(3)
	return nil
}

// CloseWrite sometimes needs a second call, as it does under TLS.
func (s *socket) CloseWrite() bool {
	if s.w.stormy && s.w.oneIn(4) {
		s.armed = true
		return false
	}
	s.shut = true
	return true
}

func (s *socket) Unsent() int { return 0 }

func (s *socket) Close() {
	if s.closed {
		s.w.failf("%v was closed twice", s)
	}
	s.w.tell("%v is closed", s)
	s.closed = true
}

// RemoteAddr is the socket itself, which lets a [dispatch.Close] lead back to it.
func (s *socket) RemoteAddr() net.Addr { return s }
func (s *socket) Network() string      { return "simulation" }
func (s *socket) String() string       { return "client " + strconv.Itoa(s.client.index) }

func (s *socket) Unread() int { return s.sent - s.received }

func (s *socket) LimitUnsent(int) {}

// closing reports whether the broker has begun to end the connection. Its
// subscriptions end before anybody is told why.
func (s *socket) closing() bool {
	status, _ := s.host.d.Connection(s.conn.Session())
	return status.Closing
}
