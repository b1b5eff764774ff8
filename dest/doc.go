// Package dest holds topics, queues and their subscriptions as plain state
// machines. It has no sockets, goroutines, locks or clock.
//
// A [Table] is the set of destinations that one loop owns. Its methods are the
// events: a message is published, a subscriber joins, time passes. What should
// follow from them collects in [Table.Effects] for the caller to carry out.
//
// A time here is a duration since a start of the caller's choosing, and 0
// means never.
package dest
