package loop

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/loop/internal/dispatch"
)

// MaxPage is the most that [Broker.Destinations], [Broker.Connections] and
// [Broker.Peek] return at once. A limit outside 1 to MaxPage means MaxPage.
const MaxPage = 1000

func pageSize(limit int) int {
	if limit < 1 || limit > MaxPage {
		return MaxPage
	}
	return limit
}

// A Destination describes a topic or a queue at one moment.
type Destination struct {
	Name string
	// Kind is "topic", "queue" or "held topic".
	Kind string
	// Shared is set if it spans a cluster. The counts are then this broker's part.
	Shared bool
	// Subscribers does not count wildcard subscriptions.
	Subscribers int
	// Depth counts waiting, held and unacknowledged messages, and History those kept for replay.
	Depth, History int
	// Accepted counts the messages since the destination was last created.
	Accepted uint64
}

func (b *Broker) destinationOf(s dest.Status) Destination {
	kind := "topic"
	if s.Rule.Queue {
		kind = "queue"
	} else if s.Rule.Hold > 0 {
		kind = "held topic"
	}
	return Destination{
		Name: s.Name, Kind: kind, Shared: b.settings.Load().Shared(s.Name),
		Subscribers: s.Subscribers, Depth: s.Depth, History: s.History, Accepted: s.Accepted,
	}
}

// A DestinationQuery chooses a page of destinations, in the order of their names.
type DestinationQuery struct {
	// Match keeps only the names that contain it.
	Match string
	// After keeps only the names that come after it: the last of the page before.
	After string
	// Deepest orders by depth instead, and then by subscribers, most first.
	Deepest bool
	Limit   int
}

// Destinations returns a page of destinations, and how many the query matched.
// It takes time in proportion to their number, during which clients are served
// as usual; those that come or go meanwhile may be left out.
func (b *Broker) Destinations(q DestinationQuery) (page []Destination, matched int, err error) {
	order := func(a, b dest.Status) int {
		if q.Deepest && (a.Depth != b.Depth || a.Subscribers != b.Subscribers) {
			return cmp.Or(b.Depth-a.Depth, b.Subscribers-a.Subscribers)
		}
		return strings.Compare(a.Name, b.Name)
	}
	if err := b.hold(); err != nil {
		return nil, 0, err
	}
	defer b.running.RUnlock()
	found, matched := rank(b, q.Limit, order, (*dispatch.Dispatcher).WalkDestinations, func(s dest.Status) bool {
		return s.Name > q.After && strings.Contains(s.Name, q.Match)
	})
	for _, s := range found {
		page = append(page, b.destinationOf(s))
	}
	return page, matched, nil
}

// rank returns the first of the things that match, on all loops, and how many do.
func rank[T any](b *Broker, limit int, order func(a, b T) int, walk func(*dispatch.Dispatcher, func(T), func()), matches func(T) bool) (first []T, matched int) {
	limit = pageSize(limit)
	for _, r := range surveyLoops(b, func(d *dispatch.Dispatcher, done func(*ranking[T])) {
		r := &ranking[T]{limit: limit, order: order}
		walk(d, func(v T) {
			if matches(v) {
				r.offer(v)
			}
		}, func() { done(r) })
	}) {
		first, matched = append(first, r.kept...), matched+r.offered
	}
	slices.SortFunc(first, order)
	return first[:min(limit, len(first))], matched
}

// A ranking keeps at least the first limit of what it is offered, and under twice as many.
type ranking[T any] struct {
	limit, offered int
	order          func(a, b T) int
	kept           []T
	full           bool // kept starts with limit values, in order
}

func (r *ranking[T]) offer(v T) {
	if r.offered++; r.full && r.order(v, r.kept[r.limit-1]) >= 0 {
		return
	}
	if r.kept = append(r.kept, v); len(r.kept) == 2*r.limit {
		slices.SortFunc(r.kept, r.order)
		r.kept, r.full = r.kept[:r.limit], true
	}
}

// Destination describes one destination, which a template may have yet to create.
func (b *Broker) Destination(name string) (Destination, error) {
	return askOwner(b, name, func(d *dispatch.Dispatcher, done func(Destination)) { done(b.destinationOf(d.Destination(name))) })
}

// Purge deletes the messages that wait in a queue or a held topic, and returns
// how many there were. Consumers keep what they have been given. For a shared
// queue, this and [Broker.Peek] fail with [errors.ErrUnsupported].
func (b *Broker) Purge(name string) (int, error) {
	if err := b.checkStoredHere(name); err != nil {
		return 0, err
	}
	return askOwner(b, name, func(d *dispatch.Dispatcher, done func(int)) { d.Purge(name, done) })
}

