package dispatch

import "sync/atomic"

// Mail is work for a loop. It runs there and is given that loop's dispatcher.
type Mail func(*Dispatcher)

// A mailbox takes mail from any goroutine without a lock. It has no bound of
// its own, so that posting never blocks: credit bounds what senders can post.
type mailbox struct {
	newest atomic.Pointer[letter]
}

type letter struct {
	mail Mail
	next *letter
}

func (m *mailbox) put(mail Mail) {
	l := &letter{mail: mail}
	for {
		l.next = m.newest.Load()
		if m.newest.CompareAndSwap(l.next, l) {
			return
		}
	}
}

// take empties the mailbox and returns the oldest letter, linked to the rest.
func (m *mailbox) take() (oldest *letter) {
	for l := m.newest.Swap(nil); l != nil; {
		l.next, oldest, l = oldest, l, l.next
	}
	return oldest
}

// Post has mail run on this loop, after all that was posted before. Any
// goroutine may call it.
func (d *Dispatcher) Post(mail Mail) {
	d.mailbox.put(mail)
	d.host.Wake()
}

// post is Post from one loop to another, or to itself without the wake-up.
func (d *Dispatcher) post(to int, mail Mail) {
	if to == d.index {
		d.mailbox.put(mail)
	} else {
		d.group.loops[to].Post(mail)
	}
}

// readMail runs mail until there is none or the turn has done its share.
func (d *Dispatcher) readMail() {
	for d.effort < mailEffort {
		if d.inbox == nil {
			if d.inbox = d.mailbox.take(); d.inbox == nil {
				return
			}
		}
		mail := d.inbox.mail
		d.inbox = d.inbox.next
		d.effort += letterEffort
		d.runMail(mail)
	}
}

func (d *Dispatcher) runMail(mail Mail) {
	defer func() { _ = d.recovered(recover()) }() // no client is at hand to be told
	mail(d)
}

func (d *Dispatcher) hasMail() bool { return d.inbox != nil || d.mailbox.newest.Load() != nil }
