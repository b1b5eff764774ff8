package dispatch

import (
	"hash"
	"runtime/debug"
	"time"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/fifo"
	"xtomp/internal/timers"
	"xtomp/limits"
)

// A Dispatcher is the state of one loop: its connections, and the destinations
// that it owns. Apart from [Dispatcher.Post], only that loop may use it.
type Dispatcher struct {
	group    *Group
	index    int
	host     Host
	settings *Settings
	counts   Counts

	now       time.Duration // since the group's start, read once per event
	alarm     time.Duration // when the host will next give a turn unasked
	deadlines timers.Heap[*Conn]
	effort    int // spent in this turn
	reading   int // the effort spent on input since the last one

	mailbox mailbox
	inbox   *letter // taken from the mailbox and not yet run

	// As the loop of clients who send.
	conns       map[uint64]*Conn
	poked       fifo.Queue[*Conn] // those that may be able to advance
	parser      *frame.Parser     // lent to whoever is being read
	reader      *Conn             // who that is
	readSize    int               // how much they brought
	target      target            // where the last SEND went
	batches     outgoing[batch]
	inFlight    int // bytes of credit that its connections are waiting for
	draining    bool
	scratch     []byte // for putting a reply together
	lastPrefix  string
	lastReplyTo replyTo
	signer      hash.Hash

	// As the owner of destinations.
	table   dest.Table
	parcels outgoing[parcel]
	tallies tallies
	shared  *shared // nil unless they are the shared ones

	// As the loop of subscribers.
	lines     [bulk + 1]writeLine
	rendering rendering
	reporting []*subscription // consumers with writes that their owners have not heard of
	pacers    map[string]*pacer
	nextPace  time.Duration
	nextShed  time.Duration
}

// Effort measures a turn's work, in units of one append to one output: about
// 10 ns. A turn stops at these, so that reads and timers never wait long.
const (
	mailEffort   = 200_000
	letterEffort = 100
	flushEffort  = 100_000
	writeEffort  = 1000 // for the call; its bytes cost one more for each 32
)

func newDispatcher(g *Group, index int, host Host, loops int) *Dispatcher {
	d := &Dispatcher{group: g, index: index, host: host, conns: map[uint64]*Conn{}, pacers: map[string]*pacer{}}
	d.table = dest.Table{Rule: d.rule, MayRead: d.mayView, Memory: &g.Memory, Destinations: &g.Destinations}
	d.batches.byLoop, d.parcels.byLoop = make([]*batch, loops), make([]*parcel, loops)
	d.parser = d.newParser()
	d.counts.Closes, d.tallies.byName = map[string]uint64{}, map[string]*tally{}
	return d
}

// Turn does a bounded share of the loop's work, and asks the host for another
// turn if there is more now, or for an alarm if there will be.
func (d *Dispatcher) Turn() {
	d.readClock()
	// gnet reads every ready socket between turns. A turn may match that effort,
	// or floods of input would starve the mail and the writes.
	extra := d.reading
	d.effort, d.reading = -extra, 0
	d.runMail((*Dispatcher).runTimers)
	// Advancing can post to this very loop, and the answer advance again.
	for again := true; again; again = d.hasMail() && d.effort < mailEffort {
		d.readMail()
		d.advancePoked()
	}
	d.effort = 0
	d.flushDirty(flushEffort + extra)
	d.sendReports()
	d.checkMemory()

	due := timers.Earliest(d.deadlines.Next(), d.table.Due(), d.nextPace, d.nextShed)
	if d.shared != nil {
		due = timers.Earliest(due, d.shared.report())
	}
	switch {
	case d.hasMail() || d.poked.Len() > 0 || d.hasDirty() || due != 0 && due <= d.now:
		d.host.Wake()
	case due != 0 && (due < d.alarm || d.alarm <= d.now):
		// Rounding up lets neighbouring deadlines share a wake-up.
		const grain = 2 * time.Millisecond
		d.alarm = due
		d.host.SetAlarm(due.Truncate(grain) + grain - d.readClock())
	}
}

// clock starts from one second, so that no moment is the 0 that means never.
func (g *Group) clock(t time.Time) time.Duration { return t.Sub(g.start) + time.Second }

func (d *Dispatcher) readClock() time.Duration {
	d.now = d.group.clock(d.host.Now())
	return d.now
}

func (d *Dispatcher) runTimers() {
	d.table.Advance(d.now)
	d.carryOut()
	for range 4096 {
		c, ok := d.deadlines.Pop(d.now)
		if !ok {
			break
		}
		c.checkDeadlines()
	}
	if d.nextPace != 0 && d.nextPace <= d.now {
		d.reviewPacers()
	}
}

// recovered reports the value of a recover, and returns the error for the
// client whose work was under way, if there was a panic.
func (d *Dispatcher) recovered(value any) *limits.Error {
	if value == nil {
		return nil
	}
	d.group.hooks.Panicked(value, debug.Stack())
	return limits.General.Errorf("the broker failed while serving this connection; its log has the details")
}

// outgoing holds what is being put together for each loop.
type outgoing[T any] struct {
	byLoop []*T
	used   []int
}

func (o *outgoing[T]) set(loop int, v *T) {
	o.byLoop[loop], o.used = v, append(o.used, loop)
}

func (o *outgoing[T]) drain(send func(loop int, v *T)) {
	for _, loop := range o.used {
		v := o.byLoop[loop]
		o.byLoop[loop] = nil
		send(loop, v)
	}
	o.used = o.used[:0]
}
