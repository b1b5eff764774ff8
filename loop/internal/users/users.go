// Package users keeps what all loops must agree on about the names that clients
// give: how many connections have each, and which have been kicked.
package users

import (
	"errors"
	"maps"
	"sync"
	"time"
)

// A Kind is a sort of name. Names of different kinds never meet.
type Kind uint8

// The kinds of name.
const (
	User     Kind = iota
	Impostor      // a token that bears an account's name, and must not use up its connections
	ClientID
)

// A Name is something that connections are counted by.
type Name struct {
	Kind Kind
	Text string
}

// maxRefused bounds the users who are refused at one time.
const maxRefused = 1 << 16

// A Registry has one broker's names. It is safe for concurrent use, and the zero value is empty.
type Registry struct {
	mu      sync.Mutex
	counts  map[Name]int
	refused map[string]time.Time // until when
}

// Take counts one more connection with a name, unless it has so many already.
func (r *Registry) Take(name Name, limit int) (taken bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.counts[name] >= limit {
		return false
	}
	if r.counts == nil {
		r.counts = map[Name]int{}
	}
	r.counts[name]++
	return true
}

// Release undoes a [Registry.Take].
func (r *Registry) Release(name Name) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts[name]--
	if r.counts[name] == 0 {
		delete(r.counts, name)
	}
	if len(r.counts) == 0 {
		r.counts = nil // a map never shrinks
	}
}

// Refuse keeps a user out for so long from now, in place of any earlier time.
func (r *Registry) Refuse(user string, now time.Time, length time.Duration) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.refused, user)
	if length <= 0 {
		return nil
	}
	if len(r.refused) >= maxRefused {
		maps.DeleteFunc(r.refused, func(_ string, until time.Time) bool { return !until.After(now) })
	}
	if len(r.refused) >= maxRefused {
		return errors.New("too many users are refused already; wait for some kicks to end")
	}
	if r.refused == nil {
		r.refused = map[string]time.Time{}
	}
	r.refused[user] = now.Add(length)
	return nil
}

// RefusedFor returns how much longer a user is kept out, which is 0 if they are not.
func (r *Registry) RefusedFor(user string, now time.Time) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return max(0, r.refused[user].Sub(now))
}
