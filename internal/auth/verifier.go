package auth

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"xtomp/internal/fifo"
)

const (
	// maxWaiting bounds the bytes of the tokens that wait to be checked, each
	// with its overhead. That is about 25,000 tokens signed with RSA.
	maxWaiting    = 32 << 20
	checkOverhead = 512
)

// A Verifier checks JSON Web Tokens on goroutines of its own, which run only
// while there is work. It outlives a reload, and so do the keys that it has
// fetched. It is safe for concurrent use.
type Verifier struct {
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	client  *http.Client
	warn    func(error)

	issuer atomic.Pointer[issuer]
	room   *semaphore.Weighted // of maxWaiting

	mu     sync.Mutex
	checks fifo.Queue[*check]
	idle   int // how many more workers may start
}

// An issuer is a jwt block with its keys, which are either fixed or a set.
type issuer struct {
	JWT
	keys []key
	set  *keySet
}

type check struct {
	token     string
	now       time.Time
	done      func(*Claims, error)
	weight    int64 // what it has taken of the room
	refreshed bool  // the key set has had its chance to catch up
}

// NewVerifier returns a verifier that checks at most so many tokens at a time,
// and calls warn when it cannot fetch a key set. It has no keys yet.
func NewVerifier(workers int, warn func(error)) *Verifier {
	v := &Verifier{client: newKeyClient(), warn: warn, room: semaphore.NewWeighted(maxWaiting), idle: workers}
	v.ctx, v.stop = context.WithCancel(context.Background())
	v.issuer.Store(&issuer{})
	return v
}

// Prepare reads the key file of a jwt block, and returns the function that puts
// the block into force. The zero block accepts no token.
func (v *Verifier) Prepare(j JWT) (apply func(), err error) {
	next := &issuer{JWT: j}
	switch {
	case j.Secret != "":
		next.keys = []key{newKey([]byte(j.Secret))}
	case j.KeyFile != "":
		next.keys, err = readKeys(j.KeyFile)
	}
	return func() { v.apply(next) }, err
}

func (v *Verifier) apply(next *issuer) {
	old := v.issuer.Load()
	if old.set != nil && old.KeySetURL == next.KeySetURL {
		next.set = old.set
		next.set.refresh(func() {})
	} else if next.KeySetURL != "" {
		ctx, stop := context.WithCancel(v.ctx)
		next.set = &keySet{url: next.KeySetURL, stop: stop, wanted: make(chan struct{}, 1)}
		v.running.Go(func() { next.set.run(ctx, v.client, v.warn) })
	}
	v.issuer.Store(next)
	if old.set != nil && old.set != next.set {
		old.set.stop()
	}
}

// Verify checks a token as of now, and calls done on another goroutine. The
// error's text is for the client. Verify never blocks: if too many tokens are
// waiting, it reports false and does nothing.
func (v *Verifier) Verify(token string, now time.Time, done func(*Claims, error)) bool {
	c := &check{token: token, now: now, done: done, weight: int64(len(token) + checkOverhead)}
	if !v.room.TryAcquire(c.weight) {
		return false
	}
	v.push(c)
	return true
}

// VerifyRenewal is [Verifier.Verify] for a client that has logged in. It never
// refuses, so that a crowd of strangers cannot end a session. The caller must
// account for the token's memory, and have each client wait for its answer.
func (v *Verifier) VerifyRenewal(token string, now time.Time, done func(*Claims, error)) {
	v.push(&check{token: token, now: now, done: done})
}

func (v *Verifier) push(c *check) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.checks.Push(c)
	if v.idle > 0 && v.ctx.Err() == nil {
		v.idle--
		v.running.Go(func() {
			for c := v.pop(); c != nil; c = v.pop() {
				v.run(c)
			}
		})
	}
}

// pop returns the next check, or nil if the worker is to end.
func (v *Verifier) pop() *check {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.checks.Len() == 0 || v.ctx.Err() != nil {
		v.idle++
		v.checks.Shrink()
		return nil
	}
	return v.checks.Pop()
}

var errNoKeySet = errors.New("no known key has signed the token, and the broker could not fetch jwks_url")

func (v *Verifier) run(c *check) {
	is := v.issuer.Load()
	keys, failed := is.keys, false
	if is.set != nil {
		keys, failed = is.set.current()
	}
	claims, err := is.verify(c.token, keys, c.now)
	unknown := errors.Is(err, errNoKey) || errors.Is(err, errNotSigned)
	switch {
	case unknown && is.set != nil && !c.refreshed:
		// The keys may have been rotated. The check waits for them, and the worker does not.
		c.refreshed = true
		is.set.refresh(func() { v.push(c) })
		return
	case unknown && failed:
		err = errNoKeySet
	}
	v.room.Release(c.weight)
	c.done(claims, err)
}

// Close returns once the verifier's goroutines have ended. Tokens that were
// waiting get no answer.
func (v *Verifier) Close() {
	v.mu.Lock()
	v.stop()
	v.mu.Unlock()
	v.running.Wait()
}
