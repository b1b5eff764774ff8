package load

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"xtomp/bench/internal/link"
	"xtomp/bench/internal/wire"
)

// sharing says how a flow's messages are spread over its subscribers.
type sharing uint8

const (
	none      sharing = iota // each gets all of every topic that it subscribes to
	ordered                  // each message goes to one, who gets its share in order
	unordered                // each message goes to one
)

// A flow is some publishers, and the subscribers who are owed their messages.
type flow struct {
	run          *run
	destinations []string
	topics       uint32 // len(destinations)
	sharing      sharing
	copies       uint64 // deliveries owed for each message
	skipped      uint64 // messages at the start that nobody is owed

	publishers  []*publisher
	subscribers []*subscriber
	readers     []*reader

	delivered atomic.Uint64 // repeats aside
	reads     atomic.Uint64
}

// newFlow makes a flow's clients without connecting them.
func (r *run) newFlow(destinations []string, how sharing, publishers, subscribers int) (*flow, error) {
	f := &flow{run: r, destinations: destinations, topics: uint32(len(destinations)), sharing: how, copies: 1}
	threads := min(r.Threads, subscribers)
	if how != none {
		threads = 1 // they share ledgers
	}
	for range threads {
		loop, err := r.newLoop()
		if err != nil {
			return nil, err
		}
		f.readers = append(f.readers, &reader{loop: loop, latency: newHistogram()})
	}

	heads, rest := f.heads(""), r.Protocol.AppendTail(wire.NewBody(r.Size), false)
	for i := range publishers {
		f.publishers = append(f.publishers, &publisher{
			caller: caller{run: r, role: "publisher", number: i},
			window: newWindow(&r.Scenario), heads: heads, rest: rest, next: wire.Stamp{Publisher: uint32(i)},
		})
	}

	// Subscribers who divide the messages between them also share their marks.
	broadcast := how == none && f.topics == 1
	if broadcast {
		f.copies = uint64(subscribers)
	}
	var tracks []track
	var marks []*mark
	for i := range subscribers {
		if i == 0 || f.topics == 1 {
			tracks = make([]track, publishers*len(destinations))
		}
		if i == 0 || broadcast {
			marks = make([]*mark, publishers)
			for j, p := range f.publishers {
				marks[j] = p.window.newMark()
			}
		}
		f.subscribers = append(f.subscribers, &subscriber{
			caller: caller{run: r, role: "subscriber", number: i},
			flow:   f, reader: f.readers[i%threads], tracks: tracks, marks: marks,
			acks: how == ordered && r.Prefetch > 0,
		})
	}
	r.flows = append(r.flows, f)
	return f, nil
}

func (f *flow) heads(replyTo string) [][]byte {
	protocol := f.run.Protocol
	heads := make([][]byte, len(f.destinations))
	for i, d := range f.destinations {
		heads[i] = protocol.AppendHead(nil, wire.Envelope{To: protocol.Escape(d), ReplyTo: protocol.Escape(replyTo), Size: f.run.Size})
	}
	return heads
}

func (f *flow) connectPublishers() error {
	loop, err := f.run.newLoop()
	if err != nil {
		return err
	}
	return connect(f.run, f.run.Publish, wire.NoToken, f.publishers, func(p *publisher) error {
		loop.Watch(p.conn)
		return nil
	})
}

func (f *flow) connectSubscribers() error {
	token := wire.NoToken
	if f.subscribers[0].acks {
		token = wire.AckID
	}
	return connect(f.run, f.run.Subscribe, token, f.subscribers, func(s *subscriber) error { return s.reader.loop.Add(s.conn) })
}

// subscriptions returns the frames with which a subscriber joins the flow.
func (f *flow) subscriptions(s *subscriber, headers ...[2]string) []byte {
	r := f.run
	sub := wire.Subscription{ID: "0", Destination: f.destinations[0], Shared: f.sharing == ordered, Headers: headers, Confirm: true}
	if s.acks {
		sub.Prefetch = r.Prefetch
	}
	if r.DistinctIDs {
		sub.ID = strconv.Itoa(s.number)
	}
	if f.topics == 1 {
		return r.Protocol.AppendSubscribe(nil, sub)
	}
	var frames []byte
	for t := s.number; t < len(f.destinations); t += len(f.subscribers) {
		sub.ID, sub.Destination, sub.Confirm = padded(t, len(f.destinations)), f.destinations[t], t+len(f.subscribers) >= len(f.destinations)
		frames = r.Protocol.AppendSubscribe(frames, sub)
	}
	return frames
}

// padded writes i as wide as any number below n, which keeps frames in one shape.
func padded(i, n int) string { return fmt.Sprintf("%0*d", len(strconv.Itoa(n-1)), i) }

// join connects and subscribes everyone, and records how long that took.
func (f *flow) join() error {
	r := f.run
	if err := r.timed("connect", len(f.subscribers), f.connectSubscribers); err != nil {
		return err
	}
	err := r.timed("subscribe", max(len(f.subscribers), len(f.destinations)), func() error {
		return ask(r, f.subscribers, func(s *subscriber) []byte { return f.subscriptions(s) })
	})
	if err != nil {
		return err
	}
	return f.connectPublishers()
}

// leave hangs up all subscribers at once, and times the broker's doing the same.
func (f *flow) leave() {
	r := f.run
	err := r.timed("disconnect", len(f.subscribers), func() error {
		want := r.left.Load() + uint64(len(f.subscribers))
		for _, s := range f.subscribers {
			s.leaving.Store(true)
			s.conn.HangUp()
		}
		return r.await("closed connections", r.left.Load, want)
	})
	if err != nil && r.ctx.Err() == nil {
		r.warn("the disconnects were not timed: %v", err)
	}
}

// publish runs the publishers until ctx ends, at this rate or else at the broker's.
func (f *flow) publish(ctx context.Context, running *sync.WaitGroup, rate float64) {
	r := f.run
	start := r.now()
	for i, p := range f.publishers {
		running.Go(func() {
			switch {
			case rate > 0:
				apart := float64(time.Second) / rate
				p.check(p.pace(ctx, start+time.Duration(float64(i)*apart), apart*float64(len(f.publishers))))
			case r.FlatOut:
				p.check(p.flood(ctx))
			default:
				p.check(p.saturate(ctx))
			}
		})
	}
}

// check fails the run if a write failed. The reading side gets a moment to do
// so first, because it may find the broker's reason.
func (p *publisher) check(err error) {
	if err == nil {
		return
	}
	select {
	case <-p.run.ctx.Done():
	case <-time.After(time.Second):
		p.run.fail(p.blame(err))
	}
}

func (f *flow) sent() (n uint64) {
	for _, p := range f.publishers {
		n += p.sent.Load()
	}
	return n
}

func (f *flow) owed() uint64 { return (max(f.sent(), f.skipped) - f.skipped) * f.copies }

// drain waits for what is owed. What never comes is counted as lost later.
func (f *flow) drain() {
	_ = f.run.await("deliveries", f.delivered.Load, f.owed())
}

// latency may be called once the loops are closed.
func (f *flow) latency() *Latency {
	all := newHistogram()
	for _, r := range f.readers {
		all.Merge(r.latency)
	}
	return summarize(all)
}

func (r *run) newLoop() (*link.Loop, error) {
	loop, err := link.NewLoop()
	if err == nil {
		r.loops = append(r.loops, loop)
	}
	return loop, err
}
