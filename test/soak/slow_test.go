//go:build soak

package soak

import (
	"context"
	"fmt"
	"time"

	"xtomp/frame"
	"xtomp/internal/client"
)

// socketRoom is more than the kernel holds for a client that does not read,
// with what a publisher can send before pacing stops it.
const socketRoom = 2 * mib

// slowReaders join the healthy subscribers of a feed, or hoard topics of their own.
func slowReaders(f *feed) []abuse {
	return []abuse{
		{name: "stalled readers", clients: 10, rest: 3 * time.Second, want: "nothing was read",
			play: func(ctx context.Context, r *round) error { return f.lag(ctx, r.tcp, 0) }},
		{name: "stalled web readers", clients: 10, rest: 3 * time.Second, want: "slow_consumer is disconnect",
			play: func(ctx context.Context, r *round) error { return f.lag(ctx, r.ws, 0) }},
		{name: "trickling readers", clients: 4, rest: 3 * time.Second, want: "held up faster subscribers",
			play: func(ctx context.Context, r *round) error { return f.lag(ctx, r.tcp, 1) }},
		{name: "hoarded backlogs", clients: maxMemory/maxPending + 8, rest: 20 * time.Second,
			want: "slow consumer: the broker reached", play: hoard},
	}
}

// lag reads so many messages in each of the feed's intervals, until it is further
// behind than the broker may let it be. Then it reads on to learn its fate.
func (f *feed) lag(ctx context.Context, a client.Address, messages int) error {
	p, err := connect(ctx, a, subscribe(f.topic, ""))
	if err != nil {
		return err
	}
	for read := f.published.Load(); f.published.Load()-read < maxPending+socketRoom && sleep(ctx, f.interval); {
		for range messages {
			m, err := p.read()
			if err != nil {
				return err
			}
			read += int64(len(m.Body))
		}
	}
	return p.ask(disconnect, frame.Receipt)
}

// hoard fills a backlog that it shares with nobody. Its topic drops rather than
// cuts, so only max_memory stands against the round's backlogs together.
func hoard(ctx context.Context, r *round) error {
	p, err := connect(ctx, r.tcp, subscribe("/topic/hoard", fmt.Sprintf("filter:to=%d\n", r.client)))
	if err != nil {
		return err
	}
	one := message("/topic/hoard", fmt.Sprintf("to:%d\n", r.client), 0, 512<<(r.client%8))
	if err := p.repeat(one, maxPending+socketRoom); err != nil {
		return err
	}
	r.gather()
	sleep(ctx, 2*time.Second)
	return p.ask(disconnect, frame.Receipt)
}
