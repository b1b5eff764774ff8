package cluster

// A watch is this node's interest in a subject. It outlasts sessions, so that
// what was missed between two of them shows as a break in its chains.
type watch struct{ users int }

func (l *link) Watch(pattern string, done func()) {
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
		l.waiting = append(l.waiting, done)
	} else {
		done() // the next session starts with a gap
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
	l.subscribed = true
	for subject := range l.watches {
		l.unsettled = append(l.unsettled, subject)
	}
}

func (l *link) stopWatching() {
	l.mu.Lock()
	defer l.mu.Unlock()
	callAll(l.waiting)
	l.subscribed, l.unsettled, l.waiting = false, nil, nil
}

func callAll(functions []func()) {
	for _, f := range functions {
		f()
	}
}

// settleWatches makes the session's subscriptions what the watches ask for.
// However many have changed, it takes one round trip.
func (l *link) settleWatches(s *session) (err error) {
	l.mu.Lock()
	subjects, waiting := l.unsettled, l.waiting
	l.unsettled, l.waiting = nil, nil
	l.mu.Unlock()
	defer callAll(waiting)

	for _, subject := range subjects {
		switch sub, wanted := s.subscriptions[subject], l.watchOf(subject) != nil; {
		case wanted && sub == nil:
			s.subscriptions[subject], err = s.conn.ChanSubscribe(subject, s.arrivals)
		case !wanted && sub != nil:
			delete(s.subscriptions, subject)
			err = sub.Unsubscribe()
		}
		if err != nil {
			return err
		}
	}
	return s.flush()
}
