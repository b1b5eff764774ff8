//go:build soak

package soak

import (
	"strings"
	"sync/atomic"
	"time"
)

// A feed is a topic with one healthy publisher and its healthy subscribers.
type feed struct {
	topic       string
	size, batch int // of a message at most, and messages in a round
	interval    time.Duration
	readers     int
	published   atomic.Int64 // bytes
}

// startCrowd connects the many subscribers, who get a little news each second.
func (r *run) startCrowd() *feed {
	return r.startFeed(&feed{topic: "/topic/news", size: 200, batch: 2, interval: time.Second, readers: *connections})
}

// startPrices starts the busy topic, which slow readers join too.
func (r *run) startPrices() *feed {
	return r.startFeed(&feed{topic: "/topic/prices", size: 8 << 10, batch: 32, interval: 50 * time.Millisecond, readers: 4})
}

func (r *run) startFeed(f *feed) *feed {
	flow, arrivals := r.newFlow(f.topic), make(chan struct{}, f.readers)
	for i := range f.readers {
		p, err := connect(r.alive, r.broker.transport(i), subscribe(f.topic, ""))
		if r.check(f.topic, err); err != nil {
			return f
		}
		next := 0
		r.receive(flow, func() error {
			if err := p.expect(next, f.size); err != nil {
				return err
			}
			flow.checked.Add(1)
			if next++; next%f.batch == 0 {
				arrivals <- struct{}{}
			}
			return nil
		})
	}

	p, err := connect(r.alive, r.broker.tcp)
	r.check(f.topic, err)
	next := 0
	r.send(flow, f.interval, func() error {
		var frames strings.Builder
		for end := next + f.batch; next < end; next++ {
			frames.WriteString(message(f.topic, "", next, f.size))
		}
		if err := p.say(frames.String()); err != nil {
			return err
		}
		err := r.await(arrivals, f.readers)
		f.published.Add(int64(frames.Len()))
		return err
	})
	return f
}
