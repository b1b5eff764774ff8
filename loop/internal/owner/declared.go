package owner

import (
	"strconv"

	"xtomp/limits"
	"xtomp/loop/internal/dialect"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// admit does what an address asks before its messages are offered. It reports
// whether they are to be, and if they are not and there is no error, counts them as lost.
func (o *Owner) admit(to *route.Address, messages int) (bool, *limits.Error) {
	switch {
	case to.Declaration != nil:
		err := o.Table.DeclareQueue(to.Declaration)
		return err == nil, err
	case to.Existing && !o.exists(string(to.Name)):
		o.Discard(messages)
		return false, nil
	default:
		return true, nil
	}
}

func (o *Owner) exists(name string) bool {
	_, exists := o.Table.Status(name)
	return exists
}

// recheck tells a consumer's loop if it has lost the right to what feeds its queue.
func (o *Owner) recheck(r mail.Recheck) {
	if err := o.Table.Recheck(&r.Consumer.Consumer, r.Viewer); err != nil {
		o.Port.Send(r.Home, mail.Revoked{Subscription: r.Subscription, Err: err})
	}
}

// settleOwed does an op of acknowledgements up to the first that is not owed.
func (o *Owner) settleOwed(session uint64, kind mail.Kind, ids []uint64) (done int, err *limits.Error) {
	for i, id := range ids {
		switch {
		case !o.Table.Holds(session, id):
			return i, dialect.Of(o.Settings).NotOwed(strconv.FormatUint(id, 10))
		case kind == mail.Ack:
			o.Table.Ack(session, id)
		case kind != mail.Owe:
			o.Table.Nack(session, id, kind == mail.Nack)
		}
	}
	return len(ids), nil
}
