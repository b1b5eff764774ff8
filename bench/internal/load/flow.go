package load

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	hdrhistogram "github.com/HdrHistogram/hdrhistogram-go"

	"xtomp/bench/internal/link"
	"xtomp/bench/internal/wire"
	"xtomp/frame"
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
func (r *run) newFlow(destinations []string, how sharing, publishers, subscribers int) *flow {
	f := &flow{run: r, destinations: destinations, topics: uint32(len(destinations)), sharing: how, copies: uint64(min(subscribers, 1))}
	threads := min(r.Threads, subscribers)
	if how != none {
		threads = 1 // they share ledgers
	}
	for range threads {
		f.readers = append(f.readers, &reader{loop: r.newLoop(), latency: newHistogram()})
	}

	heads, rest := f.heads(nil), r.Protocol.AppendTail(slices.Clone(r.body), false)
	for i := range publishers {
		f.publishers = append(f.publishers, &publisher{
			caller: caller{run: r, role: "publisher", number: i},
			window: newWindow(&r.Scenario), heads: heads, rest: rest,
			batch: r.Protocol.AppendRoute(nil, r.Protocol.Escape(destinations[0])),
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
			acks: how == ordered && r.Prefetch > 0, thinks: r.Think > 0 && how != unordered && len(r.flows) == 0,
		})
	}
	r.flows = append(r.flows, f)
	return f
}

// heads returns what precedes a body for each destination, if they are sent to in turn.
func (f *flow) heads(replyTo []byte) [][]byte {
	r := f.run
	heads := make([][]byte, len(f.destinations))
	for i, d := range f.destinations {
		e := wire.Envelope{To: r.Protocol.Escape(d), ReplyTo: replyTo, Headers: r.sendHeaders, Size: r.Size}
		if f.topics > 1 {
			heads[i] = r.Protocol.AppendRoute(nil, e.To)
		}
		heads[i] = r.Protocol.AppendHead(heads[i], e)
	}
	return heads
}

func (f *flow) connectPublishers() error {
	loop := f.run.newLoop()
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
	return connect(f.run, f.run.Subscribe, token, f.subscribers, func(s *subscriber) error { return s.listen(s.reader.loop) })
}

// subscriptions returns the frames with which a subscriber joins the flow.
func (f *flow) subscriptions(s *subscriber, headers ...frame.Header) []byte {
	r := f.run
	sub := wire.Subscription{ID: "0", Destination: f.destinations[0], Shared: f.sharing == ordered, Headers: headers, Confirm: true}
	if s.acks {
		sub.Prefetch = r.Prefetch
	}
	if r.DistinctIDs {
		sub.ID = strconv.Itoa(s.number)
	}
	if f.topics == 1 {
		return r.subscribe(sub)
	}
	var frames []byte
	for t := s.number; t < len(f.destinations); t += len(f.subscribers) {
		sub.ID, sub.Destination, sub.Confirm = padded(t, len(f.destinations)), f.destinations[t], t+len(f.subscribers) >= len(f.destinations)
		frames = append(frames, r.subscribe(sub)...)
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
		}
		for _, s := range f.subscribers {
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
		send := p.saturate
		switch {
		case rate > 0:
			apart := float64(time.Second) / rate
			p.first, p.interval, send = start+time.Duration(float64(i)*apart), apart*float64(len(f.publishers)), p.pace
		case r.FlatOut:
			send = p.flood
		case p.canRally():
			send = p.rally
		}
		running.Go(func() { p.check(send(ctx)) })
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

// lag returns how overdue the oldest message of a fixed rate is, of those that some subscriber still lacks.
func (f *flow) lag() (lag time.Duration) {
	now := f.run.now()
	for _, p := range f.publishers {
		reached := p.sent.Load()
		for _, m := range p.window.marks {
			reached = min(reached, m.passed.Load())
		}
		lag = max(lag, now-p.due(reached))
	}
	return lag
}

// received returns the bytes that have come to the subscribers' sockets.
func (f *flow) received() (n uint64) {
	for _, r := range f.readers {
		n += r.loop.Received.Load()
	}
	return n
}

// latencies may be called once the loops are closed.
func (f *flow) latencies() *hdrhistogram.Histogram {
	all := newHistogram()
	for _, r := range f.readers {
		all.Merge(r.latency)
	}
	return all
}

func (r *run) newLoop() *link.Loop {
	loop := link.NewLoop()
	r.loops = append(r.loops, loop)
	return loop
}
