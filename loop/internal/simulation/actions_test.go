package simulation

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gobwas/ws"

	"xtomp/frame"
	"xtomp/limits"
)

// arrive adds a client with a temper of its own.
func (w *world) arrive() {
	heartBeat := pick(w, "0,0", "0,0", "0,0", "0,0", "0,0", "0,4000", "500,4000")
	c := w.connectAs(w.freeClientID(), pick(w, 100, 1<<10, 8<<10, 1<<20), w.oneIn(4), heartBeat)
	if heartBeat[0] != '0' {
		c.excuse(limits.Timeout)
	}
	if w.oneIn(6) {
		c.subscribe(replyQueue, "", "auto")
	}
	w.add(c, func() bool { return w.stormy && c.alive() && len(c.socket.input) <= w.plan.ahead }, func() {
		for range pick(w, 1, 1, 2, 5) {
			if !c.done {
				c.act()
			}
		}
	})
}

// act does one thing that a client might.
func (c *client) act() {
	w := c.w
	switch n := w.IntN(100); {
	case n < 42:
		name := pick(w, w.plan.names...)
		for range pick(w, 1, 1, 1, 1, 3, 8) {
			c.publish(name, nil)
		}
	case n < 52:
		c.subscribeToAny()
	case n < 55:
		c.unsubscribe()
	case n < 78 && len(c.subs) > 0:
		c.answerAny(pick(w, c.subs...))
	case n < 86 && len(c.toAnswer) > 0:
		c.publish(c.toAnswer[0].replyTo, c.toAnswer[0].from)
		c.toAnswer = c.toAnswer[1:]
	case n < 86:
		c.writeBytes([]byte(pick(w, "\n", "\r\n")))
	case n < 94 && w.plan.compat:
		c.transact(!w.oneIn(4))
	case n < 98:
		c.socket.deaf = w.oneIn(3)
	case n < 99 && w.oneIn(2):
		c.blunder()
	default:
		c.leave()
	}
}

// publish sends a message, which is a reply if it has a requester.
func (c *client) publish(name string, requester *client) {
	w := c.w
	m := &message{key: len(w.messages), from: c, to: name, requester: requester, colour: pick(w, colours...)}
	w.messages = append(w.messages, m)
	f := newFrame(frame.Send, "destination", name, "key", strconv.Itoa(m.key), "colour", m.colour)
	if m.body = w.body(m.key); w.oneIn(2) || slices.Contains(m.body, 0) {
		f.Add("content-length", strconv.Itoa(len(m.body)))
	}
	if f.Body = m.body; w.oneIn(4) {
		m.note = "at 12:30"
		f.Add("note", m.note)
	}
	if requester != nil {
		m.to = replyQueue
	} else if w.oneIn(10) {
		f.Add("reply-to", replyQueue)
	}
	if has(name, "dedup_window") && !w.oneIn(4) {
		m.dedupID = strconv.Itoa(w.IntN(30))
		f.Add("dedup-id", m.dedupID)
	}
	if has(name, "dead_letter") && w.oneIn(4) {
		f.Add("expiration", pick(w, "0", "20"))
	}
	m.addFeatures(f)
	if has(name, "max_messages") && !in(name, "/brief/") {
		c.excuse(limits.QueueFull)
	}
	if isShared(name) && w.plan.outages {
		c.excuse(limits.General)
	}
	if c.tx != nil && !isShared(name) && !w.oneIn(4) {
		c.tx.messages = append(c.tx.messages, m)
		c.ask(f.Add("transaction", c.tx.name), false)
		return
	}
	c.release(c.ask(f, false), m)
}

// release notes the request that makes messages take effect.
func (c *client) release(r *request, messages ...*message) {
	r.messages = messages
	for _, m := range messages {
		m.request, m.place = r, len(c.sent)
		c.sent = append(c.sent, m)
	}
}

func (w *world) body(key int) []byte {
	size := w.IntN(pick(w, 1, 40, 40, 40, 300, 300, 300, 3000))
	if w.oneIn(200) {
		size = 30<<10 + w.IntN(10<<10)
	}
	word := strconv.Itoa(key) + pick(w, " ", " ", "\n\n", "\x00\xfe")
	return []byte(strings.Repeat(word, size/len(word)))
}

// answerAny sends an ACK or NACK, often as a worker does: after its output.
func (c *client) answerAny(s *subscription) {
	w, n := c.w, s.answerable()
	if n == 0 {
		return
	}
	if w.oneIn(3) {
		c.publish(pick(w, w.plan.names...), nil)
	}
	c.answer(s, w.IntN(n), pick(w, frame.Ack, frame.Ack, frame.Nack))
}

