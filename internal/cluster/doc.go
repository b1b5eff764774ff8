// Package cluster joins brokers through NATS. It has no membership or consensus
// of its own: shared topics are core NATS subjects, and each shared queue is a
// JetStream work queue.
//
//   - member.go gives a broker its link.
//   - link.go and session.go keep a connection, and make a new one when it breaks.
//   - send.go publishes to topics, and store.go and batch.go to queues.
//   - watch.go subscribes to topics, and receive.go finds repeats and gaps in them.
//   - stream.go and durable.go make a queue's stream and its consumers in JetStream.
//   - consumer.go and pull.go fetch from those, and depth.go measures them.
//   - complaints.go and refusal.go find out what NATS refused, and why.
//   - troubles.go keeps the refusals that no client could be told of.
//   - names.go and envelope.go are the format, which every later release must read.
package cluster
