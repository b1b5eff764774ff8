package dest_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"xtomp/dest"
	"xtomp/limits"
)

// fill publishes 1,000-byte messages until so many are taken or one is refused.
func (s *stage) fill(to string, most int) (taken int, err *limits.Error) {
	one := parseArguments([]string{strings.Repeat("x", 1000), "to=" + to})
	for n := 0; taken < most && err == nil; taken += n {
		n, err = s.table.Publish([]byte(to), s.messages(one))
	}
	return taken, err
}

func TestASmallQueueMayGoOnPastAnAbandonedOne(t *testing.T) {
	const limit = 1 << 20
	s := newStage(t, queue)
	s.table.Memory.SetLimit(limit)
	if _, err := s.fill("abandoned", limit); err.Word != limits.QueueFull || s.table.Memory.Used() > limit/4*3 {
		t.Fatalf("a queue was refused with %v at %d bytes", err, s.table.Memory.Used())
	}
	for i := range 20 {
		name := fmt.Sprint("small", i)
		_, _ = s.fill(name, limit)
		if status, _ := s.table.Status(name); i == 0 && status.Bytes < limit/64 || status.Bytes > limit/64+2000 {
			t.Errorf("%s stopped at %d bytes", name, status.Bytes)
		}
	}
	if used := s.table.Memory.Used(); used > limit/8*7 || used < limit/8*7-2000 {
		t.Errorf("small queues stopped at %d bytes in all", used)
	}
	s.end()
}

func TestMaxBytesBoundsEachKindOfDestination(t *testing.T) {
	const most = 50_000
	for name, rule := range map[string]dest.Rule{"queue": queue, "held": {Hold: 1}, "history": {History: 1000}} {
		rule.MaxBytes = most
		s := newStage(t, rule)
		_, err := s.fill("d", 200)
		if refused := err != nil && strings.Contains(err.Cause, "max_bytes"); refused != (name != "history") {
			t.Errorf("%s: the refusal is %v", name, err)
		}
		if status, _ := s.table.Status("d"); status.Bytes > most || status.Bytes < most*3/4 {
			t.Errorf("%s: it holds %d bytes", name, status.Bytes)
		}
		s.end()
	}
	big := strings.Repeat("x", 1000)
	play(t, dest.Rule{Queue: true, MaxBytes: 2500}, "reserve "+big+"\n reserve "+big+" -> q flup\n unreserve")
}

func TestABorrowedQueueIsServedByAFullBroker(t *testing.T) {
	s := newStage(t, dest.Rule{Queue: true, Borrowed: true})
	s.table.Memory.SetLimit(0)
	s.play("consume X\n send a -> X:a").end()
}

func TestTheLargestHistoryGivesWayFirst(t *testing.T) {
	s := newStage(t, dest.Rule{History: 10_000}).play(`send a to=small`)
	_, _ = s.fill("d", 1000)
	s.play(`
		shed                   -> true
		shed                   -> true
		join X to=small last=1 -> X:a`).end()
}

func TestAStalledReplayDoesNotCrowdOutHistory(t *testing.T) {
	s := newStage(t, dest.Rule{History: 500, LastValue: true})
	s.table.Memory.SetLimit(1 << 20)
	_, _ = s.fill("d", 500)
	a, history, _ := s.table.Join(dest.Join{Name: "d", Resume: true, Last: math.MaxInt})
	b, values, _ := s.table.Join(dest.Join{Name: "d"})
	_, _ = s.fill("d", 700)
	if m := s.table.Memory; !m.Exceeded() || m.Crowded() || m.UsedFor(limits.Replay) < 500_000 {
		t.Errorf("%d bytes count as replayed, of %d, and crowded is %v", m.UsedFor(limits.Replay), m.Used(), m.Crowded())
	}
	for _, page := range append(history.Pages, values.Pages...) {
		page.Release()
	}
	s.table.Leave(a)
	s.table.Leave(b)
	s.end()
}

func TestCachedMatchesAreChargedAndBounded(t *testing.T) {
	const limit = 1 << 20
	s := newStage(t, topic).play(`watch W #`)
	s.table.Memory.SetLimit(limit)
	before := s.table.Memory.Used()
	for i := range 500 {
		s.play(fmt.Sprintf("send a to=t%d -> W:a", i))
		if grown := s.table.Memory.Used() - before; grown <= 0 || grown > limit/128 {
			t.Fatalf("the matches of %d topics are charged %d bytes", i+1, grown)
		}
	}
	s.end()
}

func TestWithdrawnMessagesAreDeletedOrReturnUnmarked(t *testing.T) {
	play(t, dest.Rule{Queue: true, MaxDeliveries: 1}, `
		send a b c e
		wait 5s
		age             -> 5s
		withdraw most=3 -> taken:a taken:b taken:c
		depth           -> 4
		settle b
		consume X       -> X:a X:c X:e
		age             -> 0s`)
}
