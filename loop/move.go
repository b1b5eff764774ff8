package loop

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/limits"
	"xtomp/loop/internal/dispatch"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// A move goes in rounds. The queue's owner sets some messages aside, copies of
// them are published as a client's would be, and only then are the originals of
// the accepted ones deleted. The others return to the front of the queue.
const roundSize = 256

// Move publishes the messages that wait in a queue at another destination, or
// each at its original-destination if to is empty. It returns how many have
// moved. If it stops early, as it does at a [*limits.Error] or when ctx ends,
// the others are still in their queue and in their order.
func (b *Broker) Move(ctx context.Context, queue, to string) (moved int, err error) {
	source, err := b.Destination(queue)
	switch {
	case err != nil:
		return 0, err
	case source.Kind != "queue":
		return 0, fmt.Errorf("%q is a %s, and messages move only from a queue: %w", queue, source.Kind, errors.ErrUnsupported)
	}
	if err := b.checkStoredHere(queue); err != nil {
		return 0, err
	}
	// What arrives meanwhile stays, so that publishers cannot keep the move going.
	for moved < source.Waiting {
		r := &round{broker: b, queue: queue, to: to}
		err := r.run(min(roundSize, source.Waiting-moved))
		moved += r.count
		if err == nil {
			err = r.awaitCredit(ctx)
		}
		if err != nil || r.count == 0 {
			return moved, err
		}
	}
	return moved, nil
}

type round struct {
	broker    *Broker
	queue, to string
	lastFound string // a subscription queue that is known to exist

	moved   []bool // for each message that was set aside
	count   int
	credits []<-chan struct{}
}

// A copied message is on its way. index is the place of its original in the round.
type copied struct {
	dest.Message
	to    *route.Target
	index int
}

// run holds the loops throughout, so that a stop finds each message in just one place.
func (r *round) run(most int) error {
	b := r.broker
	if err := b.hold(); err != nil {
		return err
	}
	defer b.running.RUnlock()
	source := b.group.Owner(b.settings.Load(), r.queue)
	if source == nil {
		return noDestination(r.queue)
	}
	var aside *dest.Withdrawal
	tellLoop(source, func(d *dispatch.Dispatcher) { aside = d.Owner().Table.Withdraw(r.queue, most) })
	if aside == nil {
		return nil
	}
	r.moved = make([]bool, len(aside.Messages))
	defer tellLoop(source, func(d *dispatch.Dispatcher) {
		d.Owner().Table.Settle(aside, r.moved)
		d.Owner().CarryOut()
	})

	copies, refusal := r.copyAll(aside.Messages)
	for len(copies) > 0 {
		elsewhere := func(c copied) bool { return c.to.Owner != copies[0].to.Owner }
		here := slices.DeleteFunc(slices.Clone(copies), elsewhere)
		if err := r.publish(here); err != nil {
			return err
		}
		copies = slices.DeleteFunc(copies, func(c copied) bool { return r.moved[c.index] })
	}
	return refusal
}

// copyAll stops at the first message that cannot go.
func (r *round) copyAll(msgs []dest.Message) (copies []copied, err error) {
	for i, m := range msgs {
		f := m.Frame()
		to, err := r.targetOf(&m, f)
		if err != nil {
			return copies, err
		}
		// Where it was accepted before, its dedup-id would have it dropped as a repeat.
		f.Headers = slices.DeleteFunc(f.Headers, func(h frame.Header) bool {
			name := string(h.Name)
			return name == "original-destination" || name == "dead-reason" || name == "dedup-id" && to.Route.DedupWindow > 0
		})
		c := copied{dest.Encode(to.Name, f), to, i}
		c.Expires, c.Grouped = m.Expires, m.Grouped
		copies = append(copies, c)
	}
	return copies, nil
}

// targetOf checks what a connection would check of a SEND. Access rules bind neither
// the operator nor the broker, which addresses dead letters. But in any other message
// it was the sender who wrote original-destination, and must gain nothing by it.
func (r *round) targetOf(m *dest.Message, f *frame.Frame) (*route.Target, *limits.Error) {
	id, _ := f.Get("message-id")
	name, known := f.Get("original-destination")
	if r.to != "" {
		name = []byte(r.to)
	} else if !known {
		return nil, limits.DestinationUnknown.Errorf("message %s has no original-destination, so say where it is to go", id)
	}
	settings := r.broker.settings.Load()
	to, err := r.broker.group.Target(settings, name)
	switch {
	case err != nil:
		return nil, err
	case r.to == "" && !m.Dead && !settings.AnyoneMayWrite(to.Route, name):
		return nil, limits.Blocked.Errorf("message %s is no dead letter, and its sender may have no right to write to %q, so say where it is to go", id, name)
	case m.Grouped && to.Route.Rule.Borrowed:
		return nil, limits.Syntax.Errorf("message %s is in a group, which cannot work on the shared queue %q", id, name)
	}
	if _, ok := f.Get(to.Route.Rule.FilterHeader); !ok && to.Route.Filter {
		return nil, limits.Syntax.Errorf("message %s lacks %q, the filter_header of %q", id, to.Route.FilterHeader, name)
	}
	if to.Route.Hidden {
		return to, r.checkExists(to)
	}
	if len(f.Body) > to.Route.MaxMessageSize {
		return nil, limits.MessageFull.Errorf("message %s is over the %d bytes of max_message_size at %q", id, to.Route.MaxMessageSize, name)
	}
	return to, nil
}

// checkExists keeps a move from making a subscription queue that no topic feeds and nobody can attach to.
func (r *round) checkExists(to *route.Target) *limits.Error {
	name := string(to.Name)
	exists := name == r.lastFound
	if !exists {
		tellLoop(r.broker.group.Loops()[to.Owner], func(d *dispatch.Dispatcher) { _, exists = d.Owner().Table.Status(name) })
	}
	if !exists {
		return limits.DestinationUnknown.Errorf("there is no subscription queue %q", name)
	}
	r.lastFound = name
	return nil
}

// publish sends copies that have the same owner.
func (r *round) publish(copies []copied) error {
	batch := mail.NewBatch(0)
	for i, c := range copies {
		batch.Keeps(cap(c.Data))
		*batch.Publish(&c.to.Address, uint64(i+1), false, c.Data) = c.Message
	}
	refusal, credit := r.broker.group.Publish(copies[0].to.Owner, batch)
	r.credits = append(r.credits, credit)
	var err error
	if refusal.Err != nil {
		copies, err = copies[:refusal.Seq-1], refusal.Err
	}
	for _, c := range copies {
		r.moved[c.index] = true
	}
	r.count += len(copies)
	return err
}

// awaitCredit keeps a move to a topic from outrunning the subscribers.
func (r *round) awaitCredit(ctx context.Context) error {
	for _, credit := range r.credits {
		select {
		case <-credit:
		case <-ctx.Done():
		case <-r.broker.stopping.Done():
			return errStopped
		}
	}
	return context.Cause(ctx)
}
