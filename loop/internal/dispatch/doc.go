// Package dispatch is the logic of a broker's loops: sessions, the mail between
// loops, and fan-out. It has no sockets, goroutines or clock of its own, only a
// [Host] and [Socket]s, so a test can run all of it deterministically.
//
// A SEND takes this path:
//
//  1. input.go parses all that one read brought, and send.go adds each message
//     to a batch (batch.go) for the loop that owns its destination.
//  2. owner.go numbers the messages and publishes them to the owner's table.
//     It mails one parcel to each loop with subscribers, and an answer back.
//  3. order.go turns the answers into receipts, in the order of their frames.
//  4. fanout.go appends a reference to each subscriber's output.
//  5. flush.go writes each connection once, render.go making the bytes. They
//     wait their turn in dirty.go, which then returns the publisher's credit.
//
// The other files, by subject:
//
//   - A loop: dispatcher.go, mailbox.go, group.go, settings.go, drain.go.
//   - A connection: conn.go, session.go, connect.go, websocket.go, deadline.go, close.go.
//   - Its other frames: subscribe.go, unsubscribe.go, ack.go, transaction.go, reply.go.
//   - What a connection and its output are made of: subscriptions.go, output.go, parcel.go.
//   - Checks on frames: headers.go, access.go.
//   - Overload: pace.go, memory.go.
//   - Operators: inspect.go, counts.go, stats.go.
//   - A cluster: shared.go, which names its own.
//
// A [Dispatcher] and its connections belong to one loop. Mail may carry
// pointers to another loop's things, but only as handles to be mailed back.
package dispatch
