package dispatch

import "xtomp/loop/internal/mail"

// Post has a function run on this loop, after all that was mailed to it before.
// Any goroutine may call it.
func (d *Dispatcher) Post(run func(*Dispatcher)) { d.port.Post(mail.Task(func() { run(d) })) }

// post is [Dispatcher.Post] from this loop to any, itself included.
func (d *Dispatcher) post(loop int, run func(*Dispatcher)) {
	there := d.group.loops[loop]
	d.port.Send(loop, mail.Task(func() { run(there) }))
}

func (d *Dispatcher) hasMail() bool { return d.unfinished != nil || d.port.Waiting() }

// readMail goes on until there is no more, or the turn has done its share.
func (d *Dispatcher) readMail() {
	defer d.contain()
	for !d.meter.Exhausted() {
		m := d.unfinished
		if m == nil {
			m = d.port.Receive()
		}
		if m == nil {
			return
		}
		d.unfinished = nil
		d.meter.Spend(stepEffort)
		more := d.receive(m)
		if more {
			d.unfinished = m
		}
	}
}

// receive reports whether the message needs another turn.
func (d *Dispatcher) receive(m mail.Message) (more bool) {
	switch m := m.(type) {
	case *mail.Parcel:
		return d.fanOut(m)
	case mail.Answer:
		m.Sender.(*flight).answered()
	case mail.Credit:
		m.Sender.(*flight).paid()
	case *mail.Delivery:
		m.Subscription.(*subscription).deliver(m.Messages)
	case *mail.Joined:
		m.Subscription.(*subscription).start(m.Audience, m.Backlog)
	case mail.Consuming:
		m.Subscription.(*subscription).joined = true
	case mail.Gap:
		d.flagGap(m.Audience)
	case mail.Waiting:
		m.Flight.Sender.(*flight).conn.askWhoIsStarved(m)
	case mail.Listeners:
		d.lookForHealthy(m)
	case mail.Hungry:
		m.Asker.(*pacer).starves(d.now)
	case mail.Task:
		m()
	default:
		return d.owner.Receive(m)
	}
	return false
}
