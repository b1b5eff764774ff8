package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"xtomp/internal/uplink"
)

// A pull is a consumer's request for messages. The client library's own consumers
// keep a buffer full, and cannot bound both messages and bytes.
type pull struct {
	wanted          bool // the node has asked, and not been told of the end
	messages, bytes int  // what it still has room for
	brought         bool // it has had a message

	state   pullState
	ensured bool // the durable is known to exist
	allowed pullLimits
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
	// One request is for at most so many messages. Filter values may be many,
	// and each needs room for a whole request.
	mostPulled, mostFiltered = 1024, 128
)

// pullLimits are the most that one request may ask for. bytes may be 0, for no limit.
type pullLimits struct {
	messages, bytes int
	life            time.Duration
}

// limitsOf lowers the consumer's own limits to those of its durable, which
// JetStream takes from the server's, such as max_request_batch.
func (c *consumer) limitsOf(cfg jetstream.ConsumerConfig) pullLimits {
	return pullLimits{
		messages: min(c.mostPulled(), cmp.Or(cfg.MaxRequestBatch, mostPulled)),
		bytes:    cfg.MaxRequestMaxBytes,
		life:     min(pullLife, cmp.Or(cfg.MaxRequestExpires, pullLife)),
	}
}

func (c *consumer) mostPulled() int {
	if c.filter != "" {
		return mostFiltered
	}
	return mostPulled
}

