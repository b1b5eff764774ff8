package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"xtomp/conf"
	"xtomp/internal/uplink"
	"xtomp/limits"
)

func newLink(cfg *conf.Cluster, log zerolog.Logger, ackWait time.Duration) (uplink.Link, error) {
	options, err := connectOptions(cfg)
	if err != nil {
		return nil, fmt.Errorf("cluster: %w", err)
	}
	l := &link{
		cfg: *cfg, options: options, names: namespace(cfg.Name), ackWait: ackWait,
		log: log, trouble: log.Sample(&zerolog.BurstSampler{Burst: 5, Period: 10 * time.Second}),
		changed: make(chan struct{}), nudge: make(chan struct{}, 1), watches: map[string]*watch{},
		status: uplink.Status{Error: "not connected yet"},
	}
	l.out.origin = rand.Uint64()
	l.closing, l.close = context.WithCancel(context.Background())
	return l, nil
}

// patience bounds each wait for NATS.
const patience = 5 * time.Second

// A link is an [uplink.Link] over NATS.
type link struct {
	cfg     conf.Cluster
	options []nats.Option
	names   namespace
	// ackWait is how long the messages of a node that has fallen silent stay with it.
	ackWait time.Duration
	log     zerolog.Logger
	trouble zerolog.Logger // for what can happen as often as messages come

	node  uplink.Node
	epoch string
	out   outlet
	in    inlet

	closing context.Context
	close   context.CancelFunc
	users   sync.WaitGroup // sends and lanes, which end before the last session
	keeper  sync.WaitGroup
	nudge   chan struct{} // tells the keeper that watches have changed

	mu      sync.Mutex    // never held while waiting for NATS
	session *session      // nil while NATS is away
	changed chan struct{} // closed and replaced when session changes
	status  uplink.Status
	ever    bool // it has had a session

	watches    map[string]*watch // by subject
	subscribed bool              // the keeper is there to act on the next two
	unsettled  []string          // subjects that may need subscribing or unsubscribing
	waiting    []func()          // for that to be confirmed
}

func (l *link) Start(node uplink.Node, epoch string) {
	l.node, l.epoch = node, epoch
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
	return l.status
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
	var discovered []string
	for pause := shortest; l.closing.Err() == nil; pause = min(2*pause, longest) {
		s, err := l.connect(strings.Join(slices.Concat(l.cfg.URL, discovered), ","))
		if err == nil {
			began := time.Now()
			err = l.serve(s)
			if discovered = s.discovered(l.cfg.URL); time.Since(began) > longest {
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
	defer pump.Wait()
	defer s.conn.Close()
	defer l.stopWatching()

	// The flag goes ahead of the first message that could follow the gap.
	l.startWatching()
	l.node.Gap("")
	if _, err := s.conn.ChanSubscribe(l.names.replies(l.epoch)+"*", s.arrivals); err != nil {
		return s.cause(err)
	}
	for first := true; ; first = false {
		if err := l.settleWatches(s); err != nil {
			return s.cause(err)
		}
		if first {
			l.setSession(s, nil)
		}
		select {
		case <-l.nudge:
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
		l.trouble.Warn().Err(cause).Msg("NATS is away; shared destinations refuse messages until it is back")
	}
}

// away is the refusal for a SEND that NATS did not confirm.
func away(cause any) *limits.Error {
	return limits.General.Errorf("the destination is shared, and NATS did not confirm the message: %q", fmt.Sprint(cause))
}
