//go:build soak

package soak

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"xtomp/frame"
	"xtomp/internal/client"
	"xtomp/limits"
)

var (
	restarts = flag.Int("restarts", 5, "how often TestRestart stops and starts the broker")
	resumers = flag.Int("resumers", 5000, "how many subscribers resume after each restart")
)

// restartConfiguration has the broker come back on its address, with another number of loops.
func restartConfiguration(b *broker, address string, loops int) string {
	return fmt.Sprintf(`loops %d; xtomp { server {
	listen %s; admin_listen 127.0.0.1:0; websockets on; state_file %q;
	account { name soak; passcode open; }
	destination { name /topic/*; history 10000; dedup_window 1m; }
	destination { name /queue/*; min_delivery 1; dedup_window 1m; max_deliveries 1; max_messages 1000000; }
} }`, loops, address, b.file("state"))
}

// TestRestart stops and starts a busy broker. Its clients do only what any would:
// they connect again, resend what had no receipt, and say where they left off.
func TestRestart(t *testing.T) {
	b := newBroker(t)
	b.start(t, restartConfiguration(b, "127.0.0.1:0", 2))
	r, addresses := newRun(t, b), *b

	news := &stream{destination: "/topic/news", batch: 2, interval: 100 * time.Millisecond}
	subscribers := make([]atomic.Int64, *resumers)
	var subscribed sync.WaitGroup
	for i := range subscribers {
		subscribed.Add(1)
		r.reconnect(addresses.transport(i), news.resume(&subscribers[i], sync.OnceFunc(subscribed.Done)))
	}
	subscribed.Wait()
	streams := []*stream{news}
	for i := range 4 {
		jobs := &stream{destination: fmt.Sprint("/queue/jobs.", i), batch: 200, interval: 20 * time.Millisecond}
		r.reconnect(addresses.tcp, jobs.consume)
		r.reconnect(addresses.ws, jobs.consume)
		streams = append(streams, jobs)
	}
	for _, s := range streams {
		r.reconnect(addresses.tcp, s.publish(r.busy))
	}

	awaitSubscribers := func() {
		sent := news.receipted.Load() + 1
		r.require("every subscriber is up to date", func() bool {
			for i := range subscribers {
				if subscribers[i].Load() < sent {
					return false
				}
			}
			return true
		})
	}
	for n := range *restarts {
		awaitSubscribers()
		began := time.Now()
		b.terminate(t)
		b.checkLog(t)
		b.start(t, restartConfiguration(b, addresses.tcp.Host, []int{3, 1, 4, 2}[n%4]))
		t.Logf("restart %d took %v", n+1, time.Since(began).Round(time.Millisecond))
	}
	awaitSubscribers()
	r.finish()
	for _, jobs := range streams[1:] {
		r.require("every receipted job has come", func() bool { return jobs.ended.Load() && jobs.arrived.Load() == jobs.receipted.Load() })
		t.Logf("%s: %d jobs, of which %d came again, marked as redelivered", jobs.destination, jobs.arrived.Load(), jobs.repeated.Load())
	}
	t.Logf("%d subscribers each got all of %d messages, once and in order", len(subscribers), subscribers[0].Load())
}

// require ends the test unless a condition comes true within -patience.
func (r *run) require(what string, condition func() bool) {
	if !eventually(r.alive, *patience, condition) {
		r.t.Fatalf("it is not true that %s", what)
	}
}

// reconnect keeps a client connected. A session may end because the broker stops, and for no fault.
func (r *run) reconnect(a client.Address, session func(*peer) error) {
	r.others.Go(func() {
		for r.alive.Err() == nil {
			ctx, hangUp := context.WithCancel(r.alive)
			p, err := connect(ctx, a)
			if err == nil {
				err = session(p)
			}
			hangUp()
			refusal, refused := errors.AsType[*limits.Error](err)
			if errors.Is(err, errWrong) || refused && refusal.Word != limits.Shutdown {
				r.check("a client that reconnects", err)
			}
			sleep(r.alive, 200*time.Millisecond)
		}
	})
}

// A stream is the numbered messages of one publisher to one destination.
type stream struct {
	destination string
	batch       int
	interval    time.Duration

	receipted atomic.Int64
	ended     atomic.Bool // no more will be sent, and all have a receipt

	seen              sync.Map // the jobs, by number
	arrived, repeated atomic.Int64
}

const streamSize = 128

func (s *stream) publish(busy context.Context) func(*peer) error {
	return func(p *peer) error {
		// A batch is always sent, since the last session may have left one without receipts.
		for !s.ended.Load() {
			first := int(s.receipted.Load())
			var frames strings.Builder
			for n := first; n < first+s.batch; n++ {
				frames.WriteString(message(s.destination, fmt.Sprintf("dedup-id:%d\nreceipt:%[1]d\n", n), n, streamSize))
			}
			err := p.say(frames.String())
			for n := first; n < first+s.batch && err == nil; n++ {
				if err = p.expectReceipt(strconv.Itoa(n)); err == nil {
					s.receipted.Add(1)
				}
			}
			if err != nil {
				return err
			}
			s.ended.Store(!sleep(busy, s.interval))
		}
		return p.readToEnd()
	}
}

// resume makes a subscriber that counts the messages that it has had in next.
func (s *stream) resume(next *atomic.Int64, subscribed func()) func(*peer) error {
	place := ""
	return func(p *peer) error {
		defer subscribed()
		if err := p.say(subscribe(s.destination, place)); err != nil {
			return err
		}
		for {
			f, err := p.read()
			if err != nil {
				return err
			}
			if f.Command == frame.Receipt {
				subscribed()
				continue
			}
			if n, err := verify(f, streamSize); err != nil || int64(n) != next.Load() || header(f, "gap") != "" {
				return fmt.Errorf("%w: %.200q came where message %d was due", errWrong, f.Append(nil, frame.V12), next.Load())
			}
			place = "since:" + header(f, "message-id") + "\nepoch:" + p.epoch + "\n"
			next.Add(1)
		}
	}
}

func (s *stream) consume(p *peer) error {
	err := p.say("SUBSCRIBE\nid:0\ndestination:" + s.destination + "\nack:client-individual\nprefetch-count:50\n\n\x00")
	for err == nil {
		var f *frame.Frame
		if f, err = p.read(); err != nil {
			break
		}
		n, damaged := verify(f, streamSize)
		switch _, again := s.seen.LoadOrStore(n, true); {
		case damaged != nil:
			return damaged
		case again && header(f, "redelivered") != "true":
			return fmt.Errorf("%w: job %d came twice, unmarked", errWrong, n)
		case again:
			s.repeated.Add(1)
		default:
			s.arrived.Add(1)
		}
		err = p.say("ACK\nid:" + header(f, "ack") + "\n\n\x00")
	}
	return err
}
