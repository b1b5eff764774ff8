package mail

import (
	"xtomp/dest"
	"xtomp/internal/selector"
)

// What owners tell the loops of subscribers, beside a [Parcel]. An audience's
// Local field belongs to its loop, and the rest of it to its owner.

// A Joined starts a subscription to a topic. It travels in order with the
// topic's parcels, so they follow the backlog with no gap or repeat.
type Joined struct {
	Subscription Handle
	Audience     *dest.Audience
	Backlog      dest.Backlog
	Selector     *selector.Selector
	// Untested is how many of the backlog's first pages may have messages that the selector does not want.
	Untested int
	// Local is for the receiving loop.
	Local any
}

// A Consuming says that a queue has accepted a subscription.
type Consuming struct{ Subscription Handle }

// A Delivery is messages that a queue has given to a subscription.
type Delivery struct {
	Subscription Handle
	Messages     []dest.Message
}

// A Gap says that an audience may have missed messages.
type Gap struct{ Audience *dest.Audience }

// Listeners are one loop's audiences for the topic of a [Census].
type Listeners struct {
	Census
	Audiences []*dest.Audience
}

// A Hungry ends a [Census] that found a subscriber who could take more.
type Hungry struct{ Asker Handle }

// A Waiting asks a publisher's loop for a [Census] of the other destinations
// that it sends to, because loop Home is keeping the credit of this flight.
type Waiting struct {
	Flight *Flight
	Asker  Handle
	Home   int
}

func (Waiting) message()   {}
func (*Joined) message()   {}
func (Consuming) message() {}
func (*Delivery) message() {}
func (Gap) message()       {}
func (Listeners) message() {}
func (Hungry) message()    {}
