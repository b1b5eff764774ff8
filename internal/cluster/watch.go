package cluster

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"xtomp/limits"
)

// A watch is this node's interest in a subject. It outlasts sessions, so that
// what was missed between two of them shows as a break in its chains.
type watch struct {
	users int
	// lapsed is set if NATS has refused it since its last message.
	lapsed atomic.Bool
}

// A watcher waits to hear whether NATS has its subjects.
type watcher struct {
	subjects []string
	done     func(*limits.Error)
}

// A refusedWatch is one that the session has no subscription for.
type refusedWatch struct {
	err     error
	retried bool // so it has users who were not turned away
}

func (l *link) replySubject() string { return l.names.replies(l.epoch) + "*" }

func (l *link) Watch(pattern string, done func(*limits.Error)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, subject := range l.names.patterns(pattern) {
		if l.watches[subject] == nil {
			l.watches[subject] = new(watch)
		}
		l.watches[subject].users++
		l.unsettle(subject)
	}
	if l.subscribed {
		l.waiting = append(l.waiting, watcher{l.names.patterns(pattern), done})
	} else {
		done(nil) // the next session starts with a gap
	}
}

func (l *link) Unwatch(pattern string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, subject := range l.names.patterns(pattern) {
		if l.watches[subject].users--; l.watches[subject].users == 0 {
			delete(l.watches, subject)
			l.unsettle(subject)
		}
	}
}

// unsettle has the keeper look at a subject. The caller holds mu.
func (l *link) unsettle(subject string) {
	if l.subscribed {
		l.unsettled = append(l.unsettled, subject)
		signal(l.nudge)
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (l *link) watchOf(subject string) *watch {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.watches[subject]
}

func (l *link) startWatching() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.subscribed, l.unsettled = true, []string{l.replySubject()}
	for subject := range l.watches {
		l.unsettled = append(l.unsettled, subject)
	}
}

func (l *link) stopWatching() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range l.waiting {
		w.done(nil)
	}
	l.subscribed, l.unsettled, l.waiting = false, nil, nil
}

// retryWatches has the keeper ask again for what NATS refused.
func (l *link) retryWatches(s *session) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for subject, refused := range s.refused {
		refused.retried = true
		l.unsettled = append(l.unsettled, subject)
	}
}

// settleWatches makes the session's subscriptions what the watches ask for.
func (l *link) settleWatches(s *session) error {
	l.mu.Lock()
	subjects, waiting := l.unsettled, l.waiting
	l.unsettled, l.waiting = nil, nil
	l.mu.Unlock()

	var missing []string
	seen := map[string]bool{}
	for _, subject := range subjects {
		switch w := l.watchOf(subject); {
		case w == nil:
			s.unsubscribe(subject)
			delete(s.refused, subject)
		case s.subscriptions[subject] == nil && !seen[subject]:
			missing, seen[subject] = append(missing, subject), true
			w.lapsed.Store(s.refused[subject] != nil)
		}
	}
	refusals, err := s.subscribeAll(missing)
	for _, subject := range missing {
		l.noteWatch(s, subject, refusals[subject])
	}
	for _, w := range waiting {
		var refusal *limits.Error
		if i := slices.IndexFunc(w.subjects, func(subject string) bool { return s.refused[subject] != nil }); i >= 0 {
			refusal = refusedSubscription(s.refused[w.subjects[i]].err)
		}
		w.done(refusal)
	}
	return err
}

// noteWatch records NATS's answer to a subscription.
func (l *link) noteWatch(s *session, subject string, refusal error) {
	switch before := s.refused[subject]; {
	case refusal != nil && before == nil:
		s.refused[subject] = &refusedWatch{err: refusal}
	case refusal != nil:
		if before.err = refusal; before.retried {
			l.troubles.flash("watches", 2*retryAfter, fmt.Sprintf("This node misses the messages of %s, since NATS refuses to send them: %v.", subject, refusal))
		}
	case before != nil:
		delete(s.refused, subject)
	}
}

// subscribeAll takes one round trip, however many the subjects are, unless the
// server's limit is reached. The server does not say at which subject that was,
// so they are then tried one at a time.
func (s *session) subscribeAll(subjects []string) (refusals map[string]error, err error) {
	mark := s.complaints.mark()
	for _, subject := range subjects {
		if s.subscriptions[subject], err = s.conn.ChanSubscribe(subject, s.arrivals); err != nil {
			return nil, err
		}
	}
	if err := s.flush(); err != nil {
		return nil, err
	}
	refusals = map[string]error{}
	for _, subject := range subjects {
		if refusals[subject] = s.complaints.ofSubscription(subject, mark); refusals[subject] != nil {
			s.unsubscribe(subject)
		}
	}
	for _, subject := range subjects {
		if !errors.Is(refusals[subject], nats.ErrMaxSubscriptionsExceeded) {
			continue
		}
		sub, err := s.subscribe(subject, s.arrivals)
		if err != nil {
			break
		}
		s.subscriptions[subject], refusals[subject] = sub, nil
	}
	return refusals, nil
}

func (s *session) unsubscribe(subject string) {
	if sub := s.subscriptions[subject]; sub != nil {
		delete(s.subscriptions, subject)
		_ = sub.Unsubscribe() // it fails only with the connection
	}
}
