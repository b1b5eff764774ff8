package simulation

import (
	"slices"
	"strconv"
	"time"

	"xtomp/internal/uplink"
	"xtomp/limits"
)

// A job is a message in a shared queue, as JetStream has it.
type job struct {
	m         *message
	text      uplink.Message
	leases    int           // how many it has had
	holder    *pullConsumer // of the present one, if any
	notBefore time.Duration
}

func (l *link) store(m *message, text uplink.Message) {
	l.w.record(m)
	l.jobs = append(l.jobs, &job{m: m, text: text})
}

func (l *link) depth(name string) (n int) {
	for _, j := range l.jobs {
		if j.m.to == name {
			n++
		}
	}
	return n
}

// waiting returns the index of a queue's first job that may be leased, or -1.
func (l *link) waiting(name, colour string) int {
	return slices.IndexFunc(l.jobs, func(j *job) bool {
		return j.m.to == name && (colour == "" || colour == j.m.colour) && j.holder == nil && j.notBefore <= l.w.now
	})
}

func (l *link) consumeElsewhere(name string) {
	if i := l.waiting(name, ""); i >= 0 {
		takeAt(&l.jobs, i).m.doneElsewhere = true
	}
}

// lapse ends every lease, as JetStream does when a node has been silent for too long.
func (l *link) lapse() {
	for _, j := range l.jobs {
		if j.holder != nil {
			j.holder, j.m.lapsed = nil, true
		}
	}
}

// A pullConsumer is an [uplink.Consumer].
type pullConsumer struct {
	*link
	name, colour string
	pulled       func([]uplink.Lease, bool)

	calls            []func() // that have yet to take effect
	pulling, closed  bool     // as the node knows
	messages, bytes  int      // what the pull in force may still bring
	brought, refused bool
	leased           map[string]*job // by token
}

func (l *link) Open(q uplink.Queue, filter string, pulled func([]uplink.Lease, bool)) uplink.Consumer {
	p := &pullConsumer{link: l, name: q.Name, colour: filter, pulled: pulled, leased: map[string]*job{}}
	l.consumers = append(l.consumers, p)
	return p
}

// next returns a consumer that has something to do, if any has.
func (l *link) next() *pullConsumer {
	for _, p := range l.consumers {
		if len(p.calls) > 0 || p.canFetch() {
			return p
		}
	}
	return nil
}

func (p *pullConsumer) canFetch() bool {
	return p.messages > 0 && !p.broken && !p.refused && p.waiting(p.name, p.colour) >= 0
}

func (p *pullConsumer) step() {
	if p.canFetch() && (len(p.calls) == 0 || p.w.oneIn(2)) {
		p.fetch()
	} else {
		takeAt(&p.calls, 0)()
	}
	// The others go first next time.
	if i := slices.Index(p.consumers, p); i >= 0 {
		takeAt(&p.consumers, i)
		p.consumers = append(p.consumers, p)
	}
}

func (p *pullConsumer) call(effect func()) {
	if p.closed {
		p.w.failf("the pull consumer of %s was used after Close", p.name)
	}
	p.calls = append(p.calls, effect)
}

func (p *pullConsumer) Check(done func(*limits.Error)) {
	p.call(func() {
		refusal := p.refusal()
		p.refused = refusal != nil
		p.answers = append(p.answers, func() { done(refusal) })
	})
}

func (p *pullConsumer) Pull(messages, bytes int) {
	if p.pulling || messages <= 0 {
		p.w.failf("%s had a pull for %d messages, while pulling is %v", p.name, messages, p.pulling)
	}
	p.pulling = true
	p.call(func() { p.messages, p.bytes, p.brought = messages, bytes, false })
}

func (p *pullConsumer) fetch() {
	var leases []uplink.Lease
	for n := pick(p.w, 1, 3, 1000); n > 0 && p.canFetch(); n-- {
		j := p.jobs[p.waiting(p.name, p.colour)]
		if p.bytes -= len(j.text.Text); p.bytes < 0 && p.brought {
			p.messages = 0
			break
		}
		token := strconv.Itoa(p.w.tick())
		p.w.tell("%v is leased as %s", j.m, token)
		leases = append(leases, uplink.Lease{Message: j.text, Token: token, Earlier: j.leases})
		p.leased[token], j.holder, j.leases = j, p, j.leases+1
		p.messages, p.brought = p.messages-1, true
	}
	p.pulling = p.messages > 0
	p.pulled(leases, !p.pulling)
}

func (p *pullConsumer) Interrupt() { p.call(p.expirePull) }

func (p *pullConsumer) expirePull() {
	if p.messages > 0 {
		p.messages, p.pulling = 0, false
		p.pulled(nil, true)
	}
}

func (p *pullConsumer) Settle(outcomes []uplink.Outcome, done func()) {
	p.call(func() {
		for _, o := range outcomes {
			p.settle(o)
		}
		if done != nil {
			p.answers = append(p.answers, done)
		}
	})
}

func (p *pullConsumer) settle(o uplink.Outcome) {
	j := p.leased[o.Token]
	if j == nil {
		p.w.failf("lease %s was settled twice", o.Token)
		return
	}
	delete(p.leased, o.Token)
	p.w.tell("%v is settled: %+v", j.m, o)
	switch {
	case !o.Returned:
		p.jobs = slices.DeleteFunc(p.jobs, func(other *job) bool { return other == j })
	case j.holder == p:
		j.holder, j.notBefore = nil, p.w.now+o.Delay
	}
}

func (p *pullConsumer) Close() {
	p.call(func() {
		if len(p.leased) > 0 {
			p.w.failf("the pull consumer of %s was closed with %d leases", p.name, len(p.leased))
		}
		takeAt(&p.consumers, slices.Index(p.consumers, p))
	})
	p.closed = true
}
