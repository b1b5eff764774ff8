// Package dispatch runs a loop's turn, and the sessions of its clients: their
// states, and the order in which their frames take effect. It has no sockets,
// goroutines or clock of its own, only a [Host] and [fanout.Socket]s, so a test
// can run all of it deterministically. It reaches destinations only by mail to
// an [Owner].
//
// A SEND takes this path:
//
//  1. input.go parses all that one read brought. Package intent says where each
//     message may go, and send.go adds it to a batch for the loop that owns that.
//     repeat.go is the short way for SENDs with the same headers.
//  2. The owner mails one parcel to each loop with subscribers, and an answer back.
//  3. inbox.go gives the parcel to package fanout, which writes to the subscribers
//     and then returns the publisher's credit.
//  4. order.go turns the answers into receipts, in the order of their frames.
//
// The other files, by subject:
//
//   - A loop: dispatcher.go, wake.go, group.go, configure.go, drain.go, state.go.
//   - A connection: conn.go, pending.go, websocket.go, deadline.go, close.go.
//   - Its login: connect.go, token.go, users.go.
//   - Its other frames: subscribe.go, ack.go, transaction.go.
//   - Overload: rate.go, memory.go, hoard.go, survey.go.
//   - Operators and tests: inspect.go, counts.go, publish.go, screen.go.
//
// A [Dispatcher] and its connections belong to one loop, and every method here
// runs on that loop unless its comment says otherwise.
package dispatch
