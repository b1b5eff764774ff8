package cluster

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// complaints are a session's record of the server's -ERR lines. NATS drops a
// publish or a subscription that it refuses, confirms the flush behind it, and
// tells of the refusal only in such a line. So a caller takes a mark, writes,
// flushes, and then asks what has been said since the mark.
type complaints struct {
	mu       sync.Mutex
	count    int
	lastFull int                     // the count at the last one about max_subscriptions
	denials  recent[denial, refusal] // the last of each
	attempts map[*attempt]struct{}

	// See [session.awaitComplaints].
	markers    int
	lastMarker error
	awaited    map[int]chan struct{}
}

// A denial is something that the account's permissions forbid.
type denial struct{ verb, subject string }

type refusal struct {
	count int
	err   error
}

// An attempt is a wait for JetStream, which would never answer what it may not be asked.
type attempt struct {
	stream, subject string
	cancel          context.CancelCauseFunc
}

// markerToken and a number end both a marker's subject and its reply subject,
// since the server may complain of either. No other subject has a raw "$".
const markerToken = ".$marker"

var (
	denialPattern = regexp.MustCompile(`for (Publish|Subscription) to "([^"]*)"`)
	markerPattern = regexp.MustCompile(regexp.QuoteMeta(markerToken) + `(\d+)"`)
)

// hear takes the errors that the client library reports, one at a time and in order.
func (l *link) hear(s *session, conn *nats.Conn, sub *nats.Subscription, err error) {
	if found := markerPattern.FindStringSubmatch(err.Error()); found != nil {
		n, _ := strconv.Atoi(found[1])
		s.complaints.passMarker(n, err)
		return
	}
	var denied denial
	if found := denialPattern.FindStringSubmatch(err.Error()); found != nil {
		denied = denial{found[1], found[2]}
	}
	s.complaints.add(denied, err)
	l.sampled.Warn().Err(err).Msg("NATS reports a fault")
	switch {
	case errors.Is(err, nats.ErrSlowConsumer) && !strings.HasPrefix(sub.Subject, nats.InboxPrefix):
		l.node.Gap("")
	case strings.Contains(err.Error(), " (sid "):
		conn.Close() // a reload of NATS took a subscription away, and the next session finds out which
	case strings.HasPrefix(denied.subject, "$JS."):
		l.troubles.flash("permissions", 3*l.ackWait, fmt.Sprintf("Shared queues need a permission that the NATS account lacks: %v.", err))
	}
}

func (c *complaints) add(denied denial, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.count++
	if errors.Is(err, nats.ErrMaxSubscriptionsExceeded) {
		c.lastFull = c.count
	}
	if denied.subject == "" {
		return
	}
	c.denials.set(denied, refusal{c.count, err})
	api := strings.HasPrefix(denied.subject, "$JS.API.")
	for a := range c.attempts {
		if denied.subject == a.subject || api && strings.Contains(denied.subject, a.stream) {
			a.cancel(err)
		}
	}
}

func (c *complaints) mark() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.count
}

// ofPublish returns why a message to this subject was dropped since the mark, if one was.
func (c *complaints) ofPublish(subject string, mark int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r := c.denials.get(denial{"Publish", subject}); r.count > mark {
		return r.err
	}
	return nil
}

// ofSubscription returns why a subscription that was made since the mark may be dead.
func (c *complaints) ofSubscription(subject string, mark int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r := c.denials.get(denial{"Subscription", subject}); r.count > mark {
		return r.err
	}
	if c.lastFull > mark {
		return nats.ErrMaxSubscriptionsExceeded
	}
	return nil
}

// awaitComplaints follows a flush, and returns once [link.hear] has had all that
// came before it. The library calls that from a goroutine of its own, and has no
// way to wait for it. So if there has been any complaint, the session earns one
// more, the marker, by naming a reply subject that the server keeps for itself.
func (s *session) awaitComplaints() error {
	n, heard := s.complaints.newMarker(s.conn.LastError())
	if heard == nil {
		return nil
	}
	end := markerToken + strconv.Itoa(n)
	if err := s.conn.PublishRequest(s.names.nowhere()+end, "_R_"+end, nil); err != nil {
		return err
	}
	select {
	case <-heard:
		return nil
	case <-s.alive.Done():
		return nats.ErrConnectionClosed
	case <-time.After(patience):
		return nats.ErrTimeout
	}
}

// newMarker returns a nil channel if the library's last error is known to have been heard.
func (c *complaints) newMarker(last error) (n int, heard chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last == c.lastMarker { //nolint:errorlint // each marker's error is a new value
		return 0, nil
	}
	if c.awaited == nil {
		c.awaited = map[int]chan struct{}{}
	}
	c.markers++
	c.awaited[c.markers] = make(chan struct{})
	return c.markers, c.awaited[c.markers]
}

func (c *complaints) passMarker(n int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if heard := c.awaited[n]; heard != nil {
		c.lastMarker = err
		delete(c.awaited, n)
		close(heard)
	}
}

// attempt returns the context for some requests about a stream, and messages to
// a subject. It ends early if the account may not send those.
func (s *session) attempt(stream, subject string) (context.Context, context.CancelFunc) {
	timed, stop := context.WithTimeout(s.alive, patience)
	ctx, cancel := context.WithCancelCause(timed)
	a, c := &attempt{stream, subject, cancel}, &s.complaints
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.attempts == nil {
		c.attempts = map[*attempt]struct{}{}
	}
	c.attempts[a] = struct{}{}
	return ctx, func() {
		stop()
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.attempts, a)
	}
}

// causeOf prefers the reason why an attempt was ended to the mere news that it was.
func causeOf(ctx context.Context, err error) error {
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
