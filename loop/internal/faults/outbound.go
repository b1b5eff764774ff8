package faults

import (
	"bytes"
	"net"
	"slices"
	"time"

	"xtomp/dest"
	"xtomp/loop/internal/output"
)

// An output is written as usual until it has a message that a rule could match.
// Up to that one, it is written a frame at a time, and each message is judged
// when it comes to the front.

// outbound is the state of the frames that go to the client.
type outbound struct {
	singly      int    // how many more frames to write one at a time
	destination name   // the last that was looked at
	copy        []byte // a duplicate, or half a frame, which goes before anything else
	halve       *Rule  // truncates the next frame, whatever it is
	quietUntil  time.Duration
	cutOff      bool

	// The message at the front, if sub is set.
	sub        *output.Subscription
	id         uint64
	plan       plan
	start      time.Duration // when its first byte may go
	size, sent int
	free       time.Duration // when a throttle has passed all messages so far
}

// WriteOutput implements [dispatch.Screen].
func (e *Edge) WriteOutput(w *output.Writer, q *output.Queue) (int, error) {
	out := &e.out
	if out.cutOff {
		return 0, net.ErrClosed
	}
	done, err := e.flushCopy()
	if !done || out.quietUntil != 0 && e.waitsFor(out.quietUntil) {
		q.Blocked = true
		return 0, err
	}
	out.quietUntil = 0
	if out.halve != nil {
		return e.truncate(w, q, out.halve)
	}
	if out.sub == nil && !e.watches(q) {
		return w.Write(q, e.Socket)
	}

	head, isMessage := w.Head(q)
	if !isMessage || head.Sub != out.sub || head.ID != out.id {
		out.sub = nil
		if !isMessage || head.Begun {
			return w.WriteOne(q, e.Socket)
		}
		e.judge(w, q, head)
	}
	return e.deliver(w, q)
}

// watches reports whether the next frame must be written by itself.
func (e *Edge) watches(q *output.Queue) bool {
	out, rules := &e.out, e.layer.Rules.on(onDeliver)
	if !slices.ContainsFunc(rules, func(r *Rule) bool { return !r.spent.Load() }) {
		return false
	}
	if out.singly == 0 {
		user := e.user()
		out.singly = q.Through(func(m *dest.Message) bool {
			destination := e.destinationOf(m)
			return slices.ContainsFunc(rules, func(r *Rule) bool { return r.matches(destination, user) })
		})
	}
	if out.singly == 0 {
		return false
	}
	out.singly--
	return true
}

func (e *Edge) judge(w *output.Writer, q *output.Queue, head output.Head) {
	out := &e.out
	out.sub, out.id, out.size, out.sent = head.Sub, head.ID, 0, 0
	out.plan = e.layer.Rules.plan(onDeliver, e.destinationOf(head.Message), e.user())
	if out.plan.rate > 0 {
		for _, piece := range w.Peek(q) {
			out.size += len(piece)
		}
	}
	out.start = max(out.free, head.Queued+out.plan.delay)
	out.free = out.start + out.plan.transit(out.size)
}

// deliver takes the next step of the plan for the message at the front.
func (e *Edge) deliver(w *output.Writer, q *output.Queue) (int, error) {
	const steps = 50 // in a second, of a throttled message
	out := &e.out
	upTo := min(out.size, out.sent+max(1, out.plan.rate/steps))
	if e.waitsFor(out.start + out.plan.transit(upTo)) {
		q.Blocked = true
		return 0, nil
	}

	rule, sub := out.plan.rule, out.sub
	switch out.plan.effect() {
	case "duplicate":
		e.keepCopy(bytes.Join(w.Peek(q), nil))
		out.plan.rule = nil
		return 0, nil
	case "drop":
		out.sub = nil
		e.conn.Withhold(sub, out.id)
		w.Skip(q)
		return 0, nil
	case "error":
		out.sub = nil
		e.conn.Cut(rule.refusal())
		return 0, nil
	case "truncate":
		return e.truncate(w, q, rule)
	case "reset", "hang":
		e.cutOff(rule.Do, rule.cause())
		return 0, net.ErrClosed
	}

	if upTo < out.size && !e.layer.stopped.Load() {
		n, err := w.WriteOne(q, rationed{e.Socket, upTo - out.sent})
		out.sent += n
		q.Blocked = out.sent < upTo
		return n, err
	}
	n, err := w.WriteOne(q, e.Socket)
	if !q.Blocked {
		out.sub = nil
	}
	return n, err
}

// truncate leaves the frame unwritten as far as the session knows, so a queue takes it back.
func (e *Edge) truncate(w *output.Writer, q *output.Queue, rule *Rule) (int, error) {
	whole := bytes.Join(w.Peek(q), nil)
	e.keepCopy(whole[:len(whole)/2])
	e.cutOff(rule.Do, rule.cause())
	return 0, net.ErrClosed
}

func (e *Edge) keepCopy(frame []byte) {
	e.out.copy = frame
	e.account.Add(len(frame))
}

func (e *Edge) flushCopy() (done bool, err error) {
	if len(e.out.copy) == 0 {
		return true, nil
	}
	n, err := e.Write([][]byte{e.out.copy})
	e.account.Add(-n)
	if e.out.copy = e.out.copy[n:]; len(e.out.copy) > 0 {
		return false, err
	}
	e.out.copy = nil
	return true, nil
}

// A rationed socket takes only so many bytes of a write.
type rationed struct {
	socket Socket
	bytes  int
}

func (r rationed) Write(pieces [][]byte) (int, error) {
	var first [][]byte
	for left := r.bytes; left > 0 && len(pieces) > 0; pieces = pieces[1:] {
		n := min(left, len(pieces[0]))
		first, left = append(first, pieces[0][:n]), left-n
	}
	return r.socket.Write(first)
}

// Beats implements [dispatch.Screen].
func (e *Edge) Beats() int {
	p := e.layer.Rules.plan(onHeartBeat, &name{}, e.user())
	if wait := p.delay + p.transit(len("\n")); wait > 0 {
		e.out.quietUntil = e.loop.Clock() + wait
	}
	switch p.effect() {
	case "":
		return 1
	case "duplicate":
		return 2
	case "error":
		e.conn.Cut(p.rule.refusal())
	case "truncate", "reset", "hang":
		e.sever(p.rule.Do, p.rule.cause())
	}
	return 0
}

// destinationOf allocates nothing while a client's messages keep to one.
func (e *Edge) destinationOf(m *dest.Message) *name {
	if written := output.DestinationOf(m); string(written) != e.out.destination.written {
		e.out.destination.written = string(written)
	}
	return &e.out.destination
}
