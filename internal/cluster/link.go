package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"xtomp/conf"
	"xtomp/internal/uplink"
)

func newLink(cfg *conf.Cluster, log zerolog.Logger, ackWait, idleLife time.Duration) (uplink.Link, error) {
	options, err := connectOptions(cfg)
	if err != nil {
		return nil, fmt.Errorf("cluster: %w", err)
	}
	l := &link{
		cfg: *cfg, options: options, names: namespace(cfg.Name), ackWait: ackWait, idleLife: idleLife,
		log: log, sampled: sampled(log),
		changed: make(chan struct{}), nudge: make(chan struct{}, 1), watches: map[string]*watch{},
		status: uplink.Status{Error: "not connected yet"}, preparing: make(chan struct{}, 16), inUse: map[durable]int{},
	}
	l.troubles.log = sampled(log)
	l.out.origin = rand.Uint64()
	l.closing, l.close = context.WithCancel(context.Background())
	return l, nil
}

// sampled returns a log that takes only a few lines at a time.
func sampled(log zerolog.Logger) zerolog.Logger {
	return log.Sample(&zerolog.BurstSampler{Burst: 5, Period: 10 * time.Second})
}

const (
	// patience bounds each wait for NATS.
	patience = 5 * time.Second
	// retryAfter is how long to leave what NATS has refused.
	retryAfter = time.Second
)

// A link is an [uplink.Link] over NATS.
type link struct {
	cfg     conf.Cluster
	options []nats.Option
	names   namespace
	// ackWait is how long the messages of a node that has fallen silent stay with it.
	ackWait time.Duration
	// idleLife is how long JetStream keeps a filter value's consumer that nobody uses.
	idleLife time.Duration
	log      zerolog.Logger
	sampled  zerolog.Logger // for what can happen as often as messages come
	troubles troubles

	node  uplink.Node
	epoch string
	out   outlet
	in    inlet

	closing context.Context
	close   context.CancelFunc
	users   sync.WaitGroup // sends and consumers, which end before the last session
	keeper  sync.WaitGroup
	nudge   chan struct{} // tells the keeper that watches have changed

	preparing chan struct{} // a semaphore, since JetStream drops a flood of API requests
	reaping   sync.Mutex
	measuring atomic.Bool // there are shared queues

	mu      sync.Mutex    // never held while waiting for NATS
	session *session      // nil while NATS is away
	changed chan struct{} // closed and replaced when session changes
	status  uplink.Status
	ever    bool            // it has had a session
	inUse   map[durable]int // by this node's open consumers

	watches    map[string]*watch // by subject
	subscribed bool              // the keeper is there to act on the next two
	unsettled  []string          // subjects that may need subscribing or unsubscribing
	waiting    []watcher         // for that to be confirmed
}

func (l *link) Start(node uplink.Node, epoch string) {
	l.node, l.epoch = node, epoch
	l.watches[l.replySubject()] = &watch{users: 1}
	_, tried := l.current()
	l.keeper.Go(l.keep)
	select {
	case <-tried:
	case <-time.After(2 * time.Second):
	}
}

func (l *link) Close() {
	l.close()
	l.keeper.Wait()
	l.users.Wait()
}

func (l *link) Status() uplink.Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	status := l.status
	if status.Connected {
		status.Troubles = l.troubles.list()
	}
	return status
}

// current returns the session, if there is one, and a channel that closes when that changes.
func (l *link) current() (*session, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.session, l.changed
}

// keep connects again for as long as the link is open. The client library can
// do that too, but it hides the break: it reports success for what it has only
// buffered, and its subscriptions resume with no sign of what they missed.
func (l *link) keep() {
	const shortest, longest = 20 * time.Millisecond, time.Second
	var known discovery
	for pause := shortest; l.closing.Err() == nil; pause = min(2*pause, longest) {
		s, err := l.connectToAny(known)
		if err == nil {
			began := time.Now()
			err = l.serve(s)
			if known = s.discovery(l.cfg.URL); time.Since(began) > longest {
				pause = shortest
			}
		}
		l.setSession(nil, err)
		select {
		case <-time.After(pause/2 + rand.N(pause)):
		case <-l.closing.Done():
		}
	}
}

// serve runs a session until it breaks or the link closes.
func (l *link) serve(s *session) error {
	var pump sync.WaitGroup
	pump.Go(func() { l.receive(s) })
	pump.Go(func() { l.measure(s) })
	defer pump.Wait()
	defer s.conn.Close()
	defer l.stopWatching()

	// The inboxes come first, so that watches cannot use up max_subscriptions.
	noInboxes := s.openInboxes()
	retry := time.NewTicker(retryAfter)
	defer retry.Stop()
	// The flag goes ahead of the first message that could follow the gap.
	l.startWatching()
	l.node.Gap("")
	for first := true; ; first = false {
		if err := l.settleWatches(s); err != nil {
			return s.cause(err)
		}
		if first {
			l.setSession(s, nil)
		}
		var due <-chan time.Time
		if len(s.refused) > 0 || noInboxes != nil {
			due = retry.C
		}
		select {
		case <-l.nudge:
		case <-due:
			l.retryWatches(s)
			if noInboxes != nil && l.measuring.Load() {
				l.troubles.flash("inboxes", 2*retryAfter, fmt.Sprintf("Shared queues cannot work, since NATS refuses their inbox: %v.", noInboxes))
				if noInboxes = s.openInboxes(); noInboxes == nil {
					return errors.New("NATS now allows an inbox, and the client library needs a new connection to make one")
				}
			}
		case <-s.alive.Done():
			return s.cause(nats.ErrConnectionClosed)
		case <-l.closing.Done():
			// A server that has stopped reading must not hold up the broker's exit.
			defer time.AfterFunc(patience, s.conn.Close).Stop()
			l.users.Wait()
			_ = s.flush() // what it fails to hand back comes back by itself
			return errors.New("the broker has stopped")
		}
	}
}

func (l *link) setSession(s *session, cause error) {
	l.mu.Lock()
	was := l.status
	if s == nil {
		l.status = uplink.Status{Reconnects: was.Reconnects, Error: cause.Error()}
	} else {
		l.status = uplink.Status{Reconnects: was.Reconnects, Connected: true, Server: s.server}
		if l.ever {
			l.status.Reconnects++
		}
		l.ever = true
	}
	l.session = s
	close(l.changed)
	l.changed = make(chan struct{})
	l.mu.Unlock()

	if s != nil {
		l.log.Info().Str("server", s.server).Str("cluster", l.cfg.Name).Msg("connected to NATS")
	} else if l.closing.Err() == nil && cause.Error() != was.Error {
		l.sampled.Warn().Err(cause).Msg("NATS is away; shared destinations refuse messages until it is back")
	}
}
