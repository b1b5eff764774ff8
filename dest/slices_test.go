package dest_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/work"
)

// A metered stage gives its table short turns, and fails the test if one runs long.
type metered struct {
	*stage
	meter work.Meter
	turns int
}

const shortTurn = 5000

func withMeter(s *stage) *metered {
	m := &metered{stage: s}
	s.table.SetMeter(&m.meter)
	return m
}

func (m *metered) turn(event func()) {
	m.t.Helper()
	before := m.meter.Spent()
	m.meter.Allow(shortTurn)
	event()
	if m.turns++; m.meter.Spent()-before > 4*shortTurn {
		m.t.Fatalf("turn %d took an effort of %d", m.turns, m.meter.Spent()-before)
	}
}

// finish gives the table turns until nothing is due.
func (m *metered) finish() {
	m.t.Helper()
	for m.carryOut(); m.table.Due() != 0 && m.table.Due() <= m.now; m.carryOut() {
		m.turn(func() { m.table.Advance(m.now) })
	}
}

// numbers returns so many messages, each with its index as its body and as the header n.
func (s *stage) numbers(to string, count int) []dest.Message {
	msgs := make([]dest.Message, count)
	for i := range msgs {
		n := fmt.Sprint(i)
		msgs[i] = dest.Encode([]byte(to), (&frame.Frame{Body: []byte(n)}).Add("n", n))
	}
	dest.Number(msgs, s.nextID.Add(uint64(count))-uint64(count))
	return msgs
}

func (s *stage) load(to string, count int) *stage {
	if _, err := s.table.Publish([]byte(to), s.numbers(to, count)); err != nil {
		s.t.Fatal(err)
	}
	s.carryOut()
	s.said = nil
	return s
}

func (s *stage) event(line string) {
	words := strings.Fields(line)
	s.do(words[0], parseArguments(words[1:]))
}

const many = 5000

func counting(format string, from, to int) (words []string) {
	for i := from; i < to; i++ {
		words = append(words, fmt.Sprintf(format, i))
	}
	return words
}

func TestALargeEventTakesManyShortTurnsAndKeepsItsOrder(t *testing.T) {
	const hoarder = "consume X ack=client prefetch=9999 window=9999999"
	last := fmt.Sprint(many - 1)
	for _, c := range []struct {
		setup, event string
		want         []string
	}{
		{hoarder + "\n consume Y ack=each prefetch=0", "ack X " + last, nil},
		{hoarder, "nack X " + last, counting("X:%d#2", 0, many)},
		{hoarder, "reject X " + last, counting("dead:%d(rejected)", 0, many)},
		{hoarder + "\n consume Y", "cancel X", counting("Y:%d#2", 0, many)},
		{"", "consume X where=n=" + last, []string{"X:" + last}},
		{"", "consume X browse=yes", append(counting("X:%d", 0, many), "X:")},
		{"", "consume X to=#", counting("X:%d", 0, many)},
		{"declare", "delete", nil},
	} {
		t.Run(c.event, func(t *testing.T) {
			s := newStage(t, dest.Rule{Queue: true, DeadLetter: "dead"}).load("d", many)
			for line := range strings.Lines(c.setup) {
				s.event(line)
				s.carryOut()
			}
			s.said = nil
			m := withMeter(s)
			m.turn(func() { s.event(c.event) })
			if c := s.consumers["X"]; c != nil && s.table.Holds(c.Connection, 1000) {
				t.Error("a message can still be acknowledged")
			}
			if m.finish(); m.turns < 3 || fmt.Sprint(s.said) != fmt.Sprint(c.want) {
				t.Errorf("%d turns gave %d deliveries, which start %.60s", m.turns, len(s.said), strings.Join(s.said, " "))
			}
			s.table.SetMeter(nil)
			s.end()
		})
	}
}

func TestAReloadTakesManyShortTurnsAndAppliesAtOnce(t *testing.T) {
	s := newStage(t, queue)
	s.table.Destinations.SetLimit(many)
	for i := range many {
		s.load(fmt.Sprint("q", i), 1)
	}
	m := withMeter(s)
	m.turn(func() { s.reload(dest.Rule{Queue: true, MaxMessages: 1, IdleExpiry: time.Second}) })
	s.play(fmt.Sprintf("send a to=q%d -> a:q flup", many-1))
	m.finish()
	s.now += time.Second
	if m.finish(); s.table.Counts.Queues != 0 {
		t.Errorf("%d queues did not get the new rule", s.table.Counts.Queues)
	}
}

