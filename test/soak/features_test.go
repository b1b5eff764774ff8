//go:build soak

package soak

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"xtomp/frame"
)

// featureUsers lean on the features that keep something for a client.
var featureUsers = []abuse{
	{name: "a flood under a rate limit, paused without loss", clients: 2, rest: 2 * time.Second, want: completed, play: outrunRate},
	{name: "too many connections of one user", clients: 8, rest: 2 * time.Second, want: "max_user_connections", play: crowdAccount},
	{name: "tokens that expire", clients: 20, rest: 2 * time.Second, want: "auth err", play: outliveToken},
	{name: "a stalled reader of conflated values", rest: 3 * time.Second, want: completed, play: stallOnTicks},
	{name: "presence churn", clients: 20, rest: 300 * time.Millisecond, want: completed, play: visitRoom},
	{name: "a neglected durable subscription", rest: 3 * time.Second, want: completed, play: neglectDurable},
	{name: "scheduled messages that fall due at once", rest: 10 * time.Second, want: completed, play: scheduleMany},
}

func outrunRate(ctx context.Context, r *round) error {
	const frames, rate = 3000, 1000
	p, err := connectAs(ctx, r.transport(r.client), login("metered", ""))
	if err != nil {
		return err
	}
	start := time.Now()
	err = p.sendEach(frames, func(n int) string { return message("/topic/hoard", "to:nobody\n", n, smallSize) })
	if took := time.Since(start); err == nil && took < time.Second {
		return fmt.Errorf("%w: %d frames at %d a second took %v", errWrong, frames, rate, took)
	}
	return err
}

func crowdAccount(ctx context.Context, r *round) error {
	_, err := connectAs(ctx, r.tcp, login("single", ""))
	r.gather()
	return err
}

func outliveToken(ctx context.Context, r *round) error {
	p, err := connectAs(ctx, r.transport(r.client), loginByToken("brief", 3*time.Second), subscribe("/topic/inbox.brief", ""))
	if err != nil {
		return err
	}
	return p.readToEnd()
}

// stallOnTicks reads nothing while far more than max_pending is sent, and must end on the newest.
func stallOnTicks(ctx context.Context, r *round) error {
	const topic, ticks, size = "/topic/ticks", 4000, 4 << 10
	reader, err := connect(ctx, r.transport(r.number), subscribe(topic, ""))
	if err != nil {
		return err
	}
	writer, err := connect(ctx, r.tcp)
	if err == nil {
		err = writer.sendEach(ticks, func(n int) string {
			return message(topic, fmt.Sprintf("symbol:%d\nround:%d\n", n%20, r.number), n, size)
		})
	}
	for err == nil {
		var f *frame.Frame
		if f, err = reader.read(); err == nil && header(f, "n") == strconv.Itoa(ticks-1) && header(f, "round") == strconv.Itoa(r.number) {
			return nil
		}
	}
	return err
}

func visitRoom(ctx context.Context, r *round) error {
	_, err := connect(ctx, r.transport(r.client), subscribe("/xtomp/presence/topic/room", ""), subscribe("/topic/room", ""))
	return err
}

// neglectDurable overfills a subscription while it is away, which must not refuse the publisher.
func neglectDurable(ctx context.Context, r *round) error {
	const topic = "/topic/ledger"
	attach := subscribe(topic, fmt.Sprintf("durable:true\nauto-delete:false\nx-queue-name:ledger%d\n", r.number))
	p, err := connect(ctx, r.tcp, attach, disconnect)
	if err == nil {
		p.Close()
		p, err = r.fill(ctx, topic, 5000)
	}
	if err == nil {
		err = p.say(attach)
	}
	for err == nil {
		var f *frame.Frame
		if f, err = p.read(); err == nil && header(f, "dropped") != "" {
			return nil
		}
	}
	return err
}

func scheduleMany(ctx context.Context, r *round) error {
	queue := fmt.Sprint("/queue/later.", r.number)
	p, err := connect(ctx, r.tcp)
	if err == nil {
		err = p.sendEach(manyMessages, func(n int) string { return message(queue, "AMQ_SCHEDULED_DELAY:1000\n", n, smallSize) })
	}
	if err != nil {
		return err
	}
	return p.take(queue, "", 0)
}
