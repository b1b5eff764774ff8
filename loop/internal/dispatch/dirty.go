package dispatch

import (
	"xtomp/internal/fifo"
	"xtomp/loop/internal/mail"
)

// Connections with output wait in line, and are flushed after the mail, a slice
// at a time. Whatever arrives meanwhile joins the outputs that are still
// waiting, so under load writes grow by themselves, and nothing ever waits to
// fill a batch.

// A priority picks the line. One pass over a crowd can take a good part of a
// second, which receipts, queues and quiet topics should not have to sit out.
type priority uint8

const (
	express priority = iota
	bulk
	later // no line: batch_interval will put the connection in one
)

// crowd is the size of an audience from which its messages go as bulk.
const crowd = 32

func (a *audience) priority() priority {
	if len(a.subs) >= crowd {
		return bulk
	}
	return express
}

type writeLine struct {
	waiting fifo.Queue[*Conn]
	served  uint64 // connections ever
	credits fifo.Queue[credit]
}

// A credit is owed to a publisher once its line has served so many.
type credit struct {
	after  uint64
	flight *mail.Flight
}

func (c *Conn) markDirty(p priority) {
	if p != later && !c.dirty[p] && !c.out.Blocked {
		c.dirty[p] = true
		c.d.lines[p].waiting.Push(c)
	}
}

// creditAfterFlush pays a flight once each subscriber here has been offered its
// messages. Paying on append would let publishers outrun the loop's own writes
// and make healthy subscribers look slow.
func (d *Dispatcher) creditAfterFlush(f *mail.Flight, p priority) {
	l := &d.lines[p]
	l.credits.Push(credit{after: l.served + uint64(l.waiting.Len()), flight: f})
}

// flushDirty gives each line half of a slice, and what the other leaves.
func (d *Dispatcher) flushDirty(slice int) {
	end := d.meter.Spent() + slice
	d.flushLine(express, end-slice/2)
	d.flushLine(bulk, max(d.meter.Spent()+slice/2, end))
	d.flushLine(express, end)
}

func (d *Dispatcher) flushLine(p priority, untilSpent int) {
	l := &d.lines[p]
	for l.waiting.Len() > 0 && d.meter.Spent() < untilSpent {
		c := l.waiting.Pop()
		c.dirty[p] = false
		l.served++
		d.meter.Spend(1)
		c.flush()
	}
	for l.credits.Len() > 0 && l.credits.At(0).after <= l.served {
		l.credits.Pop().flight.Release(d.port)
	}
}

func (d *Dispatcher) hasDirty() bool {
	return d.lines[express].waiting.Len()+d.lines[bulk].waiting.Len() > 0
}
