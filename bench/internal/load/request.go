package load

import (
	"slices"

	"xtomp/bench/internal/wire"
)

// request plays requesters who each wait on a topic of their own, and
// responders who share a queue.
func (r *run) request() error {
	requests := r.destination(r.Protocol.Queue)
	f := r.newFlow([]string{requests}, unordered, r.Publishers, r.Publishers)
	r.result.Unit = "replies"
	inboxes := make([][]byte, r.Publishers)
	inbox := func(i int) string { return r.Protocol.Topic(r.name + "-" + padded(i, r.Publishers)) }
	for i, s := range f.subscribers {
		inboxes[i] = r.Protocol.Escape(inbox(i))
		f.publishers[i].heads = f.heads(inboxes[i])
		own := make([]*mark, r.Publishers)
		own[i] = s.marks[i]
		s.marks, s.role = own, "requester"
	}

	loop := f.readers[0].loop
	if r.Threads > 1 {
		loop = r.newLoop()
	}
	responders := make([]*responder, r.Subscribers)
	for i := range responders {
		responders[i] = &responder{caller: caller{run: r, role: "responder", number: i}, body: slices.Clone(r.body), inboxes: inboxes}
	}
	subscribe := func(destination string, shared bool) []byte {
		return r.subscribe(wire.Subscription{ID: "0", Destination: destination, Shared: shared, Confirm: true})
	}
	return steps(
		func() error {
			return connect(r, r.Subscribe, wire.ReplyTo, responders, func(p *responder) error { return p.listen(loop) })
		},
		func() error { return ask(r, responders, func(*responder) []byte { return subscribe(requests, true) }) },
		func() error {
			return connect(r, r.Publish, wire.NoToken, f.subscribers, func(s *subscriber) error { return s.reader.loop.Add(s.conn) })
		},
		func() error {
			return ask(r, f.subscribers, func(s *subscriber) []byte { return subscribe(inbox(s.number), false) })
		},
		f.connectPublishers,
		r.drive,
	)
}

// A responder sends each request back to where it says.
type responder struct {
	caller
	body []byte
	// inboxes are the requesters' topics, for a protocol whose messages cannot name one.
	inboxes [][]byte
}

func (r *responder) Delivered(stamp wire.Stamp, _ int, replyTo []byte) {
	if len(replyTo) == 0 && int(stamp.Stream) < len(r.inboxes) {
		replyTo = r.inboxes[stamp.Stream]
	}
	r.think()
	protocol, session := r.run.Protocol, r.conn.Session
	stamp.Put(r.body)
	out := protocol.AppendRoute(session.Replies, replyTo)
	out = protocol.AppendHead(out, wire.Envelope{To: replyTo, Headers: r.run.sendHeaders, Size: len(r.body)})
	session.Replies = protocol.AppendTail(append(out, r.body...), false)
}
