//go:build soak

package soak

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"xtomp/limits"
)

// errWrong marks what the broker may not do even to a faulty client.
var errWrong = errors.New("the broker is at fault")

// An abuse is one kind of faulty client, which comes back round after round.
type abuse struct {
	name string
	// Each round has so many clients at once, or one, and is followed by about so much rest.
	clients int
	rest    time.Duration
	// want is part of the outcome that shows that the limit was reached.
	want string
	// play is one client's round. It returns nil only if it did all that it set
	// out to. Its connections are closed for it, when the whole round is over.
	play func(ctx context.Context, r *round) error
}

// A round is what one client knows of the round that it is in.
type round struct {
	*broker
	number, client int
	ready          *sync.WaitGroup
	arrive         func()
}

// gather waits until every client of the round has got this far, or has ended.
func (r *round) gather() {
	r.arrive()
	r.ready.Wait()
}

// completed is the outcome of a round that returned nil.
const completed = "completed"

func (r *run) startAbuse(a abuse) {
	r.others.Go(func() {
		// The rests vary, so that in time each abuse meets every other.
		for n, rest := 0, a.rest/3; sleep(r.busy, rand.N(rest)); n, rest = n+1, 2*a.rest {
			r.playRound(a, n)
		}
	})
}

func (r *run) playRound(a abuse, number int) {
	ctx, hangUp := context.WithTimeout(r.busy, time.Minute)
	defer hangUp()
	var clients, ready sync.WaitGroup
	ready.Add(max(a.clients, 1))
	for i := range max(a.clients, 1) {
		clients.Go(func() {
			this := &round{broker: r.broker, number: number, client: i, ready: &ready, arrive: sync.OnceFunc(ready.Done)}
			defer this.arrive()
			switch err := a.play(ctx, this); {
			case errors.Is(err, errWrong):
				r.check(a.name, err)
			case r.busy.Err() != nil:
			case ctx.Err() != nil:
				r.outcomes.add(a.name, "gave up after a minute")
			default:
				r.outcomes.add(a.name, describe(err))
			}
		})
	}
	clients.Wait()
}

func (r *run) checkAbuses(abuses []abuse) {
	for _, a := range abuses {
		outcomes := slices.Collect(maps.Keys(r.outcomes.of(a.name)))
		if !slices.ContainsFunc(outcomes, func(o string) bool { return strings.Contains(o, a.want) }) {
			r.t.Errorf("%s: no round ended with %q", a.name, a.want)
		}
	}
}

// particulars are the names and addresses that make errors of one kind differ.
var particulars = regexp.MustCompile(`"[^"]*"|127\.0\.0\.1:\d+`)

func describe(err error) string {
	if err == nil {
		return completed
	}
	text := err.Error()
	if refusal := new(limits.Error); errors.As(err, &refusal) {
		text = string(refusal.Word) + ": " + strings.TrimSpace(refusal.Cause)
	}
	return particulars.ReplaceAllString(text, "…")
}

// A tally counts how clients' rounds ended.
type tally struct {
	mu     sync.Mutex
	counts map[string]map[string]int64
	sum    atomic.Int64
}

func (t *tally) add(who, outcome string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]map[string]int64{}
	}
	if t.counts[who] == nil {
		t.counts[who] = map[string]int64{}
	}
	t.counts[who][outcome]++
	t.sum.Add(1)
}

func (t *tally) of(who string) map[string]int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.counts[who])
}

func (t *tally) total() int64 { return t.sum.Load() }
