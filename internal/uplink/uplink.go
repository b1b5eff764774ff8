// Package uplink is the seam between one broker and the rest of its cluster.
// The broker's side is a [Node], and the cluster's side a [Link].
//
// Unless its comment says otherwise, no method or callback here blocks, and any
// goroutine may call it.
package uplink

import (
	"time"

	"xtomp/limits"
)

// A Link carries a broker's shared destinations. Every done function is called
// once and within a bounded time, also while the cluster is out of reach.
type Link interface {
	// Start waits briefly for the first attempt to connect, and tries until
	// Close. Replies reach the node by its epoch.
	Start(node Node, epoch string)
	// Status describes the connection.
	Status() Status
	// Send hands over shipments in order and stops at the first refusal. done
	// is told how many messages were taken, and why the next was not.
	Send(shipments []Shipment, done func(taken int, err *limits.Error))
	// Watch asks for the topics that a name or wildcard matches, and may bring
	// others. A final ">" also covers the directories below. done is told if the
	// cluster refused, and the link then asks again until Unwatch.
	Watch(pattern string, done func(refusal *limits.Error))
	// Unwatch undoes one Watch.
	Unwatch(pattern string)
	// Open returns this node's access to the messages of a queue that have this
	// filter value. What a pull brings goes to pulled, the last of it with ended.
	Open(q Queue, filter string, pulled func(leases []Lease, ended bool)) Consumer
	// Measure has the link call [Node.Measured] from now on.
	Measure()
	// Close hands back every lease and waits until nothing of the link is left.
	Close()
}

// A Node takes what other brokers send.
type Node interface {
	// Publish offers messages for a topic, and reports false if there is no room.
	// gap says that some were missed just before them.
	Publish(topic string, msgs []Message, gap bool) bool
	// Reply does the same for a reply-to name of this node.
	Reply(name string, msgs []Message) bool
	// Gap says that messages of a topic may have been missed; "" is every topic.
	Gap(topic string)
	// Measured gives the depth of every queue that is not empty, by name.
	Measured(depths map[string]Depth)
}

// A Consumer fetches a queue's messages for a node. Its calls take effect in order.
type Consumer interface {
	// Check finds out whether the cluster refuses this consumer. Being out of
	// reach is no refusal.
	Check(done func(refusal *limits.Error))
	// Pull asks for at most so many messages and bytes, though one message
	// always fits. The last pull must have ended.
	Pull(messages, bytes int)
	// Interrupt ends a pull early.
	Interrupt()
	// Settle ends leases. done may be nil.
	Settle(outcomes []Outcome, done func())
	// Close hands back what is still leased.
	Close()
}

// A Status describes a link's connection.
type Status struct {
	// Connected is set while shared destinations can be reached.
	Connected bool
	// Server is the address of the server in use, without credentials.
	Server string
	// Reconnects counts the times that the connection was made again.
	Reconnects uint64
	// Error says why it is not connected.
	Error string
	// Troubles has a sentence for each thing that the cluster keeps refusing,
	// where no client could be told.
	Troubles []string
}

// A Depth is what the cluster holds for one queue.
type Depth struct {
	// Messages includes the Unacknowledged ones, which some node has fetched.
	Messages, Unacknowledged int
	// Oldest is when the oldest of them was stored.
	Oldest time.Time
}

// A Kind says what a shipment is for.
type Kind uint8

// The kinds of shipment.
const (
	ToTopic Kind = iota
	ToQueue
	ToReply
)

// A Shipment is messages in a row for one destination.
type Shipment struct {
	Kind Kind
	// Queue has only its Name, unless the kind is [ToQueue].
	Queue
	// Epoch names the node that a reply is for.
	Epoch    string
	Messages []Message
}

// A Queue is what the cluster must know of a queue's configuration.
type Queue struct {
	Name         string
	FilterHeader string
	MaxMessages  int
	DedupWindow  time.Duration
}

// A Lease is a queue's message that no other node gets until it is settled, or
// this node falls silent.
type Lease struct {
	Message
	// Token names the lease in its [Outcome].
	Token string
	// Earlier counts the times that the message was fetched before.
	Earlier int
}

// An Outcome ends a lease. The message leaves its queue unless it is Returned,
// in which case it can be fetched again after Delay.
type Outcome struct {
	Token    string
	Returned bool
	Delay    time.Duration
}
