package owner

import (
	"xtomp/dest"
	"xtomp/limits"
	"xtomp/loop/internal/mail"
)

// Join adds a subscriber. The caller must [Owner.Tell] its loop the result.
func (o *Owner) Join(j *mail.Join) (*mail.Joined, *limits.Error) {
	joined := &j.Joined
	joined.Selector = j.Selector
	var err *limits.Error
	if !j.Pattern && o.Settings.Watches(j.Name) {
		joined.Audience, err = o.watch(j)
		return joined, err
	}
	joined.Audience, joined.Backlog, err = o.Table.Join(j.Join)
	if err != nil {
		return nil, err
	}
	backlog := &joined.Backlog
	backlog.Gap = backlog.Gap && j.From > 0 || j.Restarted
	if j.Selector != nil && o.Work.Overdrawn() {
		joined.Untested = len(backlog.Pages)
	}
	return joined, nil
}

func (o *Owner) consume(r mail.Consume) *limits.Error {
	c := r.Consumer
	if r.Existing && !o.exists(c.Name) {
		return limits.NotFound.Errorf("there is no queue %q, and this name for it does not create it", c.Name)
	}
	c.Local = c
	if !c.Paused {
		fitWindow(c, 0)
	}
	if err := o.Table.Consume(c.Name, c.Filter, &c.Consumer); err != nil {
		return err
	}
	o.Port.Send(c.Home, mail.Consuming{Subscription: c.Subscription})
	o.deliver() // so that the connection's next consumer finds the window in use
	return nil
}

// fitWindow adds to the bytes that a consumer has ahead of its socket, and then
// leaves it the room that its connection's other consumers do not use. One
// message always fits, so no consumer ever waits for another's writes.
func fitWindow(c *mail.Consumer, bytes int) {
	c.Unwritten += bytes
	others := int(c.Shares.Used.Add(int64(bytes))) - c.Unwritten
	c.Window = max(1, c.Shares.Size-others)
}

// census finds who listens to a destination. Asking costs nothing until somebody
// lags, as keeping a count of healthy subscribers would.
func (o *Owner) census(c mail.Census) {
	if status, _ := o.Table.Status(c.Name); status.Rule != nil && status.Rule.Queue {
		if status.Subscribers > status.Depth {
			o.Port.Send(c.Home, mail.Hungry{Asker: c.Asker})
		}
		return
	}
	byLoop := make([][]*dest.Audience, o.Loops())
	for _, a := range o.Table.Audiences(c.Name) {
		o.Work.Spend(1)
		byLoop[a.Place] = append(byLoop[a.Place], a)
	}
	for loop, audiences := range byLoop {
		if audiences != nil {
			o.Port.Send(loop, mail.Listeners{Census: c, Audiences: audiences})
		}
	}
}
