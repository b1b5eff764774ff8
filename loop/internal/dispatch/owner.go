package dispatch

import (
	"xtomp/dest"
	"xtomp/limits"
)

// apply does what a batch asks of this loop's destinations.
func (d *Dispatcher) apply(b *batch) {
	if d.shared != nil {
		d.shared.accept(b, nil)
		return
	}
	var refused refusal
	f := b.flight
	d.number(b.msgs)
	defer func() {
		if fault := d.recovered(recover()); fault != nil && f != nil {
			refused = refusal{f.first, fault}
		}
		// What follows from a frame is mailed before the answer that leads to its receipt.
		d.carryOut()
		if f != nil {
			d.answer(f, refused)
		}
		b.release()
	}()

	d.effort += 10 * (len(b.ops) + len(b.msgs) + len(b.ids))
	for i := range b.ops {
		if o := &b.ops[i]; b.allows(o) {
			if done, err := d.do(b, o); err != nil && f == nil {
				d.counts.Discarded++
			} else if err != nil {
				refused.note(f, o.seq+uint64(done), err)
			}
		}
	}
}

// number gives messages their ids.
func (d *Dispatcher) number(msgs []dest.Message) {
	if n := uint64(len(msgs)); n > 0 {
		dest.Number(msgs, d.group.messageIDs.Add(n)-n)
	}
}

// topicOwner returns the loop that owns a topic, if the name is one.
func (d *Dispatcher) topicOwner(name []byte) int {
	if r := d.settings.routes.Find(name); r != nil {
		return d.group.ownerOf(name, r)
	}
	return d.index
}

// do returns how many of the op's frames it had done when it met a refusal.
func (d *Dispatcher) do(b *batch, o *op) (done int, err *limits.Error) {
	switch o.kind {
	case opPublish:
		done, err = d.table.Publish(o.name, b.msgs[o.from:o.to])
		d.pack(b, o.name, o.route)
	case opReply:
		done, err = d.deliverReplies(b, o.name, b.msgs[o.from:o.to], false)
	case opAck:
		d.table.Ack(b.flight.conn.id, b.ids[o.from:o.to]...)
	case opNack, opReject:
		for _, id := range b.ids[o.from:o.to] {
			d.table.Nack(b.flight.conn.id, id, o.kind == opNack)
		}
	case opCall:
		err = o.call(d, b)
	case opLate, opForward:
	}
	return done, err
}

// pack puts the broadcasts of one publish into the parcels for their loops.
func (d *Dispatcher) pack(b *batch, topic []byte, r *route) {
	effects := &d.table.Effects
	for _, cast := range effects.Broadcasts {
		p := d.parcelFor(cast.Audience.Place, b)
		p.add(run{msgs: cast.Messages, audience: cast.Audience, topic: topic, policy: r.policy})
	}
	clear(effects.Broadcasts)
	effects.Broadcasts = effects.Broadcasts[:0]

	for _, msgs := range effects.Audited {
		d.group.hooks.Audit(msgs)
	}
	effects.Audited = nil
}

// carryOut must follow every use of the table that can move a message.
func (d *Dispatcher) carryOut() {
	d.sendParcels()
	if d.shared != nil {
		d.shared.collect()
	}
	effects := &d.table.Effects
	for _, consumer := range effects.Served {
		if msgs := consumer.Take(); msgs != nil {
			s := consumer.Local.(*subscription)
			d.post(s.conn.d.index, func(*Dispatcher) { s.lend(msgs) })
		}
	}
	clear(effects.Served)
	effects.Served = effects.Served[:0]

	for _, letter := range effects.DeadLetters {
		d.forward(letter)
	}
	effects.DeadLetters = nil
}

// sendReports tells queues what their consumers' sockets have taken.
func (d *Dispatcher) sendReports() {
	for _, s := range d.reporting {
		c := s.consumer
		messages, bytes := c.messages, c.bytes
		c.messages, c.bytes = 0, 0
		d.post(int(s.owner), func(owner *Dispatcher) {
			owner.table.Written(&c.Consumer, messages, bytes)
			owner.carryOut()
			if owner.shared != nil {
				owner.shared.wrote(s)
			}
		})
	}
	clear(d.reporting)
	d.reporting = d.reporting[:0]
}
