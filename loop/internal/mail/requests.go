package mail

import (
	"sync/atomic"

	"xtomp/dest"
	"xtomp/internal/memory"
	"xtomp/loop/internal/route"
)

// A Request is an operation that is too rare to be a [Kind] of its own.
type Request interface{ request() }

// A Notice is a request outside any batch. It is not answered and cannot be
// refused, but it keeps its place among the session's batches.
type Notice struct {
	Session uint64
	Request Request
}

func (Notice) message() {}

// A Join adds a subscriber to a topic or, with Pattern, to the topics that its
// name matches. The subscriber's loop is told [Joined].
type Join struct {
	dest.Join
	// Restarted says that the subscriber's ids are from another run of the broker.
	Restarted bool
	// Joined names the subscription. The owner fills in the rest and mails it back.
	Joined Joined
}

// A Leave undoes the [Join] of this name that led to this audience.
type Leave struct {
	Name     string
	Audience *dest.Audience
}

// A Review says that a viewer's rights have changed, so what wildcards show must be worked out again.
type Review struct {
	Viewer route.Viewer
	// Consumes says that one of its wildcards is over queues.
	Consumes bool
}

// An Attend says that a session has one more subscription, or one less, to the
// topic of a presence name.
type Attend struct {
	Room, User string
	Session    uint64
	Change     int
}

// A Consumer is a subscription to a queue. Once it is sent in a [Consume] it is
// the owner's, and only a handle to the loop that made it.
type Consumer struct {
	dest.Consumer
	Name, Filter string
	// Subscription is on loop Home, which is sent each [Delivery].
	Subscription Handle
	Home         int
	// Shares is the window of its connection. Unwritten is its own part of that.
	Shares    *Window
	Unwritten int
	// Paused gives it nothing until its first [Written].
	Paused bool
}

// A Window bounds the bytes that queues have given one connection ahead of its
// socket. The owners of all those queues share it.
type Window struct {
	Size int
	Used atomic.Int64
}

// A Consume adds a consumer to its queue. Its loop is told [Consuming].
type Consume struct {
	*Consumer
	// Existing refuses it rather than create the queue.
	Existing bool
}

// A Written is [dest.Table.Written].
type Written struct {
	*Consumer
	Messages, Bytes int
}

// A Cancel is [dest.Table.Cancel].
type Cancel struct {
	*Consumer
	Partial, Finishing bool
}

// An Abandon gives back the message that a cancelled consumer was left to finish.
type Abandon struct{ *Consumer }

// A Withheld is [dest.Table.Withhold].
type Withheld struct {
	*Consumer
	ID uint64
}

// A Part is messages in a row that a transaction has for one destination. It is
// the owner's from a [Reserve] until that is answered, and for good after a
// [Commit] or an [Unreserve].
type Part struct {
	To       route.Address
	Messages []dest.Message
	// Room is what the owner reserved, if it did.
	Room *dest.Reservation
	// Account has the messages' memory once the commit is decided. The owner frees
	// it as the destination takes them up, so nobody can claim it in between.
	Account memory.Account
}

// A Reserve sets room aside for a part, or is refused.
type Reserve struct{ *Part }

// A Commit publishes a part. It is added by [Batch.Commit].
type Commit struct{ *Part }

// An Unreserve gives back the room of a part that will not be published.
type Unreserve struct{ *Part }

// A Census asks who listens to a destination. Each loop with subscribers of a
// topic is sent [Listeners], and loop Home is sent [Hungry] if it is a queue
// whose consumers have nothing to do.
type Census struct {
	Name  string
	Asker Handle
	Home  int
}

func (*Join) request()     {}
func (Review) request()    {}
func (Attend) request()    {}
func (Leave) request()     {}
func (Consume) request()   {}
func (Written) request()   {}
func (Cancel) request()    {}
func (Withheld) request()  {}
func (Abandon) request()   {}
func (Reserve) request()   {}
func (Commit) request()    {}
func (Unreserve) request() {}
func (Census) request()    {}

// A DeadLetter is on its way to a shared destination. Its original is gone, so
// it waits as stored data for as long as the cluster is out of reach.
type DeadLetter struct {
	To      route.Address
	Message dest.Message
	Account memory.Account
}

func (*DeadLetter) message() {}
