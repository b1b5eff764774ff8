package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"xtomp/internal/uplink"
)

// A pull is a lane's request for messages. The client library's own consumers
// keep a buffer full, and cannot bound both messages and bytes.
type pull struct {
	wanted          bool // the node has asked, and not been told of the end
	messages, bytes int  // what it still has room for
	brought         bool // it has had a message

	state   pullState
	ensured bool // the consumer is known to exist
	// withdrawn is set while JetStream may still have a request that nobody listens for.
	withdrawn bool
	timer     *time.Timer

	inbox    string
	serial   int // ends the reply subject, to tell this request's status from an earlier one's
	sub      *nats.Subscription
	arrivals chan *nats.Msg
}

type pullState uint8

const (
	idle      pullState = iota
	requested           // until it is filled, or the timer says it is lost
	resting             // after a failure, until the timer
)

const (
	// pullLife is how long JetStream keeps a request.
	pullLife = 3 * time.Second
	// mostPulled is the room in arrivals, less some for statuses.
	mostPulled = 1024
)

// request asks JetStream for what the node wants, if it has not done so.
func (n *lane) request() {
	p := &n.pull
	if !p.wanted || p.state != idle || n.on == nil {
		return
	}
	err := n.prepare()
	if err == nil {
		p.serial++
		p.messages = min(p.messages, mostPulled)
		err = n.on.conn.PublishRequest(
			"$JS.API.CONSUMER.MSG.NEXT."+n.names.stream(n.queue.Name)+"."+consumer(n.filter), p.inbox+strconv.Itoa(p.serial),
			fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d}`, p.messages, p.bytes, pullLife))
	}
	if err != nil {
		if n.on.alive.Err() == nil && n.closing.Err() == nil {
			n.trouble.Warn().Str("queue", n.queue.Name).Str("cause", n.explain(n.queue, err).Cause).Msg("cannot consume from the shared queue yet")
		}
		n.rest(time.Second)
		return
	}
	p.state = requested
	p.timer.Reset(pullLife + time.Second)
}

func (n *lane) prepare() (err error) {
	p, s := &n.pull, n.on
	if !p.ensured {
		ctx, cancel := context.WithTimeout(s.alive, patience)
		defer cancel()
		defer context.AfterFunc(n.closing, cancel)()
		if err := n.ensureConsumer(ctx, s, n.queue, n.filter); err != nil {
			return err
		}
		p.ensured = true
	}
	if p.sub == nil {
		p.inbox, p.arrivals = s.conn.NewInbox()+".", make(chan *nats.Msg, mostPulled+16)
		p.sub, err = s.conn.ChanSubscribe(p.inbox+"*", p.arrivals)
	}
	return err
}

func (n *lane) rest(d time.Duration) {
	n.pull.state, n.pull.ensured = resting, false
	n.pull.timer.Reset(d)
}

// expire ends a rest, or a request that JetStream has not ended as it should.
func (n *lane) expire() {
	if p := &n.pull; p.state == requested {
		n.interrupt()
		p.ensured = false
	}
	n.pull.state = idle
}

// forgetPull follows a change of session. What came and was not taken comes again.
func (n *lane) forgetPull() {
	p := &n.pull
	p.state, p.ensured, p.sub, p.arrivals = idle, false, nil, nil
}

// interrupt withdraws a request, which JetStream drops once nobody listens for
// its messages. Draining keeps those that are already on their way.
func (n *lane) interrupt() {
	p := &n.pull
	if p.state == requested {
		drained := make(chan struct{}, 1)
		p.sub.SetClosedHandler(func(string) { signal(drained) })
		if p.sub.Drain() == nil {
			select {
			case <-drained:
			case <-n.on.alive.Done():
			case <-time.After(patience):
			}
		}
		p.state, p.sub, p.withdrawn = idle, nil, true
	}
	if p.wanted {
		n.take(nil, true)
	}
}

// sweep has JetStream forget a withdrawn request, as it does when asked about the
// consumer. Otherwise it tries that request with the first message handed back,
// which then goes behind the others.
func (n *lane) sweep() {
	if n.pull.withdrawn && n.on != nil {
		n.pull.withdrawn = false
		ctx, cancel := context.WithTimeout(n.on.alive, time.Second)
		defer cancel()
		_, _ = n.on.jetStream.Consumer(ctx, n.names.stream(n.queue.Name), consumer(n.filter)) // only order is at stake
	}
}

func (n *lane) unsubscribe() {
	if sub := n.pull.sub; sub != nil {
		_ = sub.Unsubscribe() // it fails only with the connection
	}
}

// take passes on a message, if there is one, and all that have come behind it.
func (n *lane) take(m *nats.Msg, ended bool) {
	p := &n.pull
	var loans []uplink.Loan
	for more := len(p.arrivals); ; more-- {
		switch {
		case m == nil:
		case m.Reply == "":
			ended = n.readStatus(m) || ended
		default:
			p.messages, p.brought = p.messages-1, true
			if p.bytes > 0 {
				p.bytes -= m.Size()
				ended = ended || p.bytes <= 0
			}
			ended = ended || p.messages <= 0
			loans = n.lend(m, loans)
		}
		if more == 0 {
			break
		}
		m = <-p.arrivals
	}
	if !p.wanted { // stragglers from a request that had seemed over
		for _, loan := range loans {
			n.settle([]uplink.Outcome{{Token: loan.Token, Returned: true}}, nil)
		}
		return
	}
	if ended {
		if p.wanted = false; p.state == requested {
			p.state = idle
		}
	}
	if ended || len(loans) > 0 {
		n.pulled(loans, ended)
	}
}

// readStatus reports whether a status ends the node's pull.
func (n *lane) readStatus(m *nats.Msg) (ended bool) {
	p := &n.pull
	if p.state != requested || m.Subject != p.inbox+strconv.Itoa(p.serial) {
		return false
	}
	switch status, description := m.Header.Get("Status"), m.Header.Get("Description"); {
	case strings.Contains(description, "MaxBytes") && !p.brought:
		p.state, p.messages, p.bytes = idle, 1, 0 // one message always fits
		return false
	case status != "408" && !strings.Contains(description, "MaxBytes") && description != "Batch Completed":
		n.rest(100 * time.Millisecond) // the consumer is gone, or has a new leader
	}
	return true
}

// lend opens a message. One that it cannot read stays in the stream, for a
// later release or an operator.
func (n *lane) lend(m *nats.Msg, loans []uplink.Loan) []uplink.Loan {
	e, err := open(m.Data)
	if err == nil && len(e.messages) > 1 {
		err = errMalformed
	}
	meta, unknown := metadata(m.Reply)
	if err = errors.Join(err, unknown); err != nil {
		n.trouble.Error().Err(err).Str("stream", meta.Stream).Uint64("sequence", meta.Sequence.Stream).Msg("skipped a message of a shared queue")
		_ = n.on.conn.Publish(m.Reply, verdict(uplink.Outcome{Returned: true, Delay: time.Minute}))
		return loans
	}
	n.held[m.Reply] = time.Now()
	return append(loans, uplink.Loan{Message: e.messages[0], Token: m.Reply, Earlier: int(min(meta.NumDelivered, 1<<30)) - 1})
}
