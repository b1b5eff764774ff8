//go:build soak

package soak

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"xtomp/frame"
)

var floods = []abuse{
	{name: "topic flood, paused without loss", rest: 8 * time.Second, want: completed, play: floodTopic},
	{name: "queue flood, refused and drained", rest: 15 * time.Second, want: completed, play: floodStore},
	{name: "flood of a short queue", rest: 2 * time.Second, want: "max_messages",
		play: pouring(func(_ *round, n int) string { return message("/queue/short", "", n, 100) })},
	{name: "oversized bodies", rest: time.Second, want: "msg flup",
		play: pouring(func(*round, int) string { return message("/topic/prices", "", 0, 2*mib) })},
	{name: "endless headers", rest: time.Second, want: "hdr flup",
		play: pouring(func(*round, int) string { return "SEND\nname:value" })},
	{name: "noise", rest: time.Second, want: "syntax",
		play: pouring(func(_ *round, n int) string { return string(body(n, 4096)) })},
}

// floodTopic publishes at full speed to a subscriber that starts late.
func floodTopic(ctx context.Context, r *round) error {
	const topic, size = "/topic/flood", 400
	// The filter keeps out what the last round's publisher left in its socket.
	to := fmt.Sprintf("to:%d\n", r.number)
	reader, err := connect(ctx, r.tcp, subscribe(topic, fmt.Sprintf("filter:to=%d\n", r.number)))
	if err != nil {
		return err
	}
	writer, err := connect(ctx, r.tcp)
	if err != nil {
		return err
	}
	return writer.outrun(
		func(n int) string { return message(topic, to, n, size) },
		func(n int) error { return reader.expect(n, size) })
}

// floodStore fills the share of max_memory that is for stored data, leaves it
// full for a while, and then takes back all that a receipt covered.
func floodStore(ctx context.Context, r *round) error {
	const perReceipt = 16
	queue, size := fmt.Sprintf("/queue/flood.%d", r.number), []int{16 << 10, 200, 2 << 10, 512 << 10}[r.number%4]
	// A consumer that holds one message keeps the queue from expiring.
	hold := subscribe(queue, "ack:client\nprefetch-count:1\n")
	keeper, err := connect(ctx, r.tcp, hold)
	for err != nil && sleep(ctx, time.Second) { // max_destinations is often reached
		keeper, err = connect(ctx, r.tcp, hold)
	}
	if err != nil {
		return err
	}
	p, err := connect(ctx, r.tcp)
	if err != nil {
		return err
	}
	if err := p.pour(func(n int) string {
		if (n+1)%perReceipt == 0 {
			return message(queue, "receipt:stored\n", n, size)
		}
		return message(queue, "", n, size)
	}); !storeIsFull(err) {
		return err
	}
	sleep(ctx, 4*time.Second)

	if err := keeper.ask("UNSUBSCRIBE\nid:"+queue+"\nreceipt:gone\n\n\x00", frame.Receipt); err != nil {
		return err
	}
	err = keeper.say("SUBSCRIBE\ndestination:" + queue + "\n\n\x00")
	for n := 0; n < p.receipts*perReceipt && err == nil; n++ {
		err = keeper.expect(n, size)
	}
	return err
}

// pouring makes a client that sends until it is refused.
func pouring(next func(r *round, n int) string) func(context.Context, *round) error {
	return func(ctx context.Context, r *round) error {
		p, err := connect(ctx, r.transport(r.number))
		if err != nil {
			return err
		}
		return p.pour(func(n int) string { return next(r, n) })
	}
}

// pour sends at full speed until the connection ends, and returns why it did.
func (p *peer) pour(next func(n int) string) error {
	defer p.Close()
	go func() {
		w := bufio.NewWriterSize(p, 64<<10)
		for n := 0; ; n++ {
			if _, err := w.WriteString(next(n)); err != nil {
				return
			}
		}
	}()
	return p.readToEnd()
}

// repeat sends a text over and over, to at least so many bytes.
func (p *peer) repeat(text string, bytes int) (err error) {
	chunk := []byte(strings.Repeat(text, 1+64<<10/len(text)))
	for ; bytes > 0 && err == nil; bytes -= len(chunk) {
		_, err = p.Write(chunk)
	}
	return err
}

// outrun sends at full speed until the broker stops reading. Only then does it
// collect what each frame should have brought about.
func (p *peer) outrun(next func(n int) string, collect func(n int) error) error {
	const batch = 100
	var sent, bytes atomic.Int64
	var paused atomic.Bool
	broken := make(chan error, 1)
	go func() {
		for n := 0; !paused.Load(); {
			var frames strings.Builder
			for end := n + batch; n < end; n++ {
				frames.WriteString(next(n))
			}
			if err := p.say(frames.String()); err != nil {
				broken <- err
				return
			}
			sent.Add(batch)
			bytes.Add(int64(frames.Len()))
		}
	}()
	for last := int64(0); last < maxPending || last != bytes.Load(); {
		if last = bytes.Load(); last > maxMemory/2 {
			return errors.New("never paused")
		}
		select {
		case err := <-broken:
			return err
		case <-time.After(500 * time.Millisecond):
		}
	}
	paused.Store(true)
	for n := range int(sent.Load()) {
		if err := collect(n); err != nil {
			return err
		}
	}
	return nil
}
