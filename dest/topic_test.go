package dest_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"xtomp/dest"
)

var topic = dest.Rule{}

func TestATopicReachesWhoeverIsThereOncePerPlace(t *testing.T) {
	play(t, topic, `
		send a
		join X
		join Y
		join Z place=1
		send b -> X+Y:b Z:b
		leave X
		leave Z
		send c -> Y:c`)
}

func TestAFilteredTopicRoutesByItsHeader(t *testing.T) {
	play(t, dest.Rule{FilterHeader: "k"}, `
		join X filter=1
		join Y filter=a:b
		watch W #
		send a k=1   -> X:a
		send b k=a:b -> Y:b
		send c k=3
		send d       -> d:syntax`)
}

func TestAPatternMatchesTopicsPresentAndFuture(t *testing.T) {
	play(t, topic, `
		join X to=order.new
		send a to=order.new  -> X:a
		watch W order.*
		send b to=order.new  -> X:b W:b
		send c to=order.paid -> W:c
		watch V #
		send c to=order.paid -> V:c W:c
		leave V
		send d to=other.new
		leave W
		send e to=order.new  -> X:e`)
}

func TestAPatternSkipsQueues(t *testing.T) {
	play(t, queue, `
		watch W #
		send a`)
}

func TestAPatternSkipsWhatItsViewerMayNotRead(t *testing.T) {
	s := newStage(t, topic)
	allowed := "ann"
	s.table.MayRead = func(viewer any, _ string) bool { return viewer == allowed }
	s.play(`
		join X
		watch A # viewer=ann
		watch B # viewer=bob
		send a -> X:a A:a`)
	allowed = "bob"
	s.reload(topic)
	s.play(`send b -> X:b B:b`).end()
}

func TestAHeldTopicKeepsAMessageUntilDeliveredEnough(t *testing.T) {
	play(t, dest.Rule{Hold: 2, MaxMessages: 2}, `
		send a
		join X   -> X:a
		send b c -> X:b c:q flup
		leave X
		join Y   -> Y:a Y:b
		join Z
		send d   -> Y+Z:d
		depth    -> 0`)
}

func TestResumingAHeldTopicRepeatsNothingAndReportsAGap(t *testing.T) {
	play(t, dest.Rule{Hold: 3}, `
		send a b
		purge          -> 2
		send e f
		join X since=e -> X:f
		join Y since=a -> gap Y:e Y:f`)
}

func TestResumingPastAHeldMessageIsNoDeliveryOfIt(t *testing.T) {
	play(t, dest.Rule{Hold: 2}, `
		join X
		send a -> X:a
		leave X
		send b
		join X since=a -> X:b
		join Y         -> Y:a Y:b
		depth          -> 0`)
}

func TestAHeldTopicReportsAGapOnlyForItsOwnMessages(t *testing.T) {
	play(t, dest.Rule{Hold: 1}, `
		join X
		send a -> X:a
		leave X
		send other to=elsewhere
		send b
		join X since=a -> X:b`)
	play(t, dest.Rule{Hold: 1}, `
		send a
		join X since=a
		send b         -> X:b
		join Y since=a -> gap`)
}

func TestResumingAHeldTopicUsesHistoryThatReachesFurther(t *testing.T) {
	play(t, dest.Rule{Hold: 1, History: 3}, `
		join X
		send a b -> X:a X:b
		leave X
		send c
		join X since=a -> X:b X:c
		depth          -> 0
		leave X
		send d e f g
		join X since=c -> X:d X:e X:f X:g`)
}

func TestLastNeverPassesOverAHeldMessage(t *testing.T) {
	play(t, dest.Rule{Hold: 1, History: 10}, `
		send a
		join X since=a
		send b        -> X:b
		join Y last=1 -> Y:a`)
}

