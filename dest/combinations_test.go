package dest_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"xtomp/dest"
)

func TestRepeatingSchedulesStayWithinTheBudget(t *testing.T) {
	s := newStage(t, queue)
	s.table.Memory.SetLimit(64 << 10)
	for len(s.said) == 0 {
		s.event("send a delay=1s period=1m repeat=1")
	}
	accepted := s.table.Counts.Scheduled
	s.play("wait 1s")
	if s.table.Memory.Exceeded() {
		t.Errorf("the first deliveries took the memory to %d", s.table.Memory.Used())
	}
	if s.play("wait 1m"); s.table.Counts.Depth < accepted {
		t.Errorf("%d schedules made only %d messages", accepted, s.table.Counts.Depth)
	}
	s.end()
}

func TestGroupsThatAreNeverClosedDoNotFillTheirQueue(t *testing.T) {
	for name, most := range map[string]struct{ bytes, memory int }{"max_bytes": {32 << 10, 1 << 30}, "max_memory": {0, 64 << 10}} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, dest.Rule{Queue: true, MaxBytes: most.bytes})
			s.table.Memory.SetLimit(int64(most.memory))
			s.play("consume X\nconsume Y")
			for i := range 500 {
				s.play("send a JMSXGroupID=busy -> X:a")
				s.play(fmt.Sprintf("send b JMSXGroupID=%d -> Y:b", i))
			}
			s.end()
		})
	}
}

func TestAMessageThatCanNeverFitDisplacesNothing(t *testing.T) {
	huge := strings.Repeat("x", 60<<10)
	for name, most := range map[string]struct{ bytes, memory int }{"max_bytes": {32 << 10, 1 << 30}, "max_memory": {0, 64 << 10}} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, dest.Rule{MaxBytes: most.bytes, LastValueHeader: "k"})
			s.table.Memory.SetLimit(int64(most.memory))
			s.play(`
				declare X to=sub feed=d
				send a k=1
				send b k=2 pad=` + huge + `
				peek to=sub -> waiting:a
				join Y      -> Y:a`).end()
		})
	}
}

func TestAPatternsGroupsAndClaimPassOnBehindItsMessages(t *testing.T) {
	for _, c := range []struct{ consumer, message string }{{"exclusive=yes", ""}, {"", "JMSXGroupID=g"}} {
		s := newStage(t, queue)
		s.play("consume X to=q.* ack=each prefetch=9999 " + c.consumer)
		s.event("send " + strings.Join(counting("%d", 0, many), " ") + " to=q.a")
		s.event("send first to=q.b " + c.message)
		s.carryOut()
		s.play("consume Y to=q.b")
		m := withMeter(s)
		m.turn(func() { s.event("cancel X") })
		m.turn(func() { s.event("send second to=q.b " + c.message) })
		if m.finish(); !slices.Equal(s.said, []string{"Y:first#2", "Y:second"}) {
			t.Errorf("with %v the heir got %v", c, s.said)
		}
		s.table.SetMeter(nil)
		s.end()
	}
}

func TestMessagesReturnInSlicesPastManySelectors(t *testing.T) {
	const count = 300
	for name, prepare := range map[string]func(*stage) (event func()){
		"from a consumer that does not acknowledge": func(s *stage) func() {
			s.event("consume X stalled=yes")
			return func() { s.event("cancel X") }
		},
		"from a move": func(s *stage) func() {
			s.event("withdraw most=999")
			return func() { s.event("settle") }
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, queue).load("d", count)
			for i := range 100 {
				s.event(fmt.Sprintf("consume S%d where=n>%d", i, count+i))
			}
			event := prepare(s)
			s.carryOut()
			s.said = nil
			m := withMeter(s)
			m.turn(event)
			m.turn(func() { s.event("consume B browse=yes") })
			if m.finish(); !slices.Equal(s.said, append(counting("B:%d", 0, count), "B:")) {
				t.Errorf("a browser saw %d messages, which start %.60s", len(s.said), strings.Join(s.said, " "))
			}
			s.table.SetMeter(nil)
			s.end()
		})
	}
}

func TestManyCumulativeAcksInOneEventAreSliced(t *testing.T) {
	s := newStage(t, queue).play("consume X ack=client prefetch=99999").load("d", 4*many)
	var ids []uint64
	for i := 999; i < 4*many; i += 1000 {
		ids = append(ids, s.ids[fmt.Sprint("X:", i)])
	}
	m := withMeter(s)
	m.turn(func() { s.table.Ack(connection("X"), ids...) })
	m.finish()
	s.play("depth -> 0").end()
}
