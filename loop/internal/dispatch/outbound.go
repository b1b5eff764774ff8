package dispatch

import (
	"xtomp/dest"
	"xtomp/internal/fifo"
	"xtomp/internal/uplink"
	"xtomp/limits"
)

// A pipeline is one connection's batches for shared destinations. Their ops are
// done in order, and a SEND is done only once the cluster has answered for it,
// so nothing behind a refused one takes effect. All the SENDs that are waiting
// go out together, which makes a long round trip cost latency but not speed.
type pipeline struct {
	conn    *Conn // nil for the broker's own messages
	errands fifo.Queue[*errand]
	sending bool
	joining int // SUBSCRIBEs that the cluster has yet to confirm

	// The cluster's answer covers so many of the next SEND ops. It took so many
	// of their messages, and refused the rest.
	covered, taken int
	refusal        *limits.Error
}

// An errand is a batch on its pipeline.
type errand struct {
	*batch
	pipeline *pipeline
	next     int // the first op that is not done
	waits    int // what must happen before its answer: its ops, and each confirmation
	refused  refusal
	then     func(*limits.Error) // hears the answer, where no client does
}

// maxSending bounds the pipelines that the link works for at one time.
const maxSending = 1024

func (o *op) isSend() bool { return o.kind == opPublish || o.kind == opForward }

// accept is [Dispatcher.apply] for shared destinations.
func (s *shared) accept(b *batch, then func(*limits.Error)) {
	var conn *Conn
	if b.flight != nil {
		conn = b.flight.conn
	}
	p := s.pipelines[conn]
	if p == nil {
		p = &pipeline{conn: conn}
		s.pipelines[conn] = p
	}
	p.errands.Push(&errand{batch: b, pipeline: p, waits: 1, then: then})
	s.advance(p)
}

// advance does a pipeline's ops until one must wait for the cluster.
func (s *shared) advance(p *pipeline) {
	for !p.sending && p.errands.Len() > 0 {
		e := *p.errands.At(0)
		if !s.work(e) {
			s.ship(p)
			return
		}
		p.errands.Pop()
		s.proceed(e)
	}
	if p.errands.Len() == 0 && p.joining == 0 {
		delete(s.pipelines, p.conn)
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
		if o.isSend() && e.pipeline.covered == 0 && e.allows(o) {
			return false
		}
		s.d.effort += 10 * int(1+o.to-o.from)
		if done, err := s.do(e, o); err != nil {
			e.refused.note(e.flight, o.seq+uint64(done), err)
		}
	}
	return true
}

func (s *shared) do(e *errand, o *op) (done int, err *limits.Error) {
	d, p := s.d, e.pipeline
	defer func() {
		if fault := d.recovered(recover()); fault != nil {
			err = fault
		}
	}()
	if !o.isSend() {
		if e.allows(o) {
			done, err = d.do(e.batch, o)
			s.collect()
		}
		return done, err
	}
	msgs := e.msgs[o.from:o.to]
	if p.covered > 0 {
		if p.taken < len(msgs) {
			msgs, err = msgs[:p.taken], p.refusal
		}
		p.covered, p.taken = p.covered-1, p.taken-len(msgs)
	}
	switch {
	case !e.allows(o):
		return 0, nil
	case len(msgs) > 0 && o.kind == opPublish:
		s.publish(e.batch, o, msgs)
	}
	return len(msgs), err
}

// publish does this node's part for messages that the cluster has taken. Other
// nodes have them by now, so what this one has no room for is a gap, not a refusal.
func (s *shared) publish(b *batch, o *op, msgs []dest.Message) {
	d := s.d
	d.number(msgs)
	if o.route.rule.Queue {
		d.table.Deposited(string(o.name), len(msgs))
		if o.route.LogMessages {
			d.group.hooks.Audit(msgs)
		}
		return
	}
	done, _ := d.table.Publish(o.name, msgs)
	if d.pack(b, o.name, o.route); done < len(msgs) {
		d.sendParcels()
		s.miss(o.name, len(msgs)-done)
	}
}

// ship gives the link the SENDs at the front of a pipeline. They follow its
// SUBSCRIBEs, so that a reply from another node cannot beat its subscription.
func (s *shared) ship(p *pipeline) {
	if p.joining > 0 {
		return
	}
	if p.sending = true; s.sending >= maxSending {
		s.deferred.Push(p)
		return
	}
	shipments := s.gather(p)
	s.sending++
	s.link.Send(shipments, func(taken int, err *limits.Error) {
		s.d.Post(func(*Dispatcher) {
			s.sending--
			p.sending, p.covered, p.taken, p.refusal = false, len(shipments), taken, err
			for s.sending < maxSending && s.deferred.Len() > 0 {
				s.ship(s.deferred.Pop())
			}
			s.advance(p)
		})
	})
}

// gather looks past ACKs, which must wait for earlier SENDs but hold up no later one.
func (s *shared) gather(p *pipeline) (shipments []uplink.Shipment) {
	for i := range p.errands.Len() {
		e := *p.errands.At(i)
		for j := e.next; j < len(e.ops); j++ {
			switch o := &e.ops[j]; {
			case o.kind == opCall || !e.allows(o):
				return shipments
			case o.isSend():
				shipments = append(shipments, s.shipment(o, e.msgs[o.from:o.to]))
			}
		}
		if p.conn == nil {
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
		s.d.answer(e.flight, e.refused)
	case e.then != nil:
		e.then(e.refused.err)
	case e.refused.err != nil:
		s.d.counts.Discarded++
	}
	e.release()
}
