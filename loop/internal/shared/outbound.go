package shared

import (
	"xtomp/dest"
	"xtomp/internal/fifo"
	"xtomp/internal/uplink"
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// A pipeline is one connection's batches for shared destinations. Their ops are
// done in order, and a SEND is done only once the cluster has answered for it,
// so nothing behind a refused one takes effect. All the SENDs that are waiting
// go out together, which makes a long round trip cost latency but not speed.
type pipeline struct {
	session  uint64
	requests fifo.Queue[*request]
	waiting  bool // for the link's answer, or for its next turn
	joining  int  // SUBSCRIBEs that the cluster has yet to confirm
	asks     int  // ops of the kind [mail.Ask] that are not done

	// The cluster's answer covers so many of the next SEND ops. It took so many
	// of their messages, and refused the rest.
	covered, taken int
	refusal        *limits.Error
}

// A request is a batch on its pipeline.
type request struct {
	*mail.Batch
	pipeline *pipeline
	waits    int                 // what must happen before its answer: its ops, and each confirmation
	then     func(*limits.Error) // hears the answer, where no client does
}

// maxSending bounds the pipelines that the link works for at one time.
const maxSending = 1024

// accept puts a batch on its connection's pipeline.
func (s *Owner) accept(b *mail.Batch, then func(*limits.Error)) {
	p := s.pipelines[b.Session]
	if p == nil {
		p = &pipeline{session: b.Session}
		s.pipelines[b.Session] = p
	}
	for i := range b.Ops {
		if b.Ops[i].Kind == mail.Ask {
			p.asks++
		}
	}
	p.requests.Push(&request{Batch: b, pipeline: p, waits: 1, then: then})
	s.advance(p)
}

// notice may pass its connection's SENDs, but not its other requests. If a
// Written passed a Cancel, the Cancel would leave the consumer to finish the
// wrong message, which nobody would then write or give back.
func (s *Owner) notice(n mail.Notice) {
	if p := s.pipelines[n.Session]; p == nil || p.asks == 0 {
		_ = s.grant(n.Request) // a notice cannot be refused
		s.carryOut()
		return
	}
	b := mail.NewBatch(0)
	b.Session = n.Session
	b.Ask(0, n.Request)
	s.accept(b.Seal(s.Memory), nil)
}

// advance does a pipeline's ops until one must wait for the cluster.
func (s *Owner) advance(p *pipeline) {
	for !p.waiting && p.requests.Len() > 0 {
		r := *p.requests.At(0)
		finished := s.work(r)
		switch {
		case !finished && r.needsCluster():
			s.ship(p)
			return
		case !finished:
			s.yield(p)
			return
		}
		p.requests.Pop()
		s.proceed(r)
	}
	if p.requests.Len() == 0 && p.joining == 0 {
		delete(s.pipelines, p.session)
	}
}

// yield has a pipeline go on behind the mail that is waiting.
func (s *Owner) yield(p *pipeline) {
	p.waiting = true
	s.Port.Send(s.Port.Index, mail.Task(func() {
		p.waiting = false
		s.advance(p)
	}))
}

// needsCluster reports whether the next op is a SEND that the cluster has yet to take.
func (r *request) needsCluster() bool {
	op := &r.Ops[r.Next]
	return op.Kind == mail.Publish && r.pipeline.covered == 0 && r.Allows(op)
}

// work does a request's ops until one needs the cluster, or the turn is used up.
func (s *Owner) work(r *request) (finished bool) {
	s.current = r
	defer func() {
		s.carryOut()
		s.current = nil
	}()
	for ; r.Next < len(r.Ops); r.Next++ {
		op := &r.Ops[r.Next]
		if r.needsCluster() || s.Work.Exhausted() || s.gathers(r, op) {
			return false
		}
		done, err := s.do(r, op)
		if err != nil {
			r.Refuse(op.Seq+uint64(done), err)
		}
	}
	return true
}

// gathers collects some of a join's backlog, and reports whether there is more.
func (s *Owner) gathers(r *request, op *mail.Op) bool {
	j, joins := op.Request.(*mail.Join)
	op.Begun = joins && (op.Begun || r.Allows(op))
	return op.Begun && s.Table.Gather(&j.Join)
}

// do is [owner.Owner.Do] for an op whose turn has come.
func (s *Owner) do(r *request, op *mail.Op) (done int, err *limits.Error) {
	defer func() {
		if fault := s.Recovered(recover()); fault != nil {
			err = fault
		}
	}()
	if op.Kind == mail.Ask {
		r.pipeline.asks--
	}
	switch {
	case op.Kind == mail.Publish:
		return s.finishSend(r, op)
	case !op.Begun && !r.Allows(op):
	case op.Kind == mail.Ask:
		err = s.grant(op.Request)
	default:
		done, err = s.Do(r.Batch, op)
	}
	s.collect()
	return done, err
}

// finishSend applies the cluster's answer to one op.
func (s *Owner) finishSend(r *request, op *mail.Op) (done int, err *limits.Error) {
	p, msgs := r.pipeline, r.Messages[op.From:op.To]
	s.Work.Spend(10 * (1 + len(msgs)))
	if p.covered > 0 {
		if p.taken < len(msgs) {
			msgs, err = msgs[:p.taken], p.refusal
		}
		p.covered, p.taken = p.covered-1, p.taken-len(msgs)
	}
	switch {
	case !r.Allows(op):
		return 0, nil
	case len(msgs) > 0 && op.Address.Kind == route.Configured:
		s.publishTaken(r.Batch, &op.Address, msgs)
	}
	return len(msgs), err
}

// publishTaken does this node's part for messages that the cluster has taken. Other
// nodes have them by now, so what this one has no room for is a gap, not a refusal.
func (s *Owner) publishTaken(b *mail.Batch, to *route.Address, msgs []dest.Message) {
	s.Number(msgs)
	if to.Route.Rule.Queue {
		s.Table.Deposited(string(to.Name), len(msgs))
		if to.Route.LogMessages {
			s.Audit(msgs)
		}
		return
	}
	done, _ := s.Owner.Publish(b, to, msgs)
	if done < len(msgs) {
		s.miss(to.Name, len(msgs)-done)
	}
}

// ship gives the link the SENDs at the front of a pipeline. They follow its
// SUBSCRIBEs, so that a reply from another node cannot beat its subscription.
func (s *Owner) ship(p *pipeline) {
	if p.joining > 0 {
		return
	}
	p.waiting = true
	if s.sending >= maxSending {
		s.deferred.Push(p)
		return
	}
	shipments := s.gather(p)
	s.sending++
	s.link.Send(shipments, func(taken int, err *limits.Error) {
		s.post(func() {
			s.sending--
			p.waiting, p.covered, p.taken, p.refusal = false, len(shipments), taken, err
			for s.sending < maxSending && s.deferred.Len() > 0 {
				s.ship(s.deferred.Pop())
			}
			s.advance(p)
		})
	})
}

// gather looks past ACKs, which must wait for earlier SENDs but hold up no later one.
func (s *Owner) gather(p *pipeline) (shipments []uplink.Shipment) {
	for i := range p.requests.Len() {
		r := *p.requests.At(i)
		for j := r.Next; j < len(r.Ops); j++ {
			switch op := &r.Ops[j]; {
			case op.Kind == mail.Ask || !r.Allows(op):
				return shipments
			case op.Kind == mail.Publish:
				shipments = append(shipments, s.shipment(&op.Address, r.Messages[op.From:op.To]))
			}
		}
		if p.session == 0 {
			break // one refusal must not cost the broker its other messages
		}
	}
	return shipments
}

func (s *Owner) shipment(to *route.Address, msgs []dest.Message) uplink.Shipment {
	out := uplink.Shipment{Queue: uplink.Queue{Name: string(to.Name)}, Messages: make([]uplink.Message, len(msgs))}
	if to.Kind == route.Foreign {
		out.Kind, out.Epoch = uplink.ToReply, route.EpochOf(to.Name)
	} else if to.Route.Rule.Queue {
		out.Kind, out.Queue = uplink.ToQueue, queueOf(out.Name, to.Route)
	}
	for i := range msgs {
		out.Messages[i] = s.export(&msgs[i], to.Route)
	}
	return out
}

// proceed ends one of a request's waits, and answers it after the last.
func (s *Owner) proceed(r *request) {
	r.waits--
	switch {
	case r.waits > 0:
	case r.then != nil:
		r.then(r.Refusal.Err)
		r.Release()
	default:
		s.Finish(r.Batch)
	}
}
