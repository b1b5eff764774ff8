// Package dispatch is the clients' side of a broker's loops: sessions, the order
// of their frames, fan-out and pacing. It has no sockets, goroutines or clock of
// its own, only a [Host] and [Socket]s, so a test can run all of it
// deterministically. It reaches destinations only by mail to an [Owner].
//
// A SEND takes this path:
//
//  1. input.go parses all that one read brought, and send.go adds each message
//     to a batch for the loop that owns its destination. repeat.go is the short
//     way for SENDs with the same headers.
//  2. The owner mails one parcel to each loop with subscribers, and an answer back.
//  3. order.go turns the answers into receipts, in the order of their frames.
//  4. fanout.go appends a reference to each subscriber's output.
//  5. flush.go writes each connection once. They wait their turn in dirty.go,
//     which then returns the publisher's credit.
//
// The other files, by subject:
//
//   - Faults for testing clients: screen.go.
//   - A loop: dispatcher.go, inbox.go, wake.go, group.go, configure.go, drain.go.
//   - A connection: conn.go, pending.go, connect.go, websocket.go, deadline.go, close.go.
//   - Its other frames: subscribe.go, sources.go, subscriptions.go, unsubscribe.go,
//     ack.go, transaction.go, commit.go, headers.go, target.go.
//   - Overload: rate.go, pace.go, memory.go, hoard.go, survey.go.
//   - Subscribers: audience.go, conflate.go, interval.go.
//   - Operators: inspect.go, counts.go.
//
// A [Dispatcher] and its connections belong to one loop, and every method here
// runs on that loop unless its comment says otherwise.
package dispatch