func TestAPublishToManyQueuesTakesManyShortTurns(t *testing.T) {
	s := newStage(t, topic)
	s.table.Destinations.SetLimit(many)
	for i := range 1000 {
		s.play(fmt.Sprintf("declare to=sub%d feed=d", i))
	}
	m, msgs := withMeter(s), s.numbers("d", 3)
	room, _ := s.table.Reserve([]byte("d"), msgs[2:])
	for rest := msgs[:2]; len(rest) > 0; {
		m.turn(func() {
			n, _ := s.table.PublishSome([]byte("d"), rest)
			rest = rest[n:]
		})
	}
	for n := 0; n == 0; {
		m.turn(func() { n = s.table.CommitSome(room, msgs[2:]) })
	}
	for _, published := range msgs {
		clear(published.Data)
	}
	m.finish()
	s.table.SetMeter(nil)
	s.play(`
		peek to=sub0   -> waiting:0 waiting:1 waiting:2
		peek to=sub999 -> waiting:0 waiting:1 waiting:2`).end()
}

func TestABacklogThatIsGatheredInTurnsHasNoGapOrRepeat(t *testing.T) {
	for name, c := range map[string]struct {
		rule dest.Rule
		join dest.Join
	}{
		"history": {dest.Rule{History: 2 * many}, dest.Join{Name: "d", Resume: true, Last: math.MaxInt}},
		"values":  {dest.Rule{LastValueHeader: "n"}, dest.Join{Name: "#", Pattern: true}},
	} {
		s := newStage(t, c.rule).load("d", many)
		c.join.Selector = s.selector(parseArguments([]string{"where=n>=10"}))
		m, want := withMeter(s), counting("X:%d", 10, many)
		for more := true; more; {
			m.turn(func() { more = s.table.Gather(&c.join) })
			s.play(fmt.Sprintf("send %d n=%[1]d", many+m.turns))
			want = append(want, fmt.Sprint("X:", many+m.turns))
		}
		audience, backlog, _ := s.table.Join(c.join)
		for _, page := range backlog.Pages {
			s.deliver("X", page.Messages)
			page.Release()
		}
		if m.turns < 3 || backlog.Gap || fmt.Sprint(s.said) != fmt.Sprint(want) {
			t.Errorf("%s: %d turns gave %d messages of %d", name, m.turns, len(s.said), len(want))
		}
		s.listeners["X"] = audience
		s.table.SetMeter(nil)
		s.end()
	}
}

func TestHistoryThatIsEvictedWhileItIsGatheredLeavesNoHole(t *testing.T) {
	for meanwhile, want := range map[string]string{
		"send c e":                             "[X:a X:b X:c X:e]",
		"send c e f":                           "[X:e X:f]",
		"send c\n shed -> true\n shed -> true": "[]",
	} {
		s := newStage(t, dest.Rule{History: 2}).play("send a b")
		join := dest.Join{Name: "d", Resume: true, Last: math.MaxInt}
		s.table.Gather(&join)
		s.play(meanwhile).said = nil
		audience, backlog, _ := s.table.Join(join)
		for _, page := range backlog.Pages {
			s.deliver("X", page.Messages)
			page.Release()
		}
		if got := fmt.Sprint(s.said); got != want || !backlog.Gap {
			t.Errorf("after %q the backlog is %s and gap is %v, want %s and a gap", meanwhile, got, backlog.Gap, want)
		}
		s.listeners["X"] = audience
		s.end()
	}
}

// Each of these events must cost about the same however large its surroundings are.
func TestEffortDoesNotGrowWithWhatIsNotWanted(t *testing.T) {
	for name, c := range map[string]struct {
		rule         dest.Rule
		each, before string
		event        string
	}{
		"equalities on a topic":  {topic, "join X%d where=n=%[1]d", "", "send a n=7"},
		"equalities on a queue":  {queue, "consume X%d where=n=%[1]d", "", "send a n=7"},
		"equal selectors":        {queue, "consume X%d where=n>5", "", "send a n=7"},
		"a NACK behind others":   {queue, "send m n=-%d", "consume X where=n>5 ack=each\n send a n=7", "nack X a"},
		"viewers with own rules": {topic, "watch X%d # viewer=u%[1]d.", "send a", "send a to=u7.n"},
		"a filter's history":     {dest.Rule{History: many, FilterHeader: "k"}, "send m k=%d", "", "join X filter=7 last=5"},
	} {
		s := newStage(t, c.rule)
		s.table.MayRead = func(viewer any, name string) bool { return strings.HasPrefix(name, viewer.(string)) }
		s.table.Clues = func(viewer any) []string { return []string{viewer.(string)} }
		for line := range strings.Lines(strings.Join(counting(c.each+"\n", 0, 1000), "") + c.before) {
			s.event(line)
			s.carryOut()
		}
		m := withMeter(s)
		s.said = nil
		m.turn(func() { s.event(c.event) })
		if s.carryOut(); m.meter.Spent() > 400 || len(s.said) != 1 {
			t.Errorf("%s: an effort of %d gave %v", name, m.meter.Spent(), s.said)
		}
	}
}
