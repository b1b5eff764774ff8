//go:build !linux || xtomp_plain || poll_opt

package reactor

import (
	"net"
	"sync/atomic"
	"time"
)

// plainBuffer is the most that one read of a plain socket brings in, and
// plainWrite the most that one write takes.
const plainBuffer, plainWrite = readSize / 4, 64 << 10

// A Socket is one connection on a loop. At most one read and one write are
// under way, each on a goroutine that posts its result to the loop. So the
// fields but unread belong to the loop, and need no lock.
type Socket struct {
	r    *Reactor
	conn net.Conn
	peer Peer

	in     []byte
	unread atomic.Int32 // how much of in the peer has yet to see
	held   func()       // delivers the read that arrived during a pause
	paused bool

	writing int    // the size of the write under way
	queued  []byte // taken, and waiting for that write to end
	armed   bool   // the peer is waiting for Writable
	err     error  // why no more can be written
	closed  bool
}

func (s *Socket) read() {
	s.r.helpers.Go(func() {
		n, err := s.conn.Read(s.in)
		s.unread.Store(int32(n))
		s.r.post(func() { s.received(n, err) })
	})
}

func (s *Socket) received(n int, err error) {
	if s.closed {
		return
	}
	if s.paused {
		s.held = func() { s.received(n, err) }
		return
	}
	if s.unread.Store(0); n > 0 {
		s.peer.Received(s.in[:n])
	}
	if err != nil {
		s.peer.Ended()
	} else {
		s.read()
	}
}

// Pause stops input, or starts it again.
func (s *Socket) Pause(paused bool) error {
	s.paused = paused
	if held := s.held; held != nil && !paused {
		s.held = nil
		s.r.helpers.Go(func() { s.r.post(held) }) // the peer is the caller, and must not be called back
	}
	return nil
}

// Write copies what it has room for, and returns how many bytes that is. If it
// is not all, [Peer.Writable] will follow.
func (s *Socket) Write(pieces [][]byte) (taken int, err error) {
	if s.err != nil {
		return 0, s.err
	}
	for _, p := range pieces {
		n := min(len(p), plainWrite-s.Unsent())
		s.queued, taken = append(s.queued, p[:n]...), taken+n
		if n < len(p) {
			s.armed = true
			break
		}
	}
	s.writeQueued()
	return taken, nil
}

// write has no use for knowing that more will follow.
func (s *Socket) write(pieces [][]byte, _ bool) (int, error) { return s.Write(pieces) }

func (s *Socket) writeQueued() {
	out := s.queued
	if s.writing > 0 || len(out) == 0 {
		return
	}
	s.writing, s.queued = len(out), nil
	s.r.helpers.Go(func() {
		_, err := s.conn.Write(out)
		s.r.post(func() { s.wrote(err) })
	})
}

func (s *Socket) wrote(err error) {
	if s.writing = 0; err != nil {
		s.err, s.queued = err, nil
	}
	s.writeQueued()
	if s.closed {
		s.Close()
	} else if s.armed {
		s.armed = false
		s.peer.Writable()
		s.r.Wake()
	}
}

// CloseWrite ends the output. If it reports false, call it again on [Peer.Writable].
func (s *Socket) CloseWrite() bool {
	if s.Unsent() > 0 {
		s.armed = true
		return false
	}
	s.err = net.ErrClosed
	if c, ok := s.conn.(interface{ CloseWrite() error }); ok {
		_ = c.CloseWrite() // it fails only if the peer has gone
	} else {
		_ = s.conn.Close() // a pipe has no half-close, and has delivered all that it took
	}
	return true
}

// Unsent returns the bytes that were taken and that the system has yet to take.
func (s *Socket) Unsent() int { return s.writing + len(s.queued) }

// Unread returns the bytes of input that were read and that the peer has not been handed.
func (s *Socket) Unread() int { return int(s.unread.Load()) }

// LimitUnsent does nothing, since net.Conn cannot limit what the system keeps.
func (s *Socket) LimitUnsent(int) {}

// RemoteAddr returns the other end's address.
func (s *Socket) RemoteAddr() net.Addr {
	if addr, ok := s.conn.RemoteAddr().(*net.TCPAddr); ok {
		return addr
	}
	return &net.UnixAddr{Name: "@", Net: "unix"}
}

// Close closes the socket, after which its peer hears nothing. Output that was
// taken has a second to follow.
func (s *Socket) Close() {
	s.closed, s.err = true, net.ErrClosed
	if s.Unsent() > 0 {
		_ = s.conn.SetWriteDeadline(time.Now().Add(time.Second))
		return // wrote calls again
	}
	delete(s.r.sockets, s)
	_ = s.conn.Close() // it fails only if it is closed already
}

// Reset is [Socket.Close] with a TCP reset, which throws away what the system has not sent.
func (s *Socket) Reset() {
	if c, ok := s.conn.(*net.TCPConn); ok {
		_ = c.SetLinger(0) // or it is an ordinary close
	}
	s.Close()
}
