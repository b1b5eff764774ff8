package reactor

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"time"
)

// A TLSSocket is a [Socket] that speaks TLS. crypto/tls cannot resume a
// handshake, so that runs on a goroutine; afterwards the loop drives the
// records through memory.
type TLSSocket struct {
	*Socket
	conn    *tls.Conn
	wire    wire
	peer    Peer
	unsent  []byte // ciphertext that the kernel has yet to take
	ended   bool
	closing bool
}

// tlsBuffers are shared by the sockets of one loop.
type tlsBuffers struct {
	plainIn, plainOut, cipherOut []byte
	cipherIn                     bytes.Buffer // lent to whoever is being read
}

// tlsChunk is how much is encrypted for one write, and so about the most
// ciphertext that a stalled connection keeps.
const tlsChunk = 64 << 10

// Handshake runs the server's side of a handshake on c, blocking until it is
// done or ctx ends. It holds a place in the semaphore whenever it is not
// waiting for the network.
func Handshake(ctx context.Context, c net.Conn, config *tls.Config, semaphore chan struct{}) (*TLSSocket, error) {
	t := &TLSSocket{wire: wire{Conn: c, semaphore: semaphore}}
	t.conn = tls.Server(&t.wire, config)
	semaphore <- struct{}{}
	defer func() { <-semaphore }()
	return t, t.conn.HandshakeContext(ctx)
}

// EnrollTLS is [Reactor.Enroll] for the result of [Handshake].
func (r *Reactor) EnrollTLS(t *TLSSocket, open func(*TLSSocket) Peer) error {
	c := t.wire.Conn
	t.wire.Conn = nil
	return r.Enroll(c, func(s *Socket) Peer {
		t.Socket = s
		t.peer = open(t)
		t.Received(nil) // the handshake may have read past its own end
		return t
	})
}

// Received decrypts input for the peer.
func (t *TLSSocket) Received(in []byte) {
	if t.ended {
		return
	}
	shared := &t.r.tls
	if shared.plainIn == nil {
		shared.plainIn = make([]byte, 2*readSize)
	}
	t.wire.in = in
	buffers := buffersOf(t.conn)
	buffers.borrow(&shared.cipherIn)
	var err error
	for err == nil {
		filled := 0
		for n := 0; err == nil && filled < len(shared.plainIn); filled += n {
			n, err = t.conn.Read(shared.plainIn[filled:])
		}
		if filled > 0 {
			t.peer.Received(shared.plainIn[:filled])
		}
	}
	t.wire.in = nil
	buffers.release(&shared.cipherIn)

	// Reading can write: an alert, or the answer to a key update.
	t.keepOutput()
	_, _ = t.flush() // the peer's next write meets the same error
	if !errors.Is(err, errDrained) || len(t.unsent) > 4*tlsChunk {
		t.Ended()
	}
}

// Ended tells the peer once, whether TLS or TCP says so first.
func (t *TLSSocket) Ended() {
	if !t.ended {
		t.ended = true
		t.peer.Ended()
	}
}

// Writable sends the ciphertext that was left over before asking for more.
func (t *TLSSocket) Writable() {
	if done, err := t.flush(); done || err != nil {
		t.peer.Writable()
	}
}

// Write is [Socket.Write] for plaintext.
func (t *TLSSocket) Write(pieces [][]byte) (taken int, err error) {
	if done, err := t.flush(); !done {
		return 0, err
	}
	for skip := 0; len(pieces) > 0 && len(t.unsent) == 0; {
		var plain []byte
		plain, pieces, skip = t.r.tls.nextChunk(pieces, skip)
		if err = t.send(plain, len(pieces) > 0); err != nil {
			return taken, err
		}
		taken += len(plain)
	}
	return taken, nil
}

// nextChunk returns up to tlsChunk bytes from pieces[0][skip:] on, and where the
// rest begins. It copies only to join small pieces, which would each be a record.
func (b *tlsBuffers) nextChunk(pieces [][]byte, skip int) (chunk []byte, rest [][]byte, restSkip int) {
	if first := pieces[0][skip:]; len(first) > tlsChunk {
		return first[:tlsChunk], pieces, skip + tlsChunk
	} else if len(pieces) == 1 {
		return first, nil, 0
	}
	b.plainOut = b.plainOut[:0]
	for ; len(pieces) > 0; pieces, skip = pieces[1:], 0 {
		p, room := pieces[0][skip:], tlsChunk-len(b.plainOut)
		if b.plainOut = append(b.plainOut, p[:min(len(p), room)]...); len(p) > room {
			return b.plainOut, pieces, skip + room
		}
	}
	return b.plainOut, nil, 0
}

// CloseWrite sends the closing alert and then ends the output. If it reports
// false, call it again on [Peer.Writable].
func (t *TLSSocket) CloseWrite() bool {
	if !t.closing {
		t.closing = true
		_ = t.conn.CloseWrite() // writing to memory cannot fail
		t.keepOutput()
	}
	if done, err := t.flush(); !done && err == nil {
		return false
	}
	return t.Socket.CloseWrite()
}

func (t *TLSSocket) send(plain []byte, more bool) error {
	t.wire.out = t.r.tls.cipherOut[:0]
	_, err := t.conn.Write(plain)
	cipher := t.wire.out
	t.r.tls.cipherOut, t.wire.out = cipher, nil
	if err != nil {
		return err
	}
	n, err := t.write([][]byte{cipher}, more)
	if n < len(cipher) {
		t.unsent = bytes.Clone(cipher[n:])
	}
	return err
}

func (t *TLSSocket) keepOutput() {
	t.unsent, t.wire.out = append(t.unsent, t.wire.out...), nil
}

func (t *TLSSocket) flush() (done bool, err error) {
	if len(t.unsent) > 0 {
		var n int
		n, err = t.Socket.Write([][]byte{t.unsent})
		if t.unsent = t.unsent[n:]; len(t.unsent) > 0 {
			return false, err
		}
	}
	t.unsent = nil
	return true, nil
}

// errDrained says that the input at hand is used up. crypto/tls keeps its
// place after an error only if it is a temporary one, as this is.
var errDrained = os.ErrDeadlineExceeded

// A wire is what crypto/tls takes for the network: the real connection during
// the handshake, and two buffers once Conn is nil.
type wire struct {
	net.Conn
	semaphore chan struct{}
	in, out   []byte
}

func (w *wire) wait(call func([]byte) (int, error), p []byte) (int, error) {
	<-w.semaphore
	defer func() { w.semaphore <- struct{}{} }()
	return call(p)
}

func (w *wire) Read(p []byte) (int, error) {
	if w.Conn != nil {
		return w.wait(w.Conn.Read, p)
	}
	if len(w.in) == 0 {
		return 0, errDrained
	}
	n := copy(p, w.in)
	w.in = w.in[n:]
	return n, nil
}

func (w *wire) Write(p []byte) (int, error) {
	if w.Conn != nil {
		return w.wait(w.Conn.Write, p)
	}
	w.out = append(w.out, p...)
	return len(p), nil
}

// SetWriteDeadline is called around the closing alert, which cannot block here.
func (w *wire) SetWriteDeadline(time.Time) error { return nil }
