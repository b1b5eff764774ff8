package faults

import (
	"bytes"
	"time"

	"xtomp/frame"
	"xtomp/internal/fifo"
	"xtomp/limits"
	"xtomp/loop/internal/dispatch"
)

// A delayed frame waits in its session, which pauses the socket. If the frames
// behind it waited in the kernel, each would seem to arrive only when that one
// had gone, and their delays would add up. So the edge reads on, and notes when
// each read came.

// readAhead bounds that input, as a window does on a real network.
const readAhead = 1 << 20

// inbound is the state of the frames that come from the client.
type inbound struct {
	arrived time.Duration // when the read came that the session has last been given
	held    fifo.Queue[read]
	size    int  // the memory of held
	paused  bool // the session wants no input
	stopped bool // the socket itself is paused
	ended   bool // nothing will follow held

	// The frame at hand.
	judged, waiting bool
	plan            plan
	destination     name
	namedBy         frame.Command // which affects what a name means
	due             time.Duration
	free            time.Duration // when a throttle has passed all frames so far
}

type read struct {
	bytes   []byte
	arrived time.Duration
}

func (r read) cost() int { return cap(r.bytes) + 64 }

// Received takes input from the socket.
func (e *Edge) Received(input []byte) {
	in := &e.in
	switch {
	case e.severed != "":
	case in.paused || in.held.Len() > 0:
		r := read{bytes.Clone(input), e.loop.Clock()}
		in.held.Push(r)
		in.size += r.cost()
		e.account.Add(r.cost())
		_ = e.regulate() // a pause that fails is tried again at the next read
	default:
		in.arrived = e.loop.Clock()
		e.conn.Received(input)
	}
}

// Ended says that the client will send no more.
func (e *Edge) Ended() {
	e.in.ended = true
	if e.lingerTo != 0 {
		e.post((*Edge).linger) // a socket cannot be closed during this call
	} else if e.in.held.Len() == 0 {
		e.conn.Ended()
	}
}

// Pause stops the session's input, or starts it again.
func (e *Edge) Pause(paused bool) error {
	e.in.paused = paused
	if !paused && e.in.held.Len() > 0 {
		e.post((*Edge).feed) // the session is the caller, and must not be called back
	}
	return e.regulate()
}

// Unread returns the bytes that have arrived and that the session has not been given.
func (e *Edge) Unread() int { return e.in.size + e.Socket.Unread() }

// regulate pauses the socket itself, unless there is a reason and room to read ahead.
func (e *Edge) regulate() error {
	in, budget := &e.in, &e.layer.group.Memory
	full := in.size >= readAhead || in.size > 0 && budget.Used() > budget.Limit()/2
	in.stopped = full || in.paused && !in.waiting
	return e.Socket.Pause(in.stopped)
}

// feed gives the session one read that was held, and comes back for the next.
func (e *Edge) feed() {
	in := &e.in
	if in.paused || in.held.Len() == 0 {
		return
	}
	r := in.held.Pop()
	in.size, in.arrived = in.size-r.cost(), r.arrived
	e.account.Add(-r.cost())
	e.conn.Received(r.bytes)
	_ = e.Pause(in.paused)
	if in.held.Len() == 0 {
		in.held = fifo.Queue[read]{}
		if in.ended {
			e.conn.Ended()
		}
	}
}

func (e *Edge) dropInput() {
	e.account.Add(-e.in.size)
	e.in = inbound{ended: e.in.ended}
}

func eventOf(command frame.Command) (on event, ok bool) {
	switch command {
	case frame.Send:
		return onSend, true
	case frame.Ack, frame.Nack:
		return onAck, true
	case frame.Subscribe:
		return onSubscribe, true
	case frame.Connect, frame.Stomp:
		return onConnect, true
	}
	return 0, false
}

// Admit implements [dispatch.Screen].
func (e *Edge) Admit(f *frame.Frame) (dispatch.Verdict, *limits.Error) {
	in := &e.in
	if in.judged {
		return e.carryOut(f)
	}
	on, ruled := eventOf(f.Command)
	if ruled && on == onConnect {
		login, _ := f.Get("login")
		e.login = string(login[:min(len(login), limits.NameCeiling)])
	}
	ruled = ruled && len(e.layer.Rules.on(on)) > 0
	recording := e.layer.Recorder.On()
	if ruled || recording {
		e.noteDestination(f)
	}
	if ruled {
		in.plan = e.layer.Rules.plan(on, &in.destination, e.user())
	}
	if !in.plan.matched && !recording {
		if on == onAck && (!ruled || e.acks.others.Len() == 0) {
			return dispatch.IgnoreAcks, nil
		}
		return dispatch.Ignore, nil
	}
	in.judged, in.waiting, in.due = true, true, 0
	if in.plan.delay > 0 || in.plan.rate > 0 {
		in.free = max(in.free, in.arrived+in.plan.delay) + in.plan.transit(sizeOf(f))
		in.due = in.free
	}
	return e.carryOut(f)
}

// carryOut takes the next step of the plan for the frame at hand.
func (e *Edge) carryOut(f *frame.Frame) (dispatch.Verdict, *limits.Error) {
	in := &e.in
	if in.waiting {
		if in.due != 0 && e.waitsFor(in.due) {
			_ = e.regulate() // without it, delays only add up
			return dispatch.Wait, nil
		}
		in.waiting = false
		e.record(f)
	}

	switch rule := in.plan.rule; in.plan.effect() {
	case "drop":
		return dispatch.Drop, nil
	case "duplicate":
		return dispatch.Twice, nil
	case "lose_receipt":
		return dispatch.Unreceipted, nil
	case "error":
		return dispatch.Drop, rule.refusal()
	case "truncate", "reset", "hang":
		if rule.On == "connect" && rule.Do == "truncate" {
			e.out.halve = rule // a client can only tell from the answer
			return dispatch.Pass, nil
		}
		e.sever(rule.Do, rule.cause())
		return dispatch.Drop, nil
	}
	return dispatch.Pass, nil
}

// Handled implements [dispatch.Screen].
func (e *Edge) Handled() {
	in := &e.in
	in.judged, in.plan = in.plan.effect() == "duplicate", plan{}
}

// noteDestination allocates nothing for a client that keeps to one.
func (e *Edge) noteDestination(f *frame.Frame) {
	if f.Command == frame.Ack || f.Command == frame.Nack {
		e.loop.Owner().Work.Spend(e.acks.others.Len() / 8) // it may search them all
		e.in.destination, e.in.namedBy = name{written: e.acks.destinationOf(f)}, f.Command
		return
	}
	written, _ := f.Get("destination")
	if in := &e.in; string(written) != in.destination.written || f.Command != in.namedBy {
		in.destination, in.namedBy = name{written: string(written)}, f.Command
		in.destination.resolved = e.loop.Resolve(f.Command, in.destination.written)
	}
}

func (e *Edge) record(f *frame.Frame) {
	if r := &e.layer.Recorder; r.On() {
		at := e.loop.TimeAt(max(e.in.arrived, e.in.due))
		r.add(&entry{time: at, session: e.conn.Session(), user: e.user(), destination: e.in.destination}, f)
	}
}

// sizeOf is a frame's size on the wire, but for escapes.
func sizeOf(f *frame.Frame) int {
	size := len(f.Command) + len("\n\n\x00") + len(f.Body)
	for _, h := range f.Headers {
		size += len(h.Name) + len(":\n") + len(h.Value)
	}
	return size
}
