package fanout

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
	waiting fifo.Queue[*Outlet]
	served  uint64 // connections ever
	credits fifo.Queue[credit]
}

// A credit is owed to a publisher once its line has served so many.
type credit struct {
	after  uint64
	flight *mail.Flight
}

func (o *Outlet) markDirty(p priority) {
	if p != later && !o.dirty[p] && !o.Blocked {
		o.dirty[p] = true
		o.loop.lines[p].waiting.Push(o)
	}
}

// creditAfterFlush pays a flight once each subscriber here has been offered its
// messages. Paying on append would let publishers outrun the loop's own writes
// and make healthy subscribers look slow.
func (l *Loop) creditAfterFlush(f *mail.Flight, p priority) {
	line := &l.lines[p]
	line.credits.Push(credit{after: line.served + uint64(line.waiting.Len()), flight: f})
}

// Flush writes the outlets that are in line. Each line gets half of the slice, and what the other leaves.
func (l *Loop) Flush(slice int) {
	end := l.meter.Spent() + slice
	l.flushLine(express, end-slice/2)
	l.flushLine(bulk, max(l.meter.Spent()+slice/2, end))
	l.flushLine(express, end)
}

func (l *Loop) flushLine(p priority, untilSpent int) {
	line := &l.lines[p]
	for line.waiting.Len() > 0 && l.meter.Spent() < untilSpent {
		o := line.waiting.Pop()
		o.dirty[p] = false
		line.served++
		l.meter.Spend(1)
		o.Flush()
	}
	for line.credits.Len() > 0 && line.credits.At(0).after <= line.served {
		line.credits.Pop().flight.Release(l.port)
	}
}

// Waiting returns how many outlets are in line to be written.
func (l *Loop) Waiting() int { return l.lines[express].waiting.Len() + l.lines[bulk].waiting.Len() }
