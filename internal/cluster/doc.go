// Package cluster joins brokers through NATS. It has no membership or consensus
// of its own: shared topics are core NATS subjects, and each shared queue is a
// JetStream work queue.
//
//   - member.go gives a broker its link.
//   - link.go and session.go keep a connection, and make a new one when it breaks.
//   - send.go publishes to topics, and store.go to queues.
//   - watch.go subscribes to topics, and receive.go finds repeats and gaps in them.
//   - stream.go creates streams, and lane.go and pull.go consume from them.
//   - names.go and envelope.go are the format, which every later release must read.
package cluster
