package load

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"xtomp/bench/internal/proc"
	"xtomp/bench/internal/wire"
)

// writeSize is about the most that a publisher writes at once.
const writeSize = 256 << 10

// A publisher sends numbered messages to its flow's destinations in turn.
type publisher struct {
	caller
	window *window
	ledger ledger // belongs to the subscribers' loop
	// sent rises before the write, so no subscriber can be ahead of it.
	sent atomic.Uint64

	heads [][]byte // what precedes the body, for each destination
	rest  []byte   // the body and what follows it
	batch []byte
	// The next message has this destination and this number there.
	topic    int
	sequence uint64

	// At a fixed rate, a message is due at first and after each interval of nanoseconds.
	first             time.Duration
	interval          float64
	sleeps, overslept int
}

// add appends the next message to the batch.
func (p *publisher) add(due time.Duration) {
	p.batch = append(p.batch, p.heads[p.topic]...)
	body := len(p.batch)
	p.batch = append(p.batch, p.rest...)
	stream := uint32(p.number*len(p.heads) + p.topic)
	wire.Stamp{Run: p.run.mark, Stream: stream, Sequence: p.sequence, Due: p.run.origin + due}.Put(p.batch[body:])
	if p.topic++; p.topic == len(p.heads) {
		p.topic = 0
		p.sequence++
	}
}

// added returns how many messages have been made, written or not.
func (p *publisher) added() uint64 { return p.sequence*uint64(len(p.heads)) + uint64(p.topic) }

// due returns when the message after the first n is due, at a fixed rate.
func (p *publisher) due(n uint64) time.Duration {
	return p.first + time.Duration(float64(n)*p.interval)
}

func (p *publisher) flush() error {
	p.sent.Store(p.added())
	err := p.conn.Publish(p.batch)
	p.batch = p.batch[:0]
	return err
}

// send writes n messages as fast as the socket takes them.
func (p *publisher) send(n uint64) error {
	for n > 0 {
		for now := p.run.now(); n > 0 && len(p.batch) < writeSize; n-- {
			p.add(now)
		}
		if err := p.flush(); err != nil {
			return err
		}
	}
	return nil
}

// sendConfirmed writes one message and asks the broker to confirm it.
func (p *publisher) sendConfirmed(destination string) error {
	protocol, body := p.run.Protocol, slices.Clone(p.run.body)
	heads, rest := p.heads, p.rest
	p.heads = [][]byte{protocol.AppendHead(nil, wire.Envelope{To: protocol.Escape(destination), Headers: p.run.sendHeaders, Size: len(body), Confirm: true})}
	p.rest = protocol.AppendTail(body, true)
	defer func() { p.heads, p.rest = heads, rest }()
	return p.send(1)
}

// saturate keeps the window full until ctx ends.
func (p *publisher) saturate(ctx context.Context) error {
	for ctx.Err() == nil {
		if err := p.send(p.window.wait(ctx, p.added(), p.run.now)); err != nil {
			return err
		}
	}
	return nil
}

// canRally reports whether one loop reads all of a fixed window, which fits in any socket's buffer.
func (p *publisher) canRally() bool {
	const smallestBuffer = 16 << 10
	return len(p.window.marks) == 1 && p.window.most == 0 && p.window.size <= uint64(smallestBuffer/(len(p.heads[0])+len(p.rest)))
}

// rally is saturate for a small window. The loop that reads a message sends the
// next itself, since waking another thread would cost as much as the broker's work.
func (p *publisher) rally(ctx context.Context) error {
	var sending sync.Mutex
	var err error
	refill := func(n uint64) {
		sending.Lock()
		defer sending.Unlock()
		if ctx.Err() == nil && err == nil {
			err = p.send(n)
		}
	}
	p.window.marks[0].refill.Store(&refill)
	refill(p.window.size)
	<-ctx.Done()
	sending.Lock()
	defer sending.Unlock()
	return err
}

// flood writes until ctx ends, held back by nothing but its socket.
func (p *publisher) flood(ctx context.Context) error {
	batch := uint64(max(1, writeSize/4/len(p.rest)))
	for ctx.Err() == nil {
		if err := p.send(batch); err != nil {
			return err
		}
	}
	return nil
}

// pace sends a message every interval until ctx ends. The loop is
// open: a message is stamped with when it was due, so the time that a slow
// broker makes it wait to be sent counts as latency.
func (p *publisher) pace(ctx context.Context) error {
	const (
		longestSleep = 100 * time.Millisecond
		tolerance    = 5 * time.Millisecond
	)
	due := func() time.Duration { return p.due(p.added()) }
	for ctx.Err() == nil {
		now := p.run.now()
		if wait := min(due()-now, longestSleep); wait > 0 {
			proc.Sleep(wait) // if interrupted, the loop sleeps again
			if p.sleeps++; p.run.now()-now > wait+tolerance {
				p.overslept++
			}
			continue
		}
		for due() <= now && len(p.batch) < writeSize {
			p.add(due())
		}
		if err := p.flush(); err != nil {
			return err
		}
	}
	return nil
}
