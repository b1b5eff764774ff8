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
	"xtomp/loop/internal/owner"
	"xtomp/loop/internal/route"
)

// A Destination describes a topic or a queue at one moment.
type Destination struct {
	Name string
	// Kind is "topic", "queue" or "held topic".
	Kind string
	// Shared is set if it spans a cluster. A queue's depth is then the whole
	// cluster's, and all other counts are this broker's part.
	Shared bool
	// Presence is set for a topic with presence on, which has so many Members.
	Presence bool
	Members  int
	// Subscribers does not count wildcard subscriptions.
	Subscribers int
	// Depth counts waiting, held and unacknowledged messages, and History those kept for replay.
	Depth, History int
	// Waiting and Unacknowledged are the two parts of Depth, and Oldest is the age of its oldest message.
	Waiting, Unacknowledged int
	Oldest                  time.Duration
	// Scheduled counts the messages that are for later, and Retained the latest values.
	Scheduled, Retained int
	// Accepted counts the messages since the destination was last created.
	Accepted uint64

	// Feeds has the topics or patterns that feed a subscription queue, with commas
	// between them. A Durable one outlasts its subscribers, and belongs to User.
	Feeds, User string
	Durable     bool
}

// destinationsOf fetches the details too, which a walk leaves out.
func (b *Broker) destinationsOf(found []dest.Status) (page []Destination) {
	settings := b.settings.Load()
	byLoop := surveyLoops(b, func(d *dispatch.Dispatcher, done func([]owner.Details)) { d.Owner().Details(found, done) })
	for i, s := range found {
		d := Destination{
			Name: s.Name, Kind: route.KindOf(s.Rule), Shared: settings.Shared(s.Name), Presence: settings.Watches(route.PresencePrefix + s.Name),
			Subscribers: s.Subscribers, Depth: s.Depth, History: s.History, Waiting: s.Waiting, Unacknowledged: s.Unacknowledged,
			Scheduled: s.Scheduled, Retained: s.Values, Accepted: s.Accepted, Feeds: s.Feeds, User: s.User, Durable: s.Durable,
		}
		for _, details := range byLoop {
			d.Oldest, d.Members = d.Oldest+details[i].Oldest, d.Members+details[i].Members
		}
		page = append(page, d)
	}
	return page
}

// A DestinationQuery chooses a page of destinations, in the order of their names.
type DestinationQuery struct {
	// Match keeps only the names that contain it, in any letter case.
	Match string
	// Feed keeps only the subscription queues of exactly this topic or pattern.
	Feed string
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
	order := byName
	if q.Deepest {
		order = deepestFirst
	}
	if err := b.hold(); err != nil {
		return nil, 0, err
	}
	defer b.running.RUnlock()
	matches := containing(q.Match)
	found, matched := rank(b, q.Limit, order, walkDestinations, func(s dest.Status) bool {
		return s.Name > q.After && matches(s.Name) && (q.Feed == "" || strings.Contains(","+s.Feeds+",", ","+q.Feed+","))
	})
	return b.destinationsOf(found), matched, nil
}

func byName(a, b dest.Status) int { return strings.Compare(a.Name, b.Name) }

func deepestFirst(a, b dest.Status) int {
	return cmp.Or(b.Depth-a.Depth, b.Subscribers-a.Subscribers, byName(a, b))
}

// DestinationsWithStats returns the destinations whose block has stats on. Of
// those that share a block, as a template's do, it returns the deepest 100.
func (b *Broker) DestinationsWithStats() ([]Destination, error) {
	const perBlock = 100
	if err := b.hold(); err != nil {
		return nil, err
	}
	defer b.running.RUnlock()
	type rankings = map[*route.Route]*ranking[dest.Status]
	byBlock := map[*route.Route][]dest.Status{}
	for _, ofLoop := range surveyLoops(b, func(d *dispatch.Dispatcher, done func(rankings)) {
		all := rankings{}
		d.Owner().WalkStats(func(s dest.Status, block *route.Route) {
			if all[block] == nil {
				all[block] = &ranking[dest.Status]{limit: perBlock, order: deepestFirst}
			}
			all[block].offer(s)
		}, func() { done(all) })
	}) {
		for block, r := range ofLoop {
			byBlock[block] = append(byBlock[block], r.kept...)
		}
	}
	var found []dest.Status
	for _, candidates := range byBlock {
		slices.SortFunc(candidates, deepestFirst)
		found = append(found, candidates[:min(perBlock, len(candidates))]...)
	}
	slices.SortFunc(found, byName)
	return b.destinationsOf(found), nil
}

// Destination describes one destination, which a template may have yet to create.
func (b *Broker) Destination(name string) (Destination, error) {
	status, err := askOwner(b, name, func(d *dispatch.Dispatcher, done func(dest.Status)) { done(d.Owner().Status(name)) })
	if err == nil && status.Rule == nil {
		err = noDestination(name)
	}
	if err == nil {
		err = b.hold()
	}
	if err != nil {
		return Destination{}, err
	}
	defer b.running.RUnlock()
	return b.destinationsOf([]dest.Status{status})[0], nil
}

// Purge deletes a destination's waiting and scheduled messages and latest values,
// and returns how many there were. Consumers keep what they have been given. For a
// shared queue, this, [Broker.Peek] and [Broker.Move] fail with [errors.ErrUnsupported].
func (b *Broker) Purge(name string) (int, error) {
	if err := b.checkStoredHere(name); err != nil {
		return 0, err
	}
	return askOwner(b, name, func(d *dispatch.Dispatcher, done func(int)) { d.Owner().Purge(name, done) })
}

// DeleteQueue deletes a durable subscription, or another queue that a client has
// declared, with its messages. It fails with [errors.ErrUnsupported] for any other
// destination, and for one that has subscribers.
func (b *Broker) DeleteQueue(name string) error {
	refusal, err := askOwner(b, name, func(d *dispatch.Dispatcher, done func(error)) { done(d.Owner().DeleteQueue(name)) })
	return cmp.Or(err, refusal)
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
		frames = append(frames, shortened(m, maxBody))
	}
	return frames, err
}

// PeekScheduled is [Broker.Peek] for the messages that are scheduled for later, in the
// order that they were sent. With each comes what is left of its schedule.
func (b *Broker) PeekScheduled(name string, limit, maxBody int) (frames []*frame.Frame, left []dest.Schedule, err error) {
	_, err = askOwner(b, name, func(d *dispatch.Dispatcher, done func(struct{})) {
		defer done(struct{}{})
		// They are copied on the loop, since a delivery writes its id into the message.
		for m, schedule := range d.Owner().Table.PeekScheduled(name) {
			f := shortened(m, maxBody)
			f.Headers = f.Headers[1:] // the room for that id
			if frames, left = append(frames, f), append(left, schedule); len(frames) == pageSize(limit) {
				return
			}
		}
	})
	return frames, left, err
}

// shortened decodes a copy of a message, with at most so much of its body.
func shortened(m dest.Message, maxBody int) *frame.Frame {
	body := bytes.Index(m.Data, []byte("\n\n")) + 2
	if len(m.Data)-1-body > maxBody {
		m.Data = m.Data[:body+max(0, maxBody)+1] // the extra byte stands in for the NUL
	}
	return m.Frame()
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
