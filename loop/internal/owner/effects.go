package owner

import (
	"xtomp/dest"
	"xtomp/internal/memory"
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// The table does nothing outside itself. This file turns what it wants done into mail.

// Pack puts the broadcasts of one publish into the parcels for their loops.
func (o *Owner) Pack(b *mail.Batch, to *route.Address) {
	effects, untested := &o.Table.Effects, o.Work.Overdrawn()
	for _, cast := range effects.Broadcasts {
		o.cast(cast.Audience.Place, b, mail.Cast{Messages: cast.Messages, Audience: cast.Audience, Topic: to.Name, Route: to.Route, Untested: untested})
	}
	o.Work.Spend(5 * len(effects.Broadcasts))
	clear(effects.Broadcasts)
	effects.Broadcasts = effects.Broadcasts[:0]
	o.audit()
}

func (o *Owner) audit() {
	effects := &o.Table.Effects
	for _, msgs := range effects.Audited {
		o.Audit(msgs)
	}
	effects.Audited = nil
}

func (o *Owner) cast(loop int, b *mail.Batch, cast mail.Cast) {
	p := o.parcels.For(loop)
	if p == nil {
		p = mail.NewParcel(b)
		o.parcels.Start(loop, p)
	}
	p.Casts = append(p.Casts, cast)
}

// CarryOut must follow every use of the table that can move a message, and come
// before the next batch is begun.
func (o *Owner) CarryOut() {
	o.sendParcels()
	o.deliver()
	letters := o.Table.Effects.DeadLetters
	o.Table.Effects.DeadLetters = nil
	for _, letter := range letters {
		o.forward(letter)
	}
	if due := o.Table.Effects.Due; due != nil && !o.injected.behind(o.Memory) {
		o.Table.Effects.Due = nil
		for _, posting := range due {
			o.Inject(posting.Destination, posting.Message)
		}
	}
	o.checkInjected()
	o.audit()
}

// Tell mails a subscribers' loop, after the messages that it has been cast so far.
func (o *Owner) Tell(loop int, m mail.Message) {
	o.sendParcels()
	o.Port.Send(loop, m)
}

func (o *Owner) sendParcels() {
	o.parcels.Drain(func(loop int, p *mail.Parcel) { o.Port.Send(loop, p.Seal(o.Memory)) })
}

// deliver mails consumers what their queues have given them.
func (o *Owner) deliver() {
	effects := &o.Table.Effects
	for _, served := range effects.Served {
		if msgs := served.Take(); msgs != nil {
			c := served.Local.(*mail.Consumer)
			fitWindow(c, mail.SizeOf(msgs))
			o.Port.Send(c.Home, &mail.Delivery{Subscription: c.Subscription, Messages: msgs})
		}
	}
	clear(effects.Served)
	effects.Served = effects.Served[:0]
}

// forward takes a dead letter toward its destination.
func (o *Owner) forward(dead dest.DeadLetter) {
	const bookkeeping = 320
	o.Work.Spend(100)
	if o.injected.flooding(o.Memory) && !o.spares(&dead.Message) {
		o.Discard(1)
		return
	}
	if !o.Settings.Shared(dead.Destination) {
		o.Inject(dead.Destination, dead.Message)
		return
	}
	to := o.Settings.OwnTarget(o.Layout, dead.Destination)
	letter := &mail.DeadLetter{To: to.Address, Message: dead.Message, Account: memory.Open(o.Memory, limits.Stored)}
	if letter.Account.Store(cap(dead.Message.Data) + len(to.Name) + bookkeeping) {
		o.Port.Send(to.Owner, letter)
	} else {
		o.Discard(1)
	}
}