func TestACopyForAFilteredReplayCountsUntilReleased(t *testing.T) {
	s := newStage(t, dest.Rule{History: 10, FilterHeader: "k"}).play(`
		send a k=1
		send b k=2
		send c k=1
		join X filter=1`)
	before := s.table.Memory.Used()
	audience, backlog, _ := s.table.Join(dest.Join{Name: "d", Filter: "1", Resume: true, Last: 10})
	during := s.table.Memory.Used()
	backlog.Pages[0].Release()
	if after := s.table.Memory.Used(); during <= before || after != before {
		t.Errorf("the budget went from %d to %d to %d", before, during, after)
	}
	s.table.Leave(audience)
	s.end()
}

func TestAHeldTopicIsPurgedALittleAtATime(t *testing.T) {
	play(t, dest.Rule{Hold: 2}, `
		send a b c
		purge most=2 -> 2
		join X       -> X:c
		purge most=2 -> 1
		join Y`)
	play(t, dest.Rule{Hold: 1, FilterHeader: "k"}, `
		send a b k=1
		send c d k=2
		purge most=3 -> 3
		depth        -> 1`)
}

func TestHeldMessagesExpire(t *testing.T) {
	play(t, dest.Rule{Hold: 1, DeadLetter: "dead"}, `
		send a life=1s
		send b
		send c life=2s
		wait 1s -> dead:a(expired)
		wait 1s
		join X  -> X:b dead:c(expired)`)
}

func TestHistoryResumesExactlyOrReportsAGap(t *testing.T) {
	play(t, dest.Rule{History: 3}, `
		send a b c d e
		join X since=b -> X:c X:d X:e
		join Y since=a -> gap Y:c Y:d Y:e
		join Z since=e
		join L last=2  -> L:d L:e
		join N
		send f         -> L+N+X+Y+Z:f`)
}

func TestHistoryRespectsFilters(t *testing.T) {
	play(t, dest.Rule{History: 10, FilterHeader: "k"}, `
		send a b k=1
		send c k=2
		send d k=1
		join X filter=1 since=a -> X:b X:d
		join Y filter=2 last=5  -> Y:c`)
}

func TestExpiredHistoryIsAGap(t *testing.T) {
	play(t, dest.Rule{History: 10, Expiry: time.Minute}, `
		send a b
		send c life=1s
		send d
		wait 1s
		join X since=a -> gap X:b X:d
		join Y since=c -> Y:d
		leave X
		leave Y
		wait 59s
		# The topic is forgotten, and still knows that it may have had more.
		exists         -> false
		join Z since=a -> gap`)
}

func TestATopicWithNoHistoryReportsWhatWasMissed(t *testing.T) {
	play(t, topic, `
		send a b
		join X since=a -> gap
		join Y since=b`)
}

func TestHistoryGivesWayTopicByTopic(t *testing.T) {
	play(t, dest.Rule{History: 10}, `
		send a b
		send c e to=other
		shed                    -> true
		join X since=a          -> gap
		join Y since=c to=other -> Y:e
		shed                    -> true
		shed                    -> false`)
}

func TestAReloadShortensHistory(t *testing.T) {
	s := newStage(t, dest.Rule{History: 10}).play(`send a b c`)
	s.reload(dest.Rule{History: 1})
	s.play(`join X since=a -> gap X:c`).end()
}

func TestAReplaySpansPagesAndOutlivesEviction(t *testing.T) {
	const n = 1000
	s := newStage(t, dest.Rule{History: n})
	for i := range n + 100 {
		s.play(fmt.Sprint("send ", i))
	}
	a, backlog, _ := s.table.Join(dest.Join{Name: "d", Resume: true, From: 300, Last: math.MaxInt})
	s.table.Leave(a)
	s.reload(topic)
	if s.table.Memory.Used() == 0 {
		t.Error("pages that are being replayed do not count")
	}
	next := uint64(300)
	for _, page := range backlog.Pages {
		for _, m := range page.Messages {
			if body := string(m.Frame().Body); m.ID != next || body != fmt.Sprint(next) {
				t.Fatalf("got id %d with %q, want %d", m.ID, body, next)
			}
			next++
		}
		page.Release()
	}
	if next != n+100 || backlog.Gap {
		t.Errorf("the replay ended before %d, with gap %v", next, backlog.Gap)
	}
	s.end()
}
