package fanout

import (
	"time"

	"xtomp/internal/work"
	"xtomp/loop/internal/mail"
)

// Flush writes until the output is empty or the socket is full. A fast reader with
// a long backlog gets half a slice, and then goes to the back of the line.
func (o *Outlet) Flush() {
	defer o.contain()
	if o.closed {
		return
	}
	l, hadReplies, cost := o.loop, o.Replies() > 0, o.Cost()
	o.Blocked = false
	for untilSpent := l.meter.Spent() + work.Slice/2; !o.Empty() && !o.Blocked; {
		if l.meter.Spent() >= untilSpent {
			o.markDirty(bulk)
			break
		}
		o.write()
	}

	o.slack = o.Blocked && o.Wrote == l.Now
	if o.slack {
		o.session.Schedule()
	}
	if o.extra != nil {
		o.tendConflation()
		o.catchUp()
	}
	if o.Roomy() {
		o.Trim()
	}
	if o.Cost() != cost {
		o.session.Recharge()
	}
	if o.ending || hadReplies {
		o.session.Flushed()
	}
}

func (o *Outlet) contain() {
	if value := recover(); value != nil {
		o.session.Panicked(value)
	}
}

func (o *Outlet) write() {
	var n int
	var err error
	if o.screened {
		n, err = o.extra.screen.WriteOutput(&o.loop.writer, &o.Queue)
	} else {
		n, err = o.loop.writer.Write(&o.Queue, o.Socket)
	}
	if n > 0 {
		o.Wrote = o.loop.Now
	}
	if err != nil {
		// Input may still be waiting, so the connection lives until that ends.
		o.dropOutput()
		o.session.Poke()
	}
}

// dropOutput gives up on writing to the client.
func (o *Outlet) dropOutput() {
	o.abandonUnfinished()
	o.muted = true
	o.Break()
	o.Sweep()
}

// Sweep takes what has been withdrawn out of the output, or as much as the turn allows.
func (o *Outlet) Sweep() {
	if !o.Sweeping() {
		return
	}
	l := o.loop
	more := l.meter.Run(func() bool { return o.Queue.Sweep(l.meter) })
	if more {
		o.session.Poke()
	}
	o.session.Recharge()
	o.catchUp()
}

// SendReports tells queues what their consumers' sockets have taken.
func (l *Loop) SendReports() {
	for _, p := range l.writer.Progressed {
		s := p.Local.(*Subscription)
		s.Tell(mail.Written{Consumer: s.Consumer, Messages: p.Messages, Bytes: p.Bytes})
		p.Messages, p.Bytes = 0, 0
	}
	clear(l.writer.Progressed)
	l.writer.Progressed = l.writer.Progressed[:0]
}

// Reply adds a copy of one frame, or of a heart-beat, to the output.
func (o *Outlet) Reply(bytes []byte) {
	o.Queue.Reply(bytes)
	o.markDirty(express)
}

// ReplyRaw is Reply for bytes that need no framing.
func (o *Outlet) ReplyRaw(bytes []byte) {
	o.Raw(bytes)
	o.markDirty(express)
}

// slackDeadline is when to try a full socket again unasked. The kernel frees a
// little room as what was in flight arrives, too little to report. Were that
// found only at max_pending, a reader long stalled would seem to have just read.
func (o *Outlet) slackDeadline() time.Duration {
	if !o.slack || !o.Blocked || o.closed {
		return 0
	}
	return o.Wrote + o.loop.Pacers.Interval()
}
