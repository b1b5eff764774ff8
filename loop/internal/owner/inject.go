package owner

import (
	"sync/atomic"

	"xtomp/dest"
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// injected stands in for a client's credit. One schedule or one dead letter can lead to
// any number of the broker's own messages, so an owner counts those that may still be in the mail.
type injected struct {
	bytes    int
	checking bool // barriers are following some of them
}

// behind reports whether schedules should wait.
func (in *injected) behind(budget *limits.Budget) bool {
	return int64(in.bytes) > min(budget.Limit()/64, 4<<20)
}

// flooding reports whether there is no room for dead letters, which cannot wait. The bound
// is above what queues may store, so that a full one can still expire into its dead_letter.
func (in *injected) flooding(budget *limits.Budget) bool {
	return int64(in.bytes) > budget.Limit()/8 && budget.Used()-budget.UsedFor(limits.History) > budget.Limit()/16*15
}

// spares reports whether a dead letter goes on in spite of a flood. That of a plain queue only takes the
// place of the message that it was. Only subscription queues and dialects can make many out of one.
func (o *Owner) spares(letter *dest.Message) bool {
	from, _ := letter.Header("original-destination")
	return o.Settings.Dialect == "" && !route.IsHidden(from) && o.Memory.Used() <= o.Memory.Limit()/4*5
}

// Inject publishes a message of the broker's own, fresh from [dest.Encode], at
// any owner. No client waits for it, so a refusal is only counted.
func (o *Owner) Inject(name string, m dest.Message) {
	to := o.Settings.OwnTarget(o.Layout, name)
	if to == nil {
		o.Discard(1)
		return
	}
	b := mail.Single(to.Address, m).Seal(o.Memory)
	o.injected.bytes += b.Cost()
	o.Port.Send(to.Owner, b)
}

// checkInjected stops counting the messages so far, once they have been fanned out.
func (o *Owner) checkInjected() {
	in, bytes := &o.injected, o.injected.bytes
	if in.checking || !in.behind(o.Memory) {
		return
	}
	in.checking = true
	// The first round follows them to their owners, and the second to their subscribers.
	o.afterOwnMail(func() {
		o.afterOwnMail(func() {
			in.bytes, in.checking = in.bytes-bytes, false
			o.CarryOut()
		})
	})
}

// afterOwnMail calls a function on this loop, once the local ones have dealt with
// all of the broker's own messages that have been mailed to them.
func (o *Owner) afterOwnMail(done func()) {
	var left atomic.Int32
	left.Store(int32(o.Layout.Local))
	for loop := range o.Layout.Local {
		o.Port.Send(loop, mail.Barrier(func() {
			if left.Add(-1) == 0 {
				o.Port.Post(mail.Task(done))
			}
		}))
	}
}
