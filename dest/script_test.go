package dest_test

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/fifo"
	"xtomp/internal/names"
	"xtomp/limits"
)

// A stage plays scripts on a table. Each line is an event, and after "->" all
// that must follow from it:
//
//	send a b to=d NAME=VALUE…    publishes the bodies a and b, with headers
//	consume X ack= prefetch= window= filter= stalled=yes
//	write X                      a stalled consumer's socket takes what it was given
//	ack X a, nack X a, reject X a
//	cancel X partial=yes finishing=yes
//	join X place= filter= since=a last=2, watch X PATTERN, leave X
//	reserve a b, unreserve, commit a b
//	declare, delete, disconnect X, withdraw most=2, settle a b, holds X a
//	wait 10ms, shed, purge most=2, peek, depth, exists
//
// Further options are read where they are used. Selectors have "~" for a space.
//
// "X:a" is a delivery, "X:a#2" a second one, and "dead:a(why)" a dead letter.
// An event is for the destination d unless "to" names another. At the end
// everybody leaves, and the table must keep nothing.
type stage struct {
	t         testing.TB
	table     dest.Table
	rules     names.Templates[dest.Rule]
	now       time.Duration
	nextID    atomic.Uint64
	ids       map[string]uint64 // by body, and by "X:body" for what X was given
	consumers map[string]*consumer
	listeners map[string]*dest.Audience
	reserved  fifo.Queue[*dest.Reservation]
	withdrawn *dest.Withdrawal
	shown     []string // the headers that deliveries are reported with
	said      []string
}

type consumer struct {
	dest.Consumer
	name            string
	stalled, ended  bool
	messages, bytes int // given and not written
}

// newStage gives every name the rule, as a template.
func newStage(t testing.TB, rule dest.Rule) *stage {
	s := &stage{t: t, now: time.Second, ids: map[string]uint64{}, consumers: map[string]*consumer{}, listeners: map[string]*dest.Audience{}}
	s.table = dest.Table{Rule: s.rules.Find, Memory: new(limits.Budget), Destinations: new(limits.Quota), IDs: &s.nextID}
	s.table.Memory.SetLimit(1 << 30)
	s.table.Destinations.SetLimit(100)
	s.table.Advance(s.now)
	s.reload(rule)
	return s
}

func (s *stage) reload(rule dest.Rule) {
	rule.Template = true
	s.rules.Add("*", &rule)
	s.table.Reconfigure()
}

func play(t *testing.T, rule dest.Rule, script string) {
	t.Helper()
	newStage(t, rule).play(script).end()
}

func (s *stage) play(script string) *stage {
	s.t.Helper()
	for line := range strings.Lines(script) {
		event, want, _ := strings.Cut(line, "->")
		if words := strings.Fields(event); len(words) > 0 && words[0] != "#" {
			s.said = nil
			s.do(words[0], parseArguments(words[1:]))
			s.carryOut()
			if charged, used := s.table.Charged(), s.table.Memory.Used(); int64(charged) != used {
				s.t.Fatalf("%s\nleft %d bytes on accounts, and %d on the budget", strings.TrimSpace(line), charged, used)
			}
			if !slices.Equal(s.said, strings.Fields(want)) {
				s.t.Fatalf("%s\ngot: %s", strings.TrimSpace(line), strings.Join(s.said, " "))
			}
		}
	}
	return s
}

// end checks that the budget and the quota come back to zero.
func (s *stage) end() {
	s.t.Helper()
	for _, c := range s.consumers {
		if !c.ended {
			s.table.Cancel(&c.Consumer, false, false)
		}
	}
	for _, a := range s.listeners {
		s.table.Leave(a)
	}
	for _, status := range slices.Collect(s.table.All()) {
		s.table.Purge(status.Name, math.MaxInt)
		_ = s.table.DeleteQueue(status.Name, status.User) // most are not declared
	}
	for more := true; more; {
		more = s.table.ShedHistory()
	}
	s.wait(24 * time.Hour)
	t := &s.table
	if t.Memory.Used() != 0 || t.Destinations.Used() != 0 || t.Due() != 0 || t.Counts.Depth+t.Counts.Topics+t.Counts.Queues != 0 {
		s.t.Errorf("left with %d bytes, %d destinations, a timer at %v and %+v", t.Memory.Used(), t.Destinations.Used(), t.Due(), t.Counts)
	}
}

