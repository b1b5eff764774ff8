package faults

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"xtomp/conf"
	"xtomp/internal/auth"
	"xtomp/limits"
)

// An event is what a rule is on. Their order is that of eventNames.
type event int

const (
	onConnect event = iota
	onSubscribe
	onSend
	onAck
	onDeliver
	onHeartBeat
	events
)

var eventNames = [events]string{"connect", "subscribe", "send", "ack", "deliver", "heartbeat"}

// maxRules bounds the work for each frame.
const maxRules = 1000

// A Rule is a fault in force.
type Rule struct {
	ID uint64
	conf.Fault

	configured        bool // it came from a fault block
	destination, user auth.Glob
	spent             atomic.Bool // it has hit as many times as it may

	mu            sync.Mutex
	matched, hits uint64
	dice          *rand.Rand
}

// Counts returns how many events have matched the rule, and how many of those it hit.
// A rule that has used up its times matches no more.
func (r *Rule) Counts() (matched, hits uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.matched, r.hits
}

func (r *Rule) matches(destination *name, user string) bool {
	return !r.spent.Load() && destination.matches(r.destination, user) && r.user.Match(user, user)
}

// roll counts a match, and returns whether it is hit and with how much delay.
func (r *Rule) roll() (hit bool, delay time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.spent.Load() {
		return false, 0
	}
	r.matched++
	if r.matched <= uint64(r.After) || r.Probability > 0 && r.dice.Float64() >= r.Probability {
		return false, 0
	}
	r.hits++
	r.spent.Store(r.hits == uint64(r.Times))
	return true, r.Latency + time.Duration(r.dice.Int64N(int64(r.Jitter)+1))
}

// Rules are the faults of one broker. They are safe for concurrent use, and
// the zero value has none.
type Rules struct {
	byEvent [events]atomic.Pointer[[]*Rule] // what the loops read, with no lock

	mu     sync.Mutex
	all    []*Rule
	lastID uint64
}

// Add puts a rule into force, after those that there are.
func (s *Rules) Add(f conf.Fault) (*Rule, error) {
	if err := f.Validate(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.all) >= maxRules {
		return nil, fmt.Errorf("there are %d faults already; remove some", len(s.all))
	}
	r := s.newRule(f)
	s.set(append(s.all, r))
	return r, nil
}

func (s *Rules) newRule(f conf.Fault) *Rule {
	s.lastID++
	// Rules that differ must not hit together just because their seeds are equal.
	stream := crc32.ChecksumIEEE([]byte(f.On + f.Do))
	return &Rule{
		ID: s.lastID, Fault: f, destination: auth.NewGlob(f.Destination), user: auth.NewGlob(f.User),
		dice: rand.New(rand.NewPCG(uint64(f.Seed), uint64(stream))),
	}
}

// Configure replaces the rules that came from fault blocks. They come first, and
// one that has not changed keeps its id and counts.
func (s *Rules) Configure(blocks []conf.Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var next []*Rule
	for _, f := range blocks {
		i := slices.IndexFunc(s.all, func(r *Rule) bool { return r.configured && r.Fault == f })
		if i >= 0 {
			next = append(next, s.all[i])
			s.all = slices.Delete(s.all, i, i+1)
			continue
		}
		r := s.newRule(f)
		r.configured, next = true, append(next, r)
	}
	s.set(append(next, slices.DeleteFunc(s.all, func(r *Rule) bool { return r.configured })...))
}

// Remove ends the rules that a test picks, and returns how many those are.
func (s *Rules) Remove(pick func(*Rule) bool) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.all)
	s.set(slices.DeleteFunc(s.all, pick))
	return before - len(s.all)
}

// List returns the rules in the order in which they are tried.
func (s *Rules) List() []*Rule {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.all)
}

func (s *Rules) set(all []*Rule) {
	s.all = all
	for on, name := range eventNames {
		rules := slices.DeleteFunc(slices.Clone(all), func(r *Rule) bool { return r.On != name })
		s.byEvent[on].Store(&rules)
	}
}

func (s *Rules) on(e event) []*Rule {
	if rules := s.byEvent[e].Load(); rules != nil {
		return *rules
	}
	return nil
}

// A plan is what the rules do to one frame. The zero plan leaves it alone.
type plan struct {
	matched bool // some rule did, whether or not it hit
	delay   time.Duration
	rate    int   // in bytes a second, or 0 for no throttle
	rule    *Rule // the one whose effect follows the wait, or nil
}

// plan tries the rules in order. Delays add up, and the lowest rate counts. Any
// other effect ends the search, so that a later rule keeps its times for a
// frame that it can affect.
func (s *Rules) plan(on event, destination *name, user string) (p plan) {
	for _, r := range s.on(on) {
		if !r.matches(destination, user) {
			continue
		}
		p.matched = true
		hit, delay := r.roll()
		switch {
		case !hit:
		case r.Do == "delay":
			p.delay += delay
		case r.Do == "throttle":
			p.rate = min(cmp.Or(p.rate, r.Rate), r.Rate)
		default:
			p.rule = r
			return p
		}
	}
	return p
}

func (p plan) effect() string {
	if p.rule == nil {
		return ""
	}
	return p.rule.Do
}

// transit is how long so many bytes take at the plan's rate.
func (p plan) transit(size int) time.Duration {
	if p.rate == 0 {
		return 0
	}
	return time.Duration(size) * time.Second / time.Duration(p.rate)
}

// cause names the rule, for the log and for a client that is refused.
func (r *Rule) cause() string { return fmt.Sprintf("fault %d: on %s, do %s", r.ID, r.On, r.Do) }

func (r *Rule) refusal() *limits.Error {
	return &limits.Error{Word: cmp.Or(limits.Word(r.Word), limits.General), Cause: r.cause()}
}
