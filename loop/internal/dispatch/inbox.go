package dispatch

import (
	"xtomp/internal/work"
	"xtomp/loop/internal/fanout"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/pace"
)

// Post has a function run on this loop, after all that was mailed to it before.
// Any goroutine may call it.
func (d *Dispatcher) Post(run func(*Dispatcher)) { d.port.Post(mail.Task(func() { run(d) })) }

func (d *Dispatcher) hasMail() bool { return d.deferred.Ready() || d.port.Waiting() }

// readMail goes on until there is no more, or the meter has counted so much.
func (d *Dispatcher) readMail(untilSpent int) {
	for d.meter.Spent() < untilSpent {
		m := d.port.Receive()
		if m == nil {
			return
		}
		unfinished := !d.deferred.Empty() && d.deferred.HoldsUp(m)
		if !unfinished {
			unfinished = d.step(m)
		}
		if unfinished {
			d.meter.Spend(work.Step + d.deferred.Add(m))
		}
		d.wakeOwedIfBusy()
	}
}

// resumeMail is readMail for what has been deferred.
func (d *Dispatcher) resumeMail(untilSpent int) {
	for d.deferred.Ready() && d.meter.Spent() < untilSpent {
		d.deferred.Resume(d.step)
	}
}

// sessionOf is [mail.Deferred.SessionOf].
func sessionOf(h mail.Handle) uint64 {
	if s, ok := h.(*fanout.Subscription); ok {
		return connOf(s).id
	}
	return h.(sender).session()
}

// step gives a message a quarter of a slice, and reports whether it needs more.
func (d *Dispatcher) step(m mail.Message) (more bool) {
	defer d.contain()
	d.meter.Spend(work.Step)
	d.meter.Allow(work.Slice / 4)
	return d.receive(m)
}

func (d *Dispatcher) receive(m mail.Message) (more bool) {
	switch m := m.(type) {
	case *mail.Parcel:
		return d.out.FanOut(m)
	case mail.Answer:
		m.Sender.(sender).answered()
	case mail.Credit:
		m.Sender.(sender).paid()
	case *mail.Delivery:
		m.Subscription.(*fanout.Subscription).Deliver(m.Messages)
	case *mail.Joined:
		if d.out.Sift(m) {
			return true
		}
		s := m.Subscription.(*fanout.Subscription)
		connOf(s).attend(s, 1)
		s.Start(m)
	case mail.Consuming:
		s := m.Subscription.(*fanout.Subscription)
		connOf(s).attend(s, 1)
		s.StartConsuming()
	case mail.Revoked:
		if s := m.Subscription.(*fanout.Subscription); !s.Withdrawn() && connOf(s).state == open {
			connOf(s).Cut(m.Err)
		}
	case mail.Gap:
		d.out.FlagGap(m.Audience)
	case mail.Waiting:
		if f, byClient := m.Flight.Sender.(*flight); byClient {
			f.conn.askWhoIsStarved(m)
		}
	case mail.Listeners:
		d.out.LookForHealthy(m)
	case mail.Hungry:
		pace.Starves(m, d.now)
	case mail.Task:
		m()
	case mail.Barrier:
		m()
	default:
		return d.owner.Receive(m)
	}
	return false
}
