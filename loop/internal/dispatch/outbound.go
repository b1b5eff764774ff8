package dispatch

import (
	"xtomp/dest"
	"xtomp/internal/fifo"
	"xtomp/internal/uplink"
	"xtomp/limits"
)

// A line is one connection's batches for shared destinations. Their ops are
// done in order, and a SEND is done only once the cluster has answered for it,
// so nothing behind a refused one takes effect. All the SENDs that are waiting
// go out together, which makes a long round trip cost latency but not speed.
type line struct {
	conn    *Conn // nil for the broker's own messages
	errands fifo.Queue[*errand]
	sending bool
	joining int // SUBSCRIBEs that the cluster has yet to confirm

	// The cluster's answer covers so many of the next SEND ops. It took so many
	// of their messages, and refused the rest.
	covered, taken int
	refusal        *limits.Error
}

// An errand is a batch on its line.
type errand struct {
	*batch
	line  *line
	next  int // the first op that is not done
	waits int // what must happen before its answer: its ops, and each confirmation
	seq   uint64
	err   *limits.Error
	then  func(*limits.Error) // hears the answer, where no client does
}

// maxSending bounds the lines that the link works for at one time.
const maxSending = 1024

func (o *op) isSend() bool { return o.kind == opPublish || o.kind == opForward }

func (e *errand) allows(o *op) bool { return e.flight == nil || e.flight.verdict.allows(o.seq) }

// accept is [Dispatcher.apply] for shared destinations.
func (s *shared) accept(b *batch, then func(*limits.Error)) {
	var conn *Conn
	if b.flight != nil {
		conn = b.flight.conn
	}
	l := s.lines[conn]
	if l == nil {
		l = &line{conn: conn}
		s.lines[conn] = l
	}
	l.errands.Push(&errand{batch: b, line: l, waits: 1, then: then})
	s.advance(l)
}

// advance does a line's ops until one must wait for the cluster.
func (s *shared) advance(l *line) {
	for !l.sending && l.errands.Len() > 0 {
		e := *l.errands.At(0)
		if !s.work(e) {
			s.ship(l)
			return
		}
		l.errands.Pop()
		s.proceed(e)
	}
	if l.errands.Len() == 0 && l.joining == 0 {
		delete(s.lines, l.conn)
	}
}

// work reports whether it came to the end of the errand.
func (s *shared) work(e *errand) bool {
	s.current = e
	defer func() {
		s.d.carryOut()
		s.current = nil
	}()
	for ; e.next < len(e.ops); e.next++ {
		o := &e.ops[e.next]
		if o.isSend() && e.line.covered == 0 && e.allows(o) {
			return false
		}
		s.d.effort += 10 * int(1+o.to-o.from)
		if done, err := s.do(e, o); err != nil && (e.err == nil || o.seq+uint64(done) < e.seq) {
			e.seq, e.err = o.seq+uint64(done), err
			if e.flight != nil {
				e.flight.verdict.refuse(e.seq)
			}
		}
	}
	return true
}

func (s *shared) do(e *errand, o *op) (done int, err *limits.Error) {
	d, l := s.d, e.line
	defer func() {
		if fault := d.recovered(recover()); fault != nil {
			err = fault
		}
	}()
	msgs := e.msgs[o.from:o.to]
	if o.isSend() && l.covered > 0 {
		if l.taken < len(msgs) {
			msgs, err = msgs[:l.taken], l.refusal
		}
		l.covered, l.taken = l.covered-1, l.taken-len(msgs)
	}
	switch {
	case !e.allows(o):
		return 0, nil
	case !o.isSend():
		done, err = d.do(e.batch, o)
		s.collect(o.kind == opNack)
		return done, err
	case len(msgs) > 0 && o.kind == opPublish:
		if done, refusal := s.publish(e.batch, o, msgs); refusal != nil {
			return done, refusal
		}
	}
	return len(msgs), err
}

// publish does this node's part for messages that the cluster has taken.
func (s *shared) publish(b *batch, o *op, msgs []dest.Message) (int, *limits.Error) {
	d := s.d
	d.number(msgs)
	if !o.route.rule.Queue {
		defer d.pack(b, o.name, o.route)
		return d.table.Publish(o.name, msgs)
	}
	if o.route.LogMessages {
		d.group.hooks.Audit(msgs)
	}
	return len(msgs), nil
}

// ship gives the link the SENDs at the front of a line. They follow its
// SUBSCRIBEs, so that a reply from another node cannot beat its subscription.
func (s *shared) ship(l *line) {
	if l.joining > 0 {
		return
	}
	if l.sending = true; s.sending >= maxSending {
		s.deferred.Push(l)
		return
	}
	shipments := s.gather(l)
	s.sending++
	s.link.Send(shipments, func(taken int, err *limits.Error) {
		s.d.Post(func(*Dispatcher) {
			s.sending--
			l.sending, l.covered, l.taken, l.refusal = false, len(shipments), taken, err
			for s.sending < maxSending && s.deferred.Len() > 0 {
				s.ship(s.deferred.Pop())
			}
			s.advance(l)
		})
	})
}

// gather looks past ACKs, which must wait for earlier SENDs but hold up no later one.
func (s *shared) gather(l *line) (shipments []uplink.Shipment) {
	for i := range l.errands.Len() {
		e := *l.errands.At(i)
		for j := e.next; j < len(e.ops); j++ {
			switch o := &e.ops[j]; {
			case o.kind == opCall || !e.allows(o):
				return shipments
			case o.isSend():
				shipments = append(shipments, s.shipment(o, e.msgs[o.from:o.to]))
			}
		}
		if l.conn == nil {
			break // one refusal must not cost the broker its other messages
		}
	}
	return shipments
}

func (s *shared) shipment(o *op, msgs []dest.Message) uplink.Shipment {
	out := uplink.Shipment{Queue: uplink.Queue{Name: string(o.name)}, Messages: make([]uplink.Message, len(msgs))}
	if o.kind == opForward {
		out.Kind, out.Epoch = uplink.ToReply, string(splitReplyName(o.name)[0])
	} else if o.route.rule.Queue {
		out.Kind, out.Queue = uplink.ToQueue, queueOf(out.Name, o.route)
	}
	for i := range msgs {
		out.Messages[i] = s.export(&msgs[i], o.route)
	}
	return out
}

// proceed ends one of an errand's waits, and answers it after the last.
func (s *shared) proceed(e *errand) {
	if e.waits--; e.waits > 0 {
		return
	}
	switch {
	case e.flight != nil:
		s.d.answer(e.flight, e.seq, e.err)
	case e.then != nil:
		e.then(e.err)
	case e.err != nil:
		s.d.counts.Discarded++
	}
	e.release()
}
