package load

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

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
	next  wire.Stamp
	batch []byte

	sleeps, overslept int
}

// add appends the next message to the batch.
func (p *publisher) add(due time.Duration) {
	p.batch = append(p.batch, p.heads[p.next.Topic]...)
	body := len(p.batch)
	p.batch = append(p.batch, p.rest...)
	p.next.Due = due
	p.next.Put(p.batch[body:])
	if p.next.Topic++; int(p.next.Topic) == len(p.heads) {
		p.next.Topic = 0
		p.next.Sequence++
	}
}

// added returns how many messages have been made, written or not.
func (p *publisher) added() uint64 {
	return p.next.Sequence*uint64(len(p.heads)) + uint64(p.next.Topic)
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
	protocol, body := p.run.Protocol, wire.NewBody(p.run.Size)
	heads, rest := p.heads, p.rest
	p.heads = [][]byte{protocol.AppendHead(nil, wire.Envelope{To: protocol.Escape(destination), Size: len(body), Confirm: true})}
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

// pace sends a message every interval, from first until ctx ends. The loop is
// open: a message is stamped with when it was due, so the time that a slow
// broker makes it wait to be sent counts as latency.
func (p *publisher) pace(ctx context.Context, first time.Duration, interval float64) error {
	const (
		longestSleep = 100 * time.Millisecond
		tolerance    = 5 * time.Millisecond
	)
	due := func() time.Duration { return first + time.Duration(float64(p.added())*interval) }
	for ctx.Err() == nil {
		now := p.run.now()
		if wait := min(due()-now, longestSleep); wait > 0 {
			// The runtime's timers can be a millisecond late, which is more than most latencies.
			pause := unix.NsecToTimespec(int64(wait))
			_ = unix.Nanosleep(&pause, nil) // if interrupted, the loop sleeps again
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
