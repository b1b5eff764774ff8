package loop

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/loop/internal/dispatch"
	"xtomp/loop/internal/route"
)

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
	return Destination{
		Name: s.Name, Kind: route.KindOf(s.Rule), Shared: b.settings.Load().Shared(s.Name),
		Subscribers: s.Subscribers, Depth: s.Depth, History: s.History, Accepted: s.Accepted,
	}
}

// A DestinationQuery chooses a page of destinations, in the order of their names.
type DestinationQuery struct {
	// Match keeps only the names that contain it, in any letter case.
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
	matches := containing(q.Match)
	found, matched := rank(b, q.Limit, order, walkDestinations, func(s dest.Status) bool {
		return s.Name > q.After && matches(s.Name)
	})
	for _, s := range found {
		page = append(page, b.destinationOf(s))
	}
	return page, matched, nil
}

// Destination describes one destination, which a template may have yet to create.
func (b *Broker) Destination(name string) (Destination, error) {
	return askOwner(b, name, func(d *dispatch.Dispatcher, done func(Destination)) { done(b.destinationOf(d.Owner().Status(name))) })
}

// Purge deletes the messages that wait in a queue or a held topic, and returns
// how many there were. Consumers keep what they have been given. For a shared
// queue, this and [Broker.Peek] fail with [errors.ErrUnsupported].
func (b *Broker) Purge(name string) (int, error) {
	if err := b.checkStoredHere(name); err != nil {
		return 0, err
	}
	return askOwner(b, name, func(d *dispatch.Dispatcher, done func(int)) { d.Owner().Purge(name, done) })
}

// Peek returns the next messages of a queue or a held topic, and leaves them
// there. Each body is cut to maxBody bytes; content-length has its true size.
func (b *Broker) Peek(name string, limit, maxBody int) ([]*frame.Frame, error) {
	if err := b.checkStoredHere(name); err != nil {
		return nil, err
	}
	msgs, err := askOwner(b, name, func(d *dispatch.Dispatcher, done func([]dest.Message)) {
		done(d.Owner().Table.Peek(name, pageSize(limit)))
	})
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
	if b.settings.Load().SharedQueue(name) {
		return fmt.Errorf("the messages of the shared queue %q are in JetStream, so use NATS's tools: %w", name, errors.ErrUnsupported)
	}
	return nil
}

func walkDestinations(d *dispatch.Dispatcher, visit func(dest.Status), done func()) {
	d.Owner().Walk(visit, done)
}
