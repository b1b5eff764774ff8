package owner

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/memory"
	"xtomp/internal/timers"
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// rooms are the presence names that hash to this owner and are in use.
type rooms struct {
	byName map[string]*room
	due    timers.Heap[*room]
}

// A room is the members of one topic, and those who watch them. It is no part of
// the table, so no wildcard matches it.
//
// Changes are gathered and announced together. After each announcement the room
// rests for a time that grows with its watchers, so a crowd that joins and
// watches costs a few messages each, and a small room is told at once.
type room struct {
	name      string
	members   []*Member // those who were there at the last announcement
	bySession map[uint64]*Member
	changed   []*Member

	// A new watcher's first message is a list of all members, so it cannot share an
	// audience with those who get only the changes.
	audiences, fresh []*dest.Audience
	watchers         map[*dest.Audience]int

	timer     timers.Timer[*room]
	restUntil time.Duration
	account   memory.Account
}

// A Member is a connection with a subscription that names a room's topic.
type Member struct {
	User    string
	Session uint64

	text          []byte // as JSON
	subscriptions int
	place         int // its index in members, or -1
	changed       bool
}

func (m *Member) cost() int { return 200 + len(m.User) + cap(m.text) }

const roomCost, audienceCost = 600, 200

func (o *Owner) room(name string) *room {
	r := o.rooms.byName[name]
	if r == nil {
		r = &room{name: name, bySession: map[uint64]*Member{}, watchers: map[*dest.Audience]int{}, account: memory.Open(o.Memory, limits.Working)}
		r.timer.Value, o.rooms.byName[name] = r, r
		r.account.Add(roomCost + len(name))
	}
	return r
}

// attend counts a subscription that has begun or ended.
func (o *Owner) attend(a mail.Attend) {
	r := o.room(a.Room)
	m := r.bySession[a.Session]
	if m == nil {
		user, _ := json.Marshal(a.User) // a string always can be
		m = &Member{User: a.User, Session: a.Session, place: -1, text: fmt.Appendf(nil, `{"user":%s,"session":"%d"}`, user, a.Session)}
		r.bySession[a.Session] = m
		r.account.Add(m.cost())
	}
	m.subscriptions += a.Change
	if !m.changed {
		m.changed, r.changed = true, append(r.changed, m)
	}
	o.schedule(r)
}

// watch adds a watcher, who gets its first message at the next announcement.
func (o *Owner) watch(j *mail.Join) (*dest.Audience, *limits.Error) {
	if j.Resume && !j.Restarted {
		return nil, limits.Syntax.Errorf("%q has no history: its first message lists all members", j.Name)
	}
	r := o.room(j.Name)
	i := slices.IndexFunc(r.fresh, func(a *dest.Audience) bool { return a.Place == j.Place })
	if i < 0 {
		i, r.fresh = len(r.fresh), append(r.fresh, &dest.Audience{Place: j.Place})
		r.account.Add(audienceCost)
	}
	r.watchers[r.fresh[i]]++
	o.schedule(r)
	return r.fresh[i], nil
}

// unwatch reports whether the audience was a room's.
func (o *Owner) unwatch(l mail.Leave) bool {
	r := o.rooms.byName[l.Name]
	if r == nil || r.watchers[l.Audience] == 0 {
		return false
	}
	r.watchers[l.Audience]--
	o.schedule(r)
	return true
}

func (o *Owner) schedule(r *room) { o.rooms.due.Set(&r.timer, max(o.Now, r.restUntil)) }

// announceDue returns when it must be called again.
func (o *Owner) announceDue() time.Duration {
	for began := o.Work.Spent(); o.Work.Spent()-began < 50_000; {
		r, ok := o.rooms.due.Pop(o.Now)
		if !ok {
			break
		}
		o.announce(r)
	}
	return o.rooms.due.Next()
}

func (o *Owner) announce(r *room) {
	// What one watcher's message, and one member in a list, add to the rest.
	const perWatcher, perMember = 50 * time.Microsecond, time.Microsecond
	o.Work.Spend(100 + 20*len(r.changed) + 5*len(r.audiences))
	joined, left := r.settle()
	watchers := r.dropUnwatched(&r.audiences)
	rest := time.Duration(len(r.audiences)) * perMember
	if len(joined)+len(left) > 0 {
		o.castPresence(r, r.audiences, joined, left)
		rest += time.Duration(watchers) * perWatcher
	}
	newcomers := r.dropUnwatched(&r.fresh)
	if newcomers > 0 {
		o.castPresence(r, r.fresh, r.members, nil)
		rest += time.Duration(len(r.members)) * perMember
	}
	r.audiences, r.fresh, r.restUntil = append(r.audiences, r.fresh...), nil, o.Now+rest
	if len(r.members)+len(r.audiences) == 0 {
		r.account.Close()
		delete(o.rooms.byName, r.name)
	}
}

// settle applies the changes to the members. Whoever came and went meanwhile is in neither list.
func (r *room) settle() (joined, left []*Member) {
	for _, m := range r.changed {
		m.changed = false
		switch present := m.subscriptions > 0; {
		case present && m.place < 0:
			m.place, r.members, joined = len(r.members), append(r.members, m), append(joined, m)
		case !present && m.place >= 0:
			last := len(r.members) - 1
			r.members[m.place], r.members[last].place = r.members[last], m.place
			r.members[last], r.members, left = nil, r.members[:last], append(left, m)
		}
		if m.subscriptions == 0 {
			delete(r.bySession, m.Session)
			r.account.Add(-m.cost())
		}
	}
	r.changed = nil
	return joined, left
}

// dropUnwatched forgets the audiences that are empty, and counts the others' watchers.
func (r *room) dropUnwatched(audiences *[]*dest.Audience) (watchers int) {
	*audiences = slices.DeleteFunc(*audiences, func(a *dest.Audience) bool {
		n := r.watchers[a]
		if n == 0 {
			delete(r.watchers, a)
			r.account.Add(-audienceCost)
		}
		watchers += n
		return n == 0
	})
	return watchers
}

func (o *Owner) castPresence(r *room, audiences []*dest.Audience, joined, left []*Member) {
	if len(audiences) == 0 {
		return
	}
	list := func(members []*Member) []byte {
		o.Work.Spend(3 * len(members))
		texts := make([][]byte, len(members))
		for i, m := range members {
			texts[i] = m.text
		}
		return bytes.Join(texts, []byte(","))
	}
	f := &frame.Frame{Command: frame.Send, Body: slices.Concat(
		[]byte(`{"count":`+strconv.Itoa(len(r.members))+`,"joined":[`), list(joined), []byte(`],"left":[`), list(left), []byte(`]}`))}
	to := route.Address{Name: []byte(r.name), Route: o.Settings.Lookup([]byte(r.name))}
	b := mail.Single(to, dest.Encode(to.Name, f.Add("content-type", "application/json"))).Seal(o.Memory)
	defer b.Release()
	o.Number(b.Messages)
	for _, a := range audiences {
		o.cast(a.Place, b, mail.Cast{Messages: b.Messages, Audience: a, Topic: to.Name, Route: to.Route})
	}
	o.sendParcels()
}
