package dispatch

import (
	"cmp"

	"xtomp/frame"
	"xtomp/internal/reason"
	"xtomp/internal/work"
	"xtomp/limits"
	"xtomp/loop/internal/intent"
	"xtomp/loop/internal/route"
	"xtomp/loop/internal/transaction"
)

const (
	// A publisher is paused once this many of its bytes are not yet written to
	// subscribers. It sets how large writes can grow under load.
	connectionWindow = 512 << 10
	// Once a loop's publishers have this much out together, each gets only one
	// read at a time.
	loopWindow = 4 << 20
	// Small frames weigh little, so their bookkeeping has bounds of its own.
	maxFlights, maxWaitingReplies = 256, 16384

	// strangerHeaderSize bounds what a client can make us keep before it logs in.
	strangerHeaderSize = 16 << 10
	// idleBodySize bounds the body of a frame that has no use for one.
	idleBodySize = 4 << 10

	// frameEffort is the effort of parsing and handling a frame, apart from its bytes.
	frameEffort = 10
)

// errWait says that a frame cannot be handled until earlier ones have settled.
var errWait = &limits.Error{}

func (d *Dispatcher) newParser() *frame.Parser { return &frame.Parser{BodyLimit: d.bodyLimit} }

// take handles the STOMP bytes of one read.
func (c *Conn) take(in []byte) {
	w := c.needWork()
	if !c.waiting() {
		in = c.parse(in)
	}
	if c.state < ending {
		w.unparsed = append(w.unparsed, in...)
	}
	c.sendBatches()
	c.sendReceipts()
	c.checkGrowth()
	c.endEvent()
}

// resume goes on with input that had to wait.
func (c *Conn) resume() {
	w := c.work
	if f := w.parked; f != nil {
		w.parked = nil
		handled := c.process(f, nil)
		if !handled {
			w.parked = f
		}
	}
	if len(w.unparsed) > 0 {
		w.unparsed = c.parse(w.unparsed)
	}
	if len(w.unparsed) == 0 || c.state >= ending {
		w.unparsed = nil
	}
}

// parse handles frames until one must wait or they have had their share of the
// turn, and returns the input that is left. The loop's one parser serves everybody,
// unless a frame is left unfinished in it: then the connection keeps it.
func (c *Conn) parse(in []byte) (rest []byte) {
	d, w := c.d, c.work
	p := w.parser
	if p == nil {
		p = d.parser
	}
	d.reader, d.readSize, d.target.ignored, d.acksIgnored = c, len(in), false, nil
	untilSpent, misses := d.meter.Spent()+work.Slice/2, 0
	for len(in) > 0 && c.state < ending && c.state != loggingIn && w.parked == nil && w.committing == nil {
		if d.meter.Spent() >= untilSpent {
			c.poke()
			break
		}
		p.Version, p.MaxHeaders, p.MaxHeaderSize = c.out.Version, d.settings.MaxHeaders, d.settings.MaxHeaderSize
		p.Lenient = d.settings.Compat
		if c.state == greeting {
			p.MaxHeaderSize = min(p.MaxHeaderSize, strangerHeaderSize)
		}
		text, rates, whole := in, c.rates(), !p.InFrame()
		if whole {
			w.frameStart = d.now
		}
		if rates != nil && !d.draining {
			text = text[:min(len(text), rates.Allow(d.now))]
			if len(text) == 0 {
				break
			}
		}
		f, n, err := p.Next(text)
		in = in[n:]
		if rates != nil {
			rates.Spend(n, f != nil)
		}
		if f == nil {
			continue
		}
		c.seq++
		d.meter.Spend(frameEffort)
		handled := c.process(f, err)
		if !handled {
			w.parked = f.Clone()
		} else if len(in) > 0 && d.target.repeatable == c.seq && d.target.sender == c.id && whole && misses < 3 {
			before := c.seq
			in = c.repeatSend(f, text[:n], in)
			if c.seq == before {
				misses++ // a client whose heads all differ should not pay for the looking
			}
		}
	}
	d.reader, d.readSize, d.acksIgnored = nil, 0, nil
	w.parser = nil
	switch {
	case c.state >= ending || !p.InFrame():
		p.Reset()
		d.parser = p
	case p == d.parser:
		w.parser, d.parser = p, d.newParser()
	default:
		w.parser = p
	}
	return in
}

