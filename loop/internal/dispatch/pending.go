package dispatch

import (
	"sync"
	"time"

	"xtomp/frame"
	"xtomp/internal/fifo"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/transaction"
)

// pendingWork is what a connection needs only while it has work under way.
type pendingWork struct {
	parser     *frame.Parser // its own, while a frame is unfinished
	frameStart time.Duration
	parked     *frame.Frame // a frame that must wait for earlier ones
	unparsed   []byte       // the input behind it
	renewal    *renewal     // the check of the token that the parked frame has

	flights    []*flight // batches that their owners have not answered
	inFlight   int       // bytes whose credit has not come back
	receipts   fifo.Queue[receipt]
	heldAcks   fifo.Queue[heldAck]
	joining    bool // a flight may have a SUBSCRIBE
	firstError mail.FirstError

	transactions transaction.Set
	committing   *commit

	end *end // set from the ending state on
}

var spareWork = sync.Pool{New: func() any { return new(pendingWork) }}

// needWork returns the connection's pending work, giving it some if need be.
func (c *Conn) needWork() *pendingWork {
	if c.work == nil {
		c.work = spareWork.Get().(*pendingWork)
		c.work.transactions = transaction.NewSet(&c.d.group.Memory)
	}
	return c.work
}

func (c *Conn) putWorkAway() {
	w := c.work
	if w == nil || c.state >= ending || w.parser != nil || c.waiting() || !c.settled() ||
		w.inFlight > 0 || w.receipts.Len() > 0 || w.transactions.Len() > 0 {
		return
	}
	w.transactions, c.work = transaction.Set{}, nil
	if w.receipts.Cap()+w.heldAcks.Cap() <= 2048 {
		spareWork.Put(w)
	}
}

// waiting reports whether input is held up behind something.
func (c *Conn) waiting() bool {
	w := c.work
	return c.state == loggingIn || w != nil && (w.parked != nil || w.committing != nil || len(w.unparsed) > 0)
}

// settled reports whether every frame that was taken has had its effect.
func (c *Conn) settled() bool {
	w := c.work
	return w == nil || len(w.flights) == 0 && w.heldAcks.Len() == 0 && w.committing == nil
}
