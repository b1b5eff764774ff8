//go:build soak

package soak

import (
	"context"
	"fmt"
	"strings"
	"time"

	"xtomp/frame"
)

// largeJobs each give a loop far more to do than fits in one turn.
var largeJobs = []abuse{
	{name: "stalled with many subscriptions", clients: 4, rest: 5 * time.Second, want: "slow consumer", play: subscribeManyTimes},
	{name: "wildcards under $user rules", clients: 100, rest: 10 * time.Second, want: completed, play: watchInboxes},
	{name: "a crowd for selected history", rest: 5 * time.Second, want: completed, play: replayToCrowd},
	{name: "death with a large prefetch", rest: 10 * time.Second, want: completed, play: dieHoldingAll},
	{name: "large commits", rest: 10 * time.Second, want: completed, play: commitMany},
	{name: "a selector that wants the last", rest: 10 * time.Second, want: completed, play: selectLast},
}

// hoarders each keep more memory than anybody else, and must be the ones to pay.
var hoarders = []abuse{
	{name: "leaked BEGINs", rest: 15 * time.Second, want: "q flup",
		play: pouring(func(_ *round, n int) string {
			return fmt.Sprintf("BEGIN\ntransaction:%d\n\n\x00", n) + message("/queue/never", fmt.Sprintf("transaction:%d\n", n), n, mib)
		})},
	{name: "an unacknowledged temporary queue", rest: 15 * time.Second, want: "q flup",
		play: pouring(func(_ *round, n int) string {
			if n == 0 {
				return subscribe("/temp-queue/kept", "ack:client\nprefetch-count:1\n")
			}
			return message("/temp-queue/kept", "", n, 64<<10)
		})},
	{name: "an abandoned queue", rest: 5 * time.Second, want: "max_bytes",
		play: pouring(func(_ *round, n int) string { return message("/queue/capped", "", n, 16<<10) })},
}

// sendEach sends n frames, and returns once all have taken effect. Whatever the
// broker sends meanwhile is skipped.
func (p *peer) sendEach(n int, next func(n int) string) error {
	var frames strings.Builder
	for i := range n {
		frames.WriteString(next(i))
	}
	return p.ask(frames.String()+"UNSUBSCRIBE\nid:none\nreceipt:all\n\n\x00", frame.Receipt)
}

// fill stores n small messages, and returns the connection that sent them.
func (r *round) fill(ctx context.Context, destination string, n int) (*peer, error) {
	p, err := connect(ctx, r.tcp)
	if err != nil {
		return nil, err
	}
	return p, p.sendEach(n, func(n int) string { return message(destination, "", n, smallSize) })
}

const smallSize, manyMessages = 32, 50_000

// subscribeManyTimes has each message of a topic copied hundreds of times to
// itself, between those of another topic, and reads nothing until all are sent.
func subscribeManyTimes(ctx context.Context, r *round) error {
	topics := []string{fmt.Sprintf("/topic/many%d.a", r.client), fmt.Sprintf("/topic/many%d.b", r.client)}
	reader, err := connect(ctx, r.tcp, subscribe(topics[1], ""))
	if err != nil {
		return err
	}
	if err := reader.sendEach(500, func(n int) string {
		return fmt.Sprintf("SUBSCRIBE\nid:%d\ndestination:%s\n\n\x00", n, topics[0])
	}); err != nil {
		return err
	}
	writer, err := connect(ctx, r.tcp)
	if err != nil {
		return err
	}
	if err := writer.sendEach(6000, func(n int) string { return message(topics[n%2], "", n, smallSize) }); err != nil {
		return err
	}
	return reader.ask(disconnect, frame.Receipt)
}

// watchInboxes has many users share one wildcard, which shows each a topic of their own.
func watchInboxes(ctx context.Context, r *round) (err error) {
	users := make([]*peer, 20)
	name := func(i int) string { return fmt.Sprintf("u%d-%d", r.client, i) }
	for i := range users {
		if users[i], err = connectAs(ctx, r.tcp, loginByToken(name(i), time.Hour), subscribe("/topic/inbox.*", "")); err != nil {
			return err
		}
	}
	r.gather()
	writer, err := connect(ctx, r.tcp)
	if err == nil {
		err = writer.sendEach(len(users), func(n int) string { return message("/topic/inbox."+name(n), "", n, smallSize) })
	}
	for i := 0; i < len(users) && err == nil; i++ {
		err = users[i].expect(i, smallSize)
	}
	return err
}

// replayToCrowd has many subscriptions each search a long history for one message.
func replayToCrowd(ctx context.Context, r *round) error {
	const topic, history = "/topic/archive", 10_000
	p, err := r.fill(ctx, topic, history)
	if err != nil {
		return err
	}
	return p.sendEach(200, func(n int) string {
		return fmt.Sprintf("SUBSCRIBE\nid:%d\ndestination:%s\nlast:%d\nselector:n = %[1]d\n\n\x00", n, topic, history)
	})
}

// dieHoldingAll takes a whole queue without acknowledging, and leaves. It must all come back in order.
func dieHoldingAll(ctx context.Context, r *round) error {
	queue := fmt.Sprint("/queue/held.", r.number)
	heir, err := r.fill(ctx, queue, manyMessages)
	if err != nil {
		return err
	}
	holder, err := connect(ctx, r.tcp)
	if err == nil {
		err = holder.take(queue, fmt.Sprintf("ack:client\nprefetch-count:%d\n", manyMessages), 0)
	}
	if err != nil {
		return err
	}
	holder.Close()
	return heir.take(queue, "", 0)
}

// take subscribes to a queue and expects its messages, from this one to the last.
func (p *peer) take(queue, headers string, first int) error {
	err := p.say("SUBSCRIBE\nid:taken\ndestination:" + queue + "\n" + headers + "\n\x00")
	for n := first; n < manyMessages && err == nil; n++ {
		err = p.expect(n, smallSize)
	}
	return err
}

func commitMany(ctx context.Context, r *round) error {
	queue := fmt.Sprint("/queue/committed.", r.number)
	p, err := connect(ctx, r.tcp, "BEGIN\ntransaction:t\nreceipt:begun\n\n\x00")
	if err == nil {
		err = p.sendEach(manyMessages, func(n int) string { return message(queue, "transaction:t\n", n, smallSize) })
	}
	if err == nil {
		err = p.ask("COMMIT\ntransaction:t\nreceipt:done\n\n\x00", frame.Receipt)
	}
	if err != nil {
		return err
	}
	return p.take(queue, "", 0)
}

func selectLast(ctx context.Context, r *round) error {
	queue := fmt.Sprint("/queue/selected.", r.number)
	p, err := r.fill(ctx, queue, manyMessages)
	if err != nil {
		return err
	}
	return p.take(queue, fmt.Sprintf("selector:n = %d\n", manyMessages-1), manyMessages-1)
}