// answer sends an ACK or NACK for the unanswered delivery with this index.
func (c *client) answer(s *subscription, i int, command frame.Command) {
	f := newFrame(command, "id", strconv.Itoa(s.unanswered[i].id))
	if c.version != frame.V12 {
		f = newFrame(command, "message-id", header(f, "id"), "subscription", s.id)
	}
	rejects := command == frame.Nack && c.w.oneIn(5)
	if rejects {
		f.Add("requeue", "false")
	}
	activeMQNack := command == frame.Nack && c.w.plan.dialect == "activemq" // which drops one message
	rejects = rejects || activeMQNack
	from := i
	if s.mode == "client" && !activeMQNack {
		from = 0
	}
	covered := slices.Clone(s.unanswered[from : i+1])
	s.unanswered = slices.Delete(s.unanswered, from, i+1)
	if c.tx != nil && (s.lockedBy != nil || c.w.oneIn(2)) {
		s.lockedBy, c.tx.answered = c.tx, append(c.tx.answered, covered...)
		f.Add("transaction", c.tx.name)
	}
	r := c.ask(f, false)
	r.rejects, r.tx = rejects, s.lockedBy
	for _, d := range covered {
		d.answer = r
	}
}

// transact begins a transaction, or ends the one that is open.
func (c *client) transact(commit bool) {
	tx := c.tx
	switch c.tx = nil; {
	case tx == nil:
		c.tx = &transaction{name: "tx" + strconv.Itoa(c.w.IntN(2))}
		c.ask(newFrame(frame.Begin, "transaction", c.tx.name), false)
	case commit:
		tx.commit = c.ask(newFrame(frame.Commit, "transaction", tx.name), false)
		c.release(tx.commit, tx.messages...)
	default:
		c.ask(newFrame(frame.Abort, "transaction", tx.name), false)
		for _, d := range tx.answered {
			d.answer, d.sub.unanswered = nil, append(d.sub.unanswered, d)
		}
	}
	for _, s := range c.subs {
		s.lockedBy = nil
		slices.SortFunc(s.unanswered, func(a, b *delivery) int { return a.at - b.at })
	}
}

// blunder sends a frame that must be refused, and carries on as if it had not.
func (c *client) blunder() {
	type mistake struct {
		word limits.Word
		f    *frame.Frame
	}
	m := pick(c.w,
		mistake{limits.Syntax, newFrame(frame.Send, "destination", "/filter/a")},
		mistake{limits.Syntax, newFrame(frame.Commit, "transaction", "never begun")},
		mistake{limits.DestinationUnknown, newFrame(frame.Send, "destination", "/nowhere")},
		mistake{limits.IDRequired, newFrame(frame.Ack)},
		mistake{limits.MessageFull, newFrame(frame.Send, "destination", "/queue/a", "content-length", "50000")},
	)
	c.excuse(m.word)
	c.ask(m.f, false).faulty = true
}

// leave ends the connection in one of the ways that connections end.
func (c *client) leave() {
	s := c.socket
	switch c.done = true; c.w.IntN(6) {
	case 0, 1:
		c.disconnect()
	case 2:
		if c.web {
			s.send(masked(ws.OpClose, nil))
		}
		s.finished = true
	case 3:
		c.excuse(limits.Timeout)
		c.writeBytes([]byte("SEND\ndestination:/queue/a\n\nhalf a mess"))
		s.finished = c.w.oneIn(2)
	default:
		c.w.tell("%v resets", c)
		s.breakOff()
	}
}

func (c *client) disconnect() {
	c.done = true
	c.ask(newFrame(frame.Disconnect), true)
}

// hasChores reports whether the client should close after the broker has, or,
// once the storm is over, acknowledge what it holds.
func (c *client) hasChores() bool {
	if s := c.socket; s.shut {
		return !s.finished && s.read == s.written && c.index%4 != 0 // some never close
	}
	return !c.w.stormy && c.alive() &&
		(c.tx != nil || slices.ContainsFunc(c.subs, func(s *subscription) bool { return s.answerable() > 0 }))
}

func (c *client) doChores() {
	if c.socket.shut {
		c.socket.finished = true
		return
	}
	if c.tx != nil {
		c.transact(c.w.oneIn(2))
	}
	for _, s := range c.subs {
		for s.answerable() > 0 {
			c.answer(s, s.answerable()-1, frame.Ack)
		}
	}
}
