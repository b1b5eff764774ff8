package dest_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"xtomp/dest"
)

// A crowd is random consumers of two queues, whose events interrupt each other's jobs.
type crowd struct {
	*metered
	random  *rand.Rand
	sent    int
	members []*member
	done    map[string]bool // the bodies that were acknowledged
	script  []string
}

type member struct {
	name, to string
	holds    []string // bodies, in delivery order
}

func (c *crowd) pick(choices ...string) string { return choices[c.random.IntN(len(choices))] }

func (c *crowd) run(format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	c.script = append(c.script, line)
	c.meter.Allow(c.random.IntN(300))
	c.event(line)
	c.collect()
}

func (c *crowd) fail(format string, args ...any) {
	c.t.Fatalf("%s\n%s", strings.Join(c.script, "\n"), fmt.Sprintf(format, args...))
}

func (c *crowd) collect() {
	c.carryOut()
	for _, word := range c.said {
		name, body, _ := strings.Cut(strings.Split(word, "#")[0], ":")
		if name[0] == 'B' {
			continue
		}
		if c.done[body] || slices.ContainsFunc(c.members, func(m *member) bool { return slices.Contains(m.holds, body) }) {
			c.fail("%s was delivered twice", body)
		}
		m := c.members[slices.IndexFunc(c.members, func(m *member) bool { return m.name == name })]
		m.holds = append(m.holds, body)
	}
	c.said = nil
}

func (c *crowd) step(groups bool) {
	var m *member
	if len(c.members) > 0 {
		m = c.members[c.random.IntN(len(c.members))]
	}
	switch roll := c.random.IntN(20); {
	case roll < 6:
		group := ""
		if groups {
			group = c.pick("", "JMSXGroupID=a", "JMSXGroupID=b", "JMSXGroupID=a JMSXGroupSeq=-1")
		}
		from := c.sent
		c.sent += 1 + c.random.IntN(12)
		c.run("send %s to=%s n=%s %s %s", strings.Join(counting("%d", from, c.sent), " "), c.pick("q.a", "q.a", "q.b"), c.pick("1", "2", "3"), c.pick("", "", "priority=9"), group)
	case roll < 8 && len(c.members) < 6 || m == nil:
		m = &member{name: fmt.Sprint("X", len(c.script)), to: c.pick("q.a", "q.a", "q.b", "q.*")}
		c.members = append(c.members, m)
		where := c.pick("", "where=n=1", "where=n>1")
		if groups {
			where = "" // or a group could be stuck at a consumer that does not want it
		}
		c.run("consume %s to=%s ack=%s prefetch=%s %s %s", m.name, m.to, c.pick("each", "client"), c.pick("1", "3", "30"), where, c.pick("", "", "", "", "", "exclusive=yes"))
	case roll == 8:
		c.members = slices.DeleteFunc(c.members, func(other *member) bool { return other == m })
		c.run("cancel %s", m.name)
	case roll == 9:
		c.run("consume B%d to=q.a browse=yes", len(c.script))
	case roll < 12:
		c.run("wait 10ms")
	case len(m.holds) > 0:
		verb, last := c.pick("ack", "ack", "nack"), c.random.IntN(len(m.holds))
		first, body := last, m.holds[last]
		if c.consumers[m.name].Ack == dest.AckClient {
			first = 0
		}
		for _, covered := range m.holds[first : last+1] {
			c.done[covered] = verb == "ack"
		}
		m.holds = slices.Delete(m.holds, first, last+1)
		c.run("%s %s %s", verb, m.name, body)
	}
}

// rest lets every job and back-off end.
func (c *crowd) rest() {
	c.meter.Allow(1 << 30)
	c.wait(time.Minute)
	c.collect()
}

// checkNobodyStarves fails if a message with no group waits while a consumer who should get it has room.
func (c *crowd) checkNobodyStarves(queue string) {
	seated := slices.DeleteFunc(slices.Clone(c.members), func(m *member) bool { return m.to != queue && m.to != "q.*" })
	if slices.ContainsFunc(seated, func(m *member) bool { return c.consumers[m.name].Exclusive }) {
		return
	}
	for _, waiting := range c.table.Peek(queue, c.sent) {
		for _, m := range seated {
			if s := c.consumers[m.name]; !waiting.Grouped && len(m.holds) < s.Prefetch && (s.Selector == nil || s.Selector.Match(waiting.Header, nil)) {
				c.fail("%s waits though %s has room", waiting.Frame().Body, m.name)
			}
		}
	}
}

// drain has all but one plain consumer leave, and that one take everything.
func (c *crowd) drain() {
	last := &member{name: "Xlast"}
	leaving := c.members
	c.members = append(slices.Clone(leaving), last)
	c.run("consume Xlast to=# ack=each prefetch=9999")
	for _, m := range leaving {
		m.holds = nil
		c.run("cancel %s", m.name)
	}
	c.rest()
	for i := range c.sent {
		if body := strconv.Itoa(i); !c.done[body] && !slices.Contains(last.holds, body) {
			c.fail("%s was lost", body)
		}
	}
}

func TestNoMixOfPoliciesLosesRepeatsOrStrandsAMessage(t *testing.T) {
	for seed := range uint64(60) {
		s := newStage(t, dest.Rule{Queue: true, Priority: seed%3 == 0})
		c := &crowd{metered: withMeter(s), random: rand.New(rand.NewPCG(seed, 1)), done: map[string]bool{}}
		for i := range 150 {
			if c.step(seed%2 == 0); i%15 == 0 {
				c.rest()
				c.checkNobodyStarves("q.a")
				c.checkNobodyStarves("q.b")
			}
			if int64(s.table.Charged()) != s.table.Memory.Used() {
				c.fail("%d bytes are on accounts, and %d on the budget", s.table.Charged(), s.table.Memory.Used())
			}
		}
		c.drain()
		s.end()
	}
}
