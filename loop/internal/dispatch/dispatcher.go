package dispatch

import (
	"runtime/debug"
	"time"

	"xtomp/frame"
	"xtomp/internal/fifo"
	"xtomp/internal/timers"
	"xtomp/internal/work"
	"xtomp/internal/ws"
	"xtomp/limits"
	"xtomp/loop/internal/fanout"
	"xtomp/loop/internal/intent"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/roster"
	"xtomp/loop/internal/route"
	"xtomp/loop/internal/survey"
)

// A Dispatcher is the state of one loop. Apart from [Dispatcher.Post], only that
// loop may use it.
type Dispatcher struct {
	group    *Group
	index    int
	host     Host
	port     *mail.Port
	owner    Owner
	settings *route.Settings
	counts   Counts

	now       time.Duration // since the group's start, read once per event
	alarm     time.Duration // when the host will next give a turn unasked
	deadlines timers.Heap[*Conn]
	visitTurn func()
	longest   work.Longest
	backoff   survey.Backoff

	meter     work.Meter
	turnEnded int // what the meter had counted by then
	deferred  mail.Deferred
	jobs      work.Jobs

	// As the loop of clients who send.
	conns    roster.Roster[Conn]
	poked    fifo.Queue[*Conn] // those that may be able to advance
	parser   *frame.Parser     // lent to whoever is being read
	reader   *Conn             // who that is
	readSize int               // how much they brought
	target   target            // where the last SEND went
	// acksIgnored is the reader, if its screen has no interest in the ACKs of this read.
	acksIgnored *Conn

	intent   intent.Reader
	batches  mail.Drafts[mail.Batch]
	inFlight int // bytes of credit that its connections are waiting for
	draining bool
	scratch  []byte     // for putting a reply together
	decoded  ws.Decoded // of the WebSocket that is being read

	// As the loop of subscribers.
	out fanout.Loop
}

// Turn does a bounded share of the loop's work, and asks the host for another
// turn if there is more now, or for an alarm if there will be. Each phase has an
// allowance of its own, so that none can starve the others.
func (d *Dispatcher) Turn() { d.turn(false) }

// turn leaves all but light work to the loop's own thread, if another is visiting.
func (d *Dispatcher) turn(visiting bool) {
	d.readClock()
	// gnet reads every ready socket between turns. A turn may match that effort,
	// or floods of input would starve the mail and the writes.
	extra := min(d.meter.Spent()-d.turnEnded, work.Slice)
	mailShare := work.Slice / 2
	if visiting {
		mailShare = lightEffort
	}
	d.wakeOwedIfBusy()
	d.runTimers()
	d.resumeMail(d.meter.Spent() + mailShare)
	// Advancing can mail this very loop, and the answer advance again.
	for end := d.meter.Spent() + mailShare + extra; (d.hasMail() || d.poked.Len() > 0) && d.meter.Spent() < end; {
		d.readMail(end)
		d.meter.Allow(work.Slice / 4)
		d.advancePoked()
		if !d.port.Waiting() {
			d.resumeMail(end)
		}
	}
	d.wakeOwedIfBusy()
	if !visiting || d.light() {
		d.out.Flush(work.Slice/2 + extra)
	}
	d.out.SendReports()
	if d.port.Waiting() && d.light() { // credit and reports, which are not worth another turn
		d.readMail(d.meter.Spent() + lightEffort)
		d.advancePoked()
	}
	d.checkMemory()
	d.askForTurn(timers.Earliest(d.owner.EndTurn(), d.deadlines.Next(), d.out.EndTurn(), d.backoff.Due()))
	d.visitOwed()
	d.turnEnded = d.meter.Spent()
}

func (d *Dispatcher) askForTurn(due time.Duration) {
	began := d.now
	d.longest.Note(began, d.readClock())
	switch {
	case d.hasWork() || due != 0 && due <= d.now:
		d.host.Wake()
	case due != 0 && (due < d.alarm || d.alarm <= began):
		// Rounding up lets neighbouring deadlines share a wake-up.
		const grain = 2 * time.Millisecond
		d.alarm = due
		d.host.SetAlarm(due.Truncate(grain) + grain - d.now)
	}
}

func (d *Dispatcher) readClock() time.Duration {
	d.now = d.group.clock(d.host.Now())
	d.out.Now = d.now
	return d.now
}

func (d *Dispatcher) runTimers() {
	defer d.contain()
	d.meter.Allow(work.Slice / 2)
	d.owner.Advance(d.now)
	d.meter.Allow(work.Slice / 2)
	for !d.meter.Exhausted() {
		c, ok := d.deadlines.Pop(d.now)
		if !ok {
			break
		}
		d.meter.Spend(work.Step)
		c.checkDeadlines()
	}
	d.meter.Allow(work.Slice / 4)
	d.out.Advance()
	if d.jobs.Pending() {
		d.jobs.Resume(&d.meter)
	}
}

// eachConn starts the job of visiting the loop's connections, oldest first. It
// calls done at its end, even if a visit has panicked.
func (d *Dispatcher) eachConn(visit func(*Conn), done func()) {
	next, last := uint64(0), d.group.layout.Session(d.group.connectionIDs.Load(), d.index)
	d.jobs.Start(&d.meter, func() (more bool) {
		defer d.contain()
		c, id := d.conns.From(next)
		if c == nil || id > last {
			done()
			return false
		}
		next, more = id+1, true
		d.meter.Spend(work.Step / 5)
		visit(c)
		return true
	})
}

// contain, when deferred, reports a panic for which no client is at hand to be told.
func (d *Dispatcher) contain() { _ = d.recovered(recover()) }

// recovered reports the value of a recover, and returns the error for the
// client whose work was under way, if there was a panic.
func (d *Dispatcher) recovered(value any) *limits.Error {
	if value == nil {
		return nil
	}
	d.group.hooks.Panicked(value, debug.Stack())
	return limits.General.Errorf("the broker failed while serving this connection; its log has the details")
}

func (d *Dispatcher) outletOf(session uint64) *fanout.Outlet {
	if c := d.conns.Get(session); c != nil && c.state == open {
		return &c.out
	}
	return nil
}
