// Package dest holds topics, queues and their subscriptions as plain state
// machines. It has no sockets, goroutines, locks or clock.
//
// A [Table] is the set of destinations that one loop owns. Its methods are the
// events: a message is published, a subscriber joins, time passes. What should
// follow from them collects in [Table.Effects] for the caller to carry out.
//
// A topic feeds bindings, each an [Audience] of subscribers or a queue (see
// [Feed]). A queue gives its oldest message to its consumers in turn, until a
// selector, priority, group, exclusive consumer or browser calls for a policy.
// What a filter value sees of either is a partition.
//
// A time here is a duration since a start of the caller's choosing, and 0
// means never.
package dest
