package wire

import (
	"bytes"

	"github.com/gobwas/ws"

	wsframe "xtomp/internal/ws"
)

// A Receiver is told what a broker sent.
type Receiver interface {
	// Delivered reports n intact messages, whose stamps are first with the
	// sequence number rising by one. If a token is expected, n is 1 and the
	// token is valid during the call.
	Delivered(first Stamp, n int, token []byte)
	// Damaged reports a message whose body is not one that was sent.
	Damaged()
	// Foreign reports n messages that another run sent.
	Foreign(n int, token []byte)
	// Confirmed reports the answer to a request for confirmation.
	Confirmed()
}

// An Expectation is what all deliveries of a run have in common.
type Expectation struct {
	protocol Protocol
	token    Token
	run      uint32
	size     int
	rest     string // all that follows a stamp, to the end of the frame
}

// Expect describes deliveries of body, stamped by this run, whose receivers
// need token. Run 0 stands for any.
func Expect(p Protocol, run uint32, body []byte, token Token) *Expectation {
	rest := string(body[StampSize:]) + p.newDecoder(token).trailer()
	return &Expectation{protocol: p, token: token, run: run, size: len(body), rest: rest}
}

func (e *Expectation) isForeign(s Stamp) bool { return s.Run != e.run && e.run != 0 }

// A Session is the protocol state of one connection.
type Session struct {
	// Replies holds frames that wait to be sent. A receiver may append to it.
	Replies []byte

	expect   *Expectation
	receiver Receiver
	decoder  decoder
	shape    shape
	socket   *webSocket // nil on a plain stream
}

// NewSession returns a session that reports to r.
func NewSession(e *Expectation, r Receiver, overWebSocket bool) *Session {
	s := &Session{expect: e, receiver: r, decoder: e.protocol.newDecoder(e.token)}
	if overWebSocket && !e.protocol.Features().Framed {
		s.socket = &webSocket{}
	}
	return s
}

// Feed takes the next bytes from the broker, and may overwrite them. After an
// error the session is over.
func (s *Session) Feed(in []byte) error {
	if s.socket != nil {
		return s.socket.unwrap(in, s)
	}
	return s.scan(in)
}

// Wrap returns frames as the transport needs them, using scratch if they
// differ. Unlike the other methods, it may be called at any time.
func (s *Session) Wrap(scratch *[]byte, frames []byte) []byte {
	if s.socket == nil {
		return frames
	}
	*scratch = wsframe.AppendMasked((*scratch)[:0], ws.OpBinary, frames)
	return *scratch
}

// TakeReplies moves all that waits to be sent to dst, ready for the transport.
func (s *Session) TakeReplies(dst []byte) []byte {
	if s.socket == nil {
		dst = append(dst, s.Replies...)
	} else {
		dst = append(dst, s.socket.pong...)
		s.socket.pong = nil
		if len(s.Replies) > 0 {
			dst = wsframe.AppendMasked(dst, ws.OpBinary, s.Replies)
		}
	}
	s.Replies = s.Replies[:0]
	return dst
}

// scan reads a stretch of the protocol's own byte stream.
func (s *Session) scan(in []byte) error {
	for len(in) > 0 {
		fresh := !s.decoder.busy()
		if fresh {
			if in = s.skim(in, 0); len(in) == 0 {
				break
			}
		}
		e, n, err := s.decoder.next(in)
		if err != nil {
			return err
		}
		switch e.kind {
		case confirmation:
			s.receiver.Confirmed()
		case ping:
			s.Replies = append(s.Replies, "PONG\r\n"...)
		case delivery:
			if s.deliver(e) && fresh {
				head := n - StampSize - len(s.expect.rest)
				s.shape.learn(in[:n], head, s.decoder.layout(in[:head]))
			}
		}
		in = in[n:]
	}
	return nil
}

// skim delivers the frames at the start of in that have the known shape, and
// returns what is left. Each comes after the same lead bytes as the first.
func (s *Session) skim(in []byte, lead int) []byte {
	shape, want := &s.shape, in[:lead]
	for stride := lead + shape.size; shape.size > 0 && len(in) >= stride; {
		frame, n := in[lead:stride], 1
		body := frame[shape.head:]
		if !shape.matches(frame) || string(body[StampSize:]) != s.expect.rest || lead > 0 && !bytes.HasPrefix(in, want) {
			break
		}
		if s.expect.token == NoToken {
			n = shape.run(in, lead)
		}
		s.report(readStamp(body), n, frame[shape.token.from:shape.token.to])
		in = in[n*stride:]
	}
	return in
}

// deliver passes on a fully parsed message and reports whether it was intact.
func (s *Session) deliver(e event) bool {
	size := s.expect.size
	switch {
	case len(e.body) == size && string(e.body[StampSize:]) == s.expect.rest[:size-StampSize]:
		s.report(readStamp(e.body), 1, e.token)
		return true
	case isStamped(e.body) && s.expect.isForeign(readStamp(e.body)):
		s.receiver.Foreign(1, e.token)
	default:
		s.receiver.Damaged()
	}
	return false
}

func (s *Session) report(first Stamp, n int, token []byte) {
	if s.expect.isForeign(first) {
		s.receiver.Foreign(n, token)
	} else {
		s.receiver.Delivered(first, n, token)
	}
}