// Peek returns the next messages of a queue or a held topic, and leaves them
// there. Each body is cut to maxBody bytes; content-length has its true size.
func (b *Broker) Peek(name string, limit, maxBody int) ([]*frame.Frame, error) {
	if err := b.checkStoredHere(name); err != nil {
		return nil, err
	}
	msgs, err := askOwner(b, name, func(d *dispatch.Dispatcher, done func([]dest.Message)) { done(d.Peek(name, pageSize(limit))) })
	var frames []*frame.Frame
	for _, m := range msgs {
		body := bytes.Index(m.Data, []byte("\n\n")) + 2
		if len(m.Data)-1-body > maxBody {
			m.Data = m.Data[:body+max(0, maxBody)+1] // the extra byte stands in for the NUL
		}
		frames = append(frames, m.Frame())
	}
	return frames, err
}

func (b *Broker) checkStoredHere(name string) error {
	if strings.HasPrefix(b.settings.Load().Kind(name), "shared queue") {
		return fmt.Errorf("the messages of the shared queue %q are in JetStream, so use NATS's tools: %w", name, errors.ErrUnsupported)
	}
	return nil
}

func askOwner[T any](b *Broker, name string, ask func(d *dispatch.Dispatcher, done func(T))) (answer T, err error) {
	if err := b.hold(); err != nil {
		return answer, err
	}
	defer b.running.RUnlock()
	owner := b.group.Owner(b.settings.Load(), name)
	if owner == nil {
		return answer, fmt.Errorf("destination %.300q: %w", name, ErrNotFound)
	}
	answers := make(chan T, 1)
	owner.Post(func(d *dispatch.Dispatcher) { ask(d, func(answer T) { answers <- answer }) })
	return <-answers, nil
}

// A Connection describes one client at one moment.
type Connection struct {
	// Session is the session header of its CONNECTED. Later connections have higher ones.
	Session uint64
	// Remote is its address, and User its authenticated name, if known.
	Remote, User string
	WebSocket    bool
	Opened       time.Time
	// Subscriptions counts them all, and Destinations has the names of up to eight.
	Subscriptions int
	Destinations  []string
	// Pending is how far behind it is: the bytes that its socket has yet to take.
	Pending int
	// Paused is set while the broker is not reading from it.
	Paused bool
}

// A ConnectionQuery chooses a page of connections, in the order of their sessions.
type ConnectionQuery struct {
	// After keeps only the sessions above it: the last of the page before.
	After uint64
	// Behind keeps only those with output pending, and orders by that instead, most first.
	Behind bool
	Limit  int
}

// Connections is to connections what [Broker.Destinations] is to destinations.
func (b *Broker) Connections(q ConnectionQuery) (page []Connection, matched int, err error) {
	order := func(a, b dispatch.ConnStatus) int {
		if q.Behind && a.Pending != b.Pending {
			return b.Pending - a.Pending
		}
		return cmp.Compare(a.Session, b.Session)
	}
	if err := b.hold(); err != nil {
		return nil, 0, err
	}
	defer b.running.RUnlock()
	found, matched := rank(b, q.Limit, order, (*dispatch.Dispatcher).WalkConnections, func(s dispatch.ConnStatus) bool {
		return s.Session > q.After && (!q.Behind || s.Pending > 0)
	})
	for _, s := range found {
		page = append(page, Connection{
			Session: s.Session, Remote: addressText(s.Remote), User: s.User, WebSocket: s.WebSocket, Opened: s.Opened,
			Subscriptions: s.Subscriptions, Pending: s.Pending, Paused: s.Paused,
		})
	}
	// Names are fetched only now, for the few that made the page. Each loop fills in its own.
	onEachLoop(b, func(d *dispatch.Dispatcher) bool {
		for i := range page {
			if names := d.Subscribed(page[i].Session, 8); names != nil {
				page[i].Destinations = names
			}
		}
		return true
	})
	return page, matched, nil
}

// CloseConnection ends a session with the ERROR "blocked". Its unacknowledged
// messages return to their queues.
func (b *Broker) CloseConnection(session uint64) error {
	if err := b.hold(); err != nil {
		return err
	}
	defer b.running.RUnlock()
	if !slices.Contains(onEachLoop(b, func(d *dispatch.Dispatcher) bool { return d.Evict(session) }), true) {
		return fmt.Errorf("session %d: %w", session, ErrNotFound)
	}
	return nil
}