func (s *stage) do(verb string, a arguments) {
	t, to := &s.table, a.to()
	first := append(a.words, "")[0]
	c := s.consumers[first]
	status, exists := t.Status(to)
	switch verb {
	case "send":
		t.Sender = connection(a.options["from"])
		taken, err := t.Publish([]byte(to), s.messages(a))
		if s.carryOut(); err != nil {
			s.say("%s:%s", a.words[taken], err.Word)
		}
	case "reserve":
		if r, err := t.Reserve([]byte(to), s.messages(a)); !s.refused(err) {
			s.reserved.Push(r)
		}
	case "unreserve":
		t.Unreserve(s.reserved.Pop())
	case "commit":
		t.Commit(s.reserved.Pop(), s.messages(a))
	case "consume":
		s.consume(first, a)
	case "write":
		s.write(c)
	case "ack":
		t.Ack(c.Connection, s.idAt(c, a.words[1]))
	case "holds":
		s.say("%v", t.Holds(c.Connection, s.idAt(c, a.words[1])))
	case "nack", "reject":
		t.Nack(c.Connection, s.idAt(c, a.words[1]), verb == "nack")
	case "cancel":
		c.ended = true
		t.Cancel(&c.Consumer, a.options["partial"] != "", a.options["finishing"] != "")
	case "join":
		s.join(first, a)
	case "watch":
		a.options["to"] = a.words[1]
		s.join(first, a)
	case "declare":
		s.refused(t.DeclareQueue(s.declaration(first, a)))
	case "delete":
		s.refused(t.DeleteQueue(to, a.options["user"]))
	case "disconnect":
		t.Disconnect(connection(first))
	case "withdraw":
		s.withdrawn = t.Withdraw(to, a.number("most", 100))
		s.deliver("taken", s.withdrawn.Messages)
	case "settle":
		var moved []bool
		for _, m := range s.withdrawn.Messages {
			moved = append(moved, slices.Contains(a.words, string(m.Frame().Body)))
		}
		t.Settle(s.withdrawn, moved)
	case "withhold":
		t.Withhold(&c.Consumer, s.idAt(c, a.words[1]))
	case "show":
		s.shown = a.words
	case "age":
		s.say("%v", slices.Max(append(slices.Collect(t.Ages(to)), 0)))
	case "leave":
		t.Leave(s.listeners[first])
		delete(s.listeners, first)
	case "wait":
		span, _ := time.ParseDuration(first)
		s.wait(span)
	case "shed":
		s.say("%v", t.ShedHistory())
	case "purge":
		s.say("%d", t.Purge(to, a.number("most", math.MaxInt)))
	case "peek":
		s.deliver("waiting", t.Peek(to, 100))
	case "depth":
		s.say("%d", status.Depth)
	case "exists":
		s.say("%v", exists)
	default:
		s.t.Fatalf("no event is called %q", verb)
	}
}

func (s *stage) messages(a arguments) (msgs []dest.Message) {
	for _, body := range a.words {
		f := &frame.Frame{Command: frame.Send, Body: []byte(strings.TrimPrefix(body, "-"))}
		plan := dest.Schedule{Delay: a.span("delay"), Period: a.span("period"), Repeat: a.number("repeat", 0)}
		if plan != (dest.Schedule{}) {
			f.Headers = append(f.Headers, plan.Header())
		}
		for name, value := range a.options {
			f.Add(name, value)
		}
		m := dest.Encode([]byte(a.to()), f)
		m.Scheduled, m.Grouped = plan != dest.Schedule{}, a.has("JMSXGroupID")
		if life, err := time.ParseDuration(a.options["life"]); err == nil {
			m.Expires = s.now + life
		} else if a.options["life"] == "fleeting" {
			m.Expires = dest.Fleeting
		}
		s.ids[body], msgs = s.nextID.Add(1)-1, append(msgs, m)
	}
	dest.Number(msgs, s.nextID.Load()-uint64(len(msgs)))
	return msgs
}

