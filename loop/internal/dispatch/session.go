package dispatch

import (
	"sync"
	"time"

	"xtomp/frame"
	"xtomp/internal/fifo"
	"xtomp/internal/shrink"
)

// A session is what a connection needs only while it has work under way.
type session struct {
	parser     *frame.Parser // its own, while a frame is unfinished
	frameStart time.Duration
	parked     *frame.Frame // a frame that must wait for earlier ones
	unparsed   []byte       // the input behind it

	flights  []*flight // batches that their owners have not answered
	inFlight int       // bytes whose credit has not come back
	receipts fifo.Queue[receipt]
	heldAcks fifo.Queue[heldAck]
	joining  bool // a flight may have a SUBSCRIBE
	verdict  verdict

	transactions map[string]*transaction
	mostOpen     shrink.Peak
	committing   *transaction
	stored       int // bytes in transactions

	end *end // set from the ending state on
}

var sessions = sync.Pool{New: func() any { return new(session) }}

// needSession returns the connection's session, giving it one if need be.
func (c *Conn) needSession() *session {
	if c.session == nil {
		c.session = sessions.Get().(*session)
	}
	return c.session
}

func (c *Conn) putSessionAway() {
	s := c.session
	if s == nil || c.state >= ending || s.parser != nil || c.waiting() || !c.settled() ||
		s.inFlight > 0 || s.receipts.Len() > 0 || len(s.transactions) > 0 {
		return
	}
	s.transactions, s.mostOpen, c.session = nil, 0, nil
	if s.receipts.Cap()+s.heldAcks.Cap() <= 2048 {
		sessions.Put(s)
	}
}

// waiting reports whether input is held up behind something.
func (c *Conn) waiting() bool {
	s := c.session
	return c.state == loggingIn || s != nil && (s.parked != nil || s.committing != nil || len(s.unparsed) > 0)
}

// settled reports whether every frame that was taken has had its effect.
func (c *Conn) settled() bool {
	s := c.session
	return s == nil || len(s.flights) == 0 && s.heldAcks.Len() == 0 && s.committing == nil
}