// request asks JetStream for what the node wants, if it has not done so.
func (c *consumer) request() {
	p := &c.pull
	if !p.wanted || p.state != idle || c.on == nil {
		return
	}
	err := c.prepare()
	if err == nil {
		p.serial++
		p.messages, p.bytes = min(p.messages, p.allowed.messages), min(p.bytes, cmp.Or(p.allowed.bytes, p.bytes))
		err = c.on.conn.PublishRequest(
			"$JS.API.CONSUMER.MSG.NEXT."+c.names.stream(c.queue.Name)+"."+durableName(c.filter), p.inbox+strconv.Itoa(p.serial),
			fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d}`, p.messages, p.bytes, p.allowed.life))
	}
	if err != nil {
		if c.on.alive.Err() == nil && c.closing.Err() == nil {
			c.troubles.begin(c, fmt.Sprintf("The consumers of %q wait, since JetStream does not serve them: %s.", c.queue.Name, describe(err)))
		}
		c.rest(retryAfter)
		return
	}
	c.troubles.end(c)
	p.state = requested
	p.timer.Reset(pullLife + time.Second)
}

// prepare makes sure of the durable, and of a subscription for its messages.
func (c *consumer) prepare() (err error) {
	const statuses = 16
	p, s := &c.pull, c.on
	if !p.ensured {
		cfg, err := c.ensureDurable(s)
		if err != nil {
			return err
		}
		p.ensured, p.allowed = true, c.limitsOf(cfg)
		c.paceRenewals(cfg)
	}
	if p.sub == nil {
		p.inbox, p.arrivals = s.conn.NewInbox()+".", make(chan *nats.Msg, c.mostPulled()+statuses)
		p.sub, err = s.subscribe(p.inbox+"*", p.arrivals)
	}
	return err
}

func (c *consumer) rest(d time.Duration) {
	c.pull.state, c.pull.ensured = resting, false
	c.pull.timer.Reset(d)
}

// expire ends a rest, or a request that JetStream has not ended as it should.
func (c *consumer) expire() {
	if p := &c.pull; p.state == requested {
		c.interrupt()
		p.ensured = false
	}
	c.pull.state = idle
}

// forgetPull follows a change of session. What came and was not taken comes again.
func (c *consumer) forgetPull() {
	p := &c.pull
	p.state, p.ensured, p.sub, p.arrivals = idle, false, nil, nil
}

// interrupt withdraws a request, which JetStream drops once nobody listens for
// its messages. Draining keeps those that are already on their way.
func (c *consumer) interrupt() {
	p := &c.pull
	if p.state == requested {
		drained := make(chan struct{}, 1)
		p.sub.SetClosedHandler(func(string) { signal(drained) })
		if p.sub.Drain() == nil {
			select {
			case <-drained:
			case <-c.on.alive.Done():
			case <-time.After(patience):
			}
		}
		p.state, p.sub, p.withdrawn = idle, nil, true
	}
	if p.wanted {
		c.take(nil, true)
	}
}

// sweep has JetStream forget a withdrawn request, as it does when asked about the
// consumer. Otherwise it tries that request with the first message handed back,
// which then goes behind the others.
func (c *consumer) sweep() {
	if c.pull.withdrawn && c.on != nil {
		c.pull.withdrawn = false
		ctx, cancel := context.WithTimeout(c.on.alive, time.Second)
		defer cancel()
		_, _ = c.on.jetStream.Consumer(ctx, c.names.stream(c.queue.Name), durableName(c.filter)) // only order is at stake
	}
}

func (c *consumer) unsubscribe() {
	if sub := c.pull.sub; sub != nil {
		_ = sub.Unsubscribe() // it fails only with the connection
	}
}

// take passes on a message, if there is one, and all that have come behind it.
func (c *consumer) take(m *nats.Msg, ended bool) {
	p := &c.pull
	var leases []uplink.Lease
	for more := len(p.arrivals); ; more-- {
		switch {
		case m == nil:
		case m.Reply == "":
			ended = c.readStatus(m) || ended
		default:
			p.messages, p.brought = p.messages-1, true
			if p.bytes > 0 {
				p.bytes -= m.Size()
				ended = ended || p.bytes <= 0
			}
			ended = ended || p.messages <= 0
			leases = c.lease(m, leases)
		}
		if more == 0 {
			break
		}
		m = <-p.arrivals
	}
	if !p.wanted { // stragglers from a request that had seemed over
		for _, lease := range leases {
			c.settle([]uplink.Outcome{{Token: lease.Token, Returned: true}}, nil)
		}
		return
	}
	if ended {
		if p.wanted = false; p.state == requested {
			p.state = idle
		}
	}
	if ended || len(leases) > 0 {
		c.pulled(leases, ended)
	}
}

// readStatus reports whether a status ends the node's pull.
func (c *consumer) readStatus(m *nats.Msg) (ended bool) {
	p := &c.pull
	if p.state != requested || m.Subject != p.inbox+strconv.Itoa(p.serial) {
		return false
	}
	switch status, description := m.Header.Get("Status"), m.Header.Get("Description"); {
	case strings.Contains(description, "MaxBytes") && !p.brought:
		p.state, p.messages, p.bytes = idle, 1, 0 // one message always fits
		return false
	case status == "400" || strings.HasPrefix(description, "Exceeded") || strings.Contains(description, "push based"):
		c.troubles.flash("pulls", 2*retryAfter, fmt.Sprintf("The consumers of %q wait, since JetStream refuses to send them messages: %s.", c.queue.Name, description))
		c.rest(retryAfter / 4)
	case status != "408" && !strings.Contains(description, "MaxBytes") && description != "Batch Completed":
		c.rest(100 * time.Millisecond) // the consumer is gone, or has a new leader
	}
	return true
}

// lease opens a message. One that it cannot read stays in the stream, for a
// later release or an operator.
func (c *consumer) lease(m *nats.Msg, leases []uplink.Lease) []uplink.Lease {
	e, err := open(m.Data)
	if err == nil && len(e.messages) > 1 {
		err = errMalformed
	}
	meta, unknown := metadata(m.Reply)
	if err = errors.Join(err, unknown); err != nil {
		c.sampled.Error().Err(err).Str("stream", meta.Stream).Uint64("sequence", meta.Sequence.Stream).Msg("skipped a message of a shared queue")
		_ = c.on.conn.Publish(m.Reply, acknowledgement(uplink.Outcome{Returned: true, Delay: time.Minute}))
		return leases
	}
	c.held[m.Reply] = time.Now()
	return append(leases, uplink.Lease{Message: e.messages[0], Token: m.Reply, Earlier: int(min(meta.NumDelivered, 1<<30)) - 1})
}