func (s *stage) consume(name string, a arguments) {
	c := &consumer{name: name, stalled: a.options["stalled"] != ""}
	c.Consumer = dest.Consumer{
		Connection: connection(name), Prefetch: a.number("prefetch", 100), Window: a.number("window", 1<<20), Local: c,
		Ack: map[string]dest.AckMode{"client": dest.AckClient, "each": dest.AckIndividual}[a.options["ack"]],

		Selector: s.selector(a), NoLocal: a.has("nolocal"), NackOne: a.has("nackone"), Exclusive: a.has("exclusive"), Browse: a.has("browse"),
		Pattern: isPattern(a.to()), Viewer: a.options["viewer"], User: a.options["user"],
	}
	if a.has("feed") {
		c.Declaration, c.Selector, c.NoLocal = s.declaration(name, a), nil, false
	}
	if !s.refused(s.table.Consume(a.to(), a.options["filter"], &c.Consumer)) {
		s.consumers[name] = c
	}
}

func (s *stage) write(c *consumer) {
	s.table.Written(&c.Consumer, c.messages, c.bytes)
	c.messages, c.bytes = 0, 0
}

func (s *stage) join(name string, a arguments) {
	j := dest.Join{Name: a.to(), Filter: a.options["filter"], Place: a.number("place", 0), Last: a.number("last", math.MaxInt)}
	if j.Pattern, j.Viewer, j.Selector = isPattern(j.Name), a.options["viewer"], s.selector(a); a.has("nolocal") {
		j.Except = connection(name)
	}
	if since := a.options["since"]; since != "" {
		j.From = s.ids[since] + 1
	}
	j.Resume = j.From > 0 || j.Last != math.MaxInt
	audience, backlog, err := s.table.Join(j)
	if s.refused(err) {
		return
	}
	if s.listeners[name] = audience; backlog.Gap && j.From > 0 {
		s.say("gap")
	}
	for _, page := range backlog.Pages {
		s.deliver(name, page.Messages)
		page.Release()
	}
}

// wait stops at each timer, as a loop would.
func (s *stage) wait(span time.Duration) {
	for end := s.now + span; s.now < end; s.carryOut() {
		s.now = max(s.now, min(end, cmp.Or(s.table.Due(), end)))
		s.table.Advance(s.now)
	}
}

func (s *stage) carryOut() {
	for e := &s.table.Effects; len(e.Broadcasts)+len(e.Served)+len(e.DeadLetters)+len(e.Due) > 0; {
		effects := *e
		*e = dest.Effects{}
		for _, cast := range effects.Broadcasts {
			members := slices.DeleteFunc(slices.Sorted(maps.Keys(s.listeners)), func(name string) bool { return s.listeners[name] != cast.Audience })
			s.deliver(strings.Join(members, "+"), cast.Messages)
		}
		for _, served := range effects.Served {
			c, msgs := served.Local.(*consumer), served.Take()
			s.deliver(c.name, msgs)
			for _, m := range msgs {
				s.ids[c.name+":"+string(m.Frame().Body)] = m.ID
				c.messages, c.bytes = c.messages+1, c.bytes+len(m.Data)
			}
			if !c.stalled {
				s.write(c)
			}
		}
		for _, letter := range effects.DeadLetters {
			s.bury(letter)
		}
		for _, due := range effects.Due {
			one := []dest.Message{due.Message}
			dest.Number(one, s.nextID.Add(1)-1)
			_, err := s.table.Publish([]byte(due.Destination), one)
			s.refused(err)
		}
	}
}

func (s *stage) bury(letter dest.DeadLetter) {
	one := []dest.Message{letter.Message}
	dest.Number(one, s.nextID.Add(1)-1)
	m := one[0]
	f := m.Frame()
	why, _ := f.Get("dead-reason")
	s.ids[string(f.Body)] = m.ID
	s.say("%s:%s(%s)", letter.Destination, f.Body, why)
	_, err := s.table.Publish([]byte(letter.Destination), []dest.Message{m})
	s.refused(err)
}

func (s *stage) deliver(to string, msgs []dest.Message) {
	for _, m := range msgs {
		word := to + ":" + string(m.Frame().Body)
		if m.Deliveries > 1 {
			word += fmt.Sprint("#", m.Deliveries)
		}
		for _, name := range s.shown {
			if value, ok := m.Header(name); ok {
				word += fmt.Sprintf(",%s=%s", name, value)
			}
		}
		s.say("%s", word)
	}
}

func (s *stage) refused(err *limits.Error) bool {
	if err != nil {
		s.say("%s", err.Word)
	}
	return err != nil
}

func (s *stage) say(format string, args ...any) {
	s.said = append(s.said, strings.Fields(fmt.Sprintf(format, args...))...)
}
