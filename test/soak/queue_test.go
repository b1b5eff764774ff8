//go:build soak

package soak

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"xtomp/limits"
)

const (
	jobQueue          = "/queue/jobs"
	jobSize, jobBatch = 1 << 10, 50
)

// A ledger knows which jobs are on their way.
type ledger struct {
	open        sync.Map // by number
	arrivals    chan struct{}
	redelivered atomic.Int64
}

// strike takes a job off the ledger, which can happen only once.
func (l *ledger) strike(n int) error {
	if _, open := l.open.LoadAndDelete(n); !open {
		return fmt.Errorf("job %d was delivered twice, or both refused and delivered", n)
	}
	return nil
}

// startJobs starts a producer that asks for receipts, and consumers that acknowledge.
func (r *run) startJobs() *ledger {
	flow, l := r.newFlow(jobQueue), &ledger{arrivals: make(chan struct{}, jobBatch)}
	for i := range 4 {
		p, err := connect(r.alive, r.broker.transport(i), subscribe(jobQueue, "ack:client-individual\nprefetch-count:8\n"))
		r.check(jobQueue, err)
		r.receive(flow, func() error { return l.work(p, flow) })
	}

	var producer *peer
	var hangUp context.CancelFunc
	next := 0
	r.send(flow, 25*time.Millisecond, func() (err error) {
		if producer == nil {
			ctx, cancel := context.WithCancel(r.alive)
			hangUp = cancel
			if producer, err = connect(ctx, r.broker.tcp); err != nil {
				return err
			}
		}
		accepted, err := l.produce(producer, next)
		if storeIsFull(err) {
			r.outcomes.add(jobQueue, describe(err))
			hangUp()
			producer, err = nil, nil
			for n := accepted; n < jobBatch; n++ {
				err = errors.Join(err, l.strike(next+n))
			}
		}
		if next += jobBatch; err != nil {
			return err
		}
		return r.await(l.arrivals, accepted)
	})
	return l
}

// produce sends a batch of jobs, and returns how many had their receipt.
func (l *ledger) produce(p *peer, first int) (int, error) {
	var frames strings.Builder
	for n := first; n < first+jobBatch; n++ {
		l.open.Store(n, true)
		frames.WriteString(message(jobQueue, fmt.Sprintf("receipt:%d\n", n), n, jobSize))
	}
	if err := p.say(frames.String()); err != nil {
		return 0, err
	}
	for i := range jobBatch {
		if err := p.expectReceipt(strconv.Itoa(first + i)); err != nil {
			return i, err
		}
	}
	return jobBatch, nil
}

// work takes one job and acknowledges it.
func (l *ledger) work(p *peer, flow *flow) error {
	f, err := p.read()
	if err != nil {
		return err
	}
	n, err := verify(f, jobSize)
	if err != nil {
		return err
	}
	if err := errors.Join(l.strike(n), p.say("ACK\nid:"+header(f, "ack")+"\n\n\x00")); err != nil {
		return err
	}
	if header(f, "redelivered") == "true" {
		l.redelivered.Add(1)
	}
	flow.checked.Add(1)
	l.arrivals <- struct{}{}
	return nil
}

// storeIsFull tells the one refusal that a healthy client must put up with from
// the same word given to the connection that keeps the most memory.
func storeIsFull(err error) bool {
	var refusal *limits.Error
	return errors.As(err, &refusal) && refusal.Word == limits.QueueFull && strings.Contains(refusal.Cause, "stored data")
}
