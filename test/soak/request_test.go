//go:build soak

package soak

import "time"

// startRequests starts a requester and a responder. Requests go by topic and
// replies to an implicit subscription, so nothing is stored and nothing may be refused.
func (r *run) startRequests() {
	const topic, size = "/topic/requests", 512
	flow := r.newFlow(topic)

	responder, err := connect(r.alive, r.broker.tcp, subscribe(topic, ""))
	r.check(topic, err)
	r.receive(flow, func() error {
		f, err := responder.read()
		if err != nil {
			return err
		}
		n, err := verify(f, size)
		if err != nil {
			return err
		}
		return responder.say(message(header(f, "reply-to"), "", n, size))
	})

	requester, err := connect(r.alive, r.broker.ws)
	r.check(topic, err)
	n := 0
	r.send(flow, 10*time.Millisecond, func() error {
		n++
		if err := requester.say(message(topic, "reply-to:/temp-queue/answers\n", n, size)); err != nil {
			return err
		}
		if err := requester.expect(n, size); err != nil {
			return err
		}
		flow.checked.Add(1)
		return nil
	})
}