// bodyLimit is [frame.Parser.BodyLimit]. It refuses what it can before the body is read.
func (d *Dispatcher) bodyLimit(head *frame.Frame) (int, *limits.Error) {
	if c := d.reader; head.Command == frame.Send {
		if c.state != open {
			return 0, notConnected(head)
		}
		to, err := c.resolve(head, c.seq+1)
		if err != nil {
			return 0, err
		}
		return to.First.Route.MaxMessageSize, nil
	}
	return idleBodySize, nil
}

// process handles frame number c.seq, which comes with an error if it could
// not be parsed. It reports false if the frame must wait.
func (c *Conn) process(f *frame.Frame, err *limits.Error) bool {
	var id []byte
	has, greeted := intent.OptionsOf(f), c.state == open
	if has.Receipt {
		id, _ = f.Get("receipt")
		err = cmp.Or(err, route.CheckLength("receipt", id))
	}
	if err == nil && c.screens(f) {
		err = c.handleScreened(f, &has)
	} else if err == nil {
		err = c.handle(f, has)
	}
	if err == errWait {
		return false
	}
	if has.Receipt && (greeted || err != nil) {
		c.work.receipts.Push(receipt{c.seq, string(id)})
	}
	if err != nil {
		c.fail(c.seq, err)
	}
	return true
}

func (c *Conn) handle(f *frame.Frame, has intent.Options) *limits.Error {
	if has.Notable && f.Command != frame.Send {
		c.d.group.hints.Headers(&c.d.intent.Dialect, f, nil)
	}
	if f.Command == frame.Connect || f.Command == frame.Stomp {
		return c.connect(f)
	}
	if c.state != open {
		return notConnected(f)
	}
	if has.Transaction || f.Command == frame.Begin || f.Command == frame.Commit || f.Command == frame.Abort {
		return c.handleInTransaction(f, has)
	}
	return c.obey(f, has, nil)
}

func (c *Conn) obey(f *frame.Frame, has intent.Options, tx *transaction.Transaction) *limits.Error {
	switch f.Command {
	case frame.Send:
		return c.send(f, has, tx)
	case frame.Ack, frame.Nack:
		return c.ack(f, tx)
	case frame.Subscribe:
		return c.subscribe(f)
	case frame.Unsubscribe:
		return c.unsubscribe(f)
	case frame.Disconnect:
		c.finish(end{at: c.seq + 1, reason: reason.Disconnect})
		return nil
	default:
		return limits.Syntax.Errorf("%s is a frame for a broker to send, not a client", f.Command)
	}
}

// saturated reports whether more input could only pile up.
func (c *Conn) saturated() bool {
	d, w := c.d, c.work
	switch {
	case d.draining || c.waiting() || c.rateDeadline() != 0 || c.out.Replies() >= d.settings.MaxPending:
		return true
	case w == nil:
		return false
	}
	crowded := d.inFlight >= min(loopWindow, int(d.settings.MaxMemory)/32/len(d.group.loops))
	return w.inFlight >= connectionWindow || w.inFlight > 0 && crowded ||
		len(w.flights) >= maxFlights || w.receipts.Len()+w.heldAcks.Len() >= maxWaitingReplies
}

// throttle pauses the socket while the connection cannot take more input.
func (c *Conn) throttle() {
	d, pause := c.d, c.state < ending && (c.saturated() || c.ws.Behind())
	if pause == c.paused {
		return
	}
	// The silence of a paused client is our doing, so its clocks start again.
	c.paused, c.heard = pause, d.now
	if c.work != nil {
		c.work.frameStart = d.now
	}
	if err := c.out.Socket.Pause(pause); err != nil {
		c.Cut(limits.General.Errorf("the socket could not be watched: %v", err))
	}
}

func notConnected(f *frame.Frame) *limits.Error {
	return limits.Syntax.Errorf("%s came before CONNECT", f.Command)
}
