package dest_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"xtomp/dest"
	"xtomp/internal/work"
)

// newBroker makes names that start with q queues, and the others topics.
func newBroker(t testing.TB, topics dest.Rule) *stage {
	s := newStage(t, topics)
	s.rules.Add("q*", &dest.Rule{Queue: true, Template: true})
	return s
}

func TestASubscriptionQueueCollectsWhileNobodyAttends(t *testing.T) {
	newBroker(t, topic).play(`
		send early
		consume X to=sub feed=d ack=each
		send a      -> X:a
		cancel X
		send b
		consume Y to=sub feed=d -> Y:a#2 Y:b
		cancel Y
		delete to=sub
		send c
		exists      -> false
		consume Z to=sub feed=d`).end()
}

func TestOneConnectionAcknowledgesItsTwoCopiesApart(t *testing.T) {
	newBroker(t, topic).play(`
		consume X1 to=one feed=d ack=each
		consume X2 to=two feed=# ack=each
		send a       -> X1:a X2:a
		ack X2 a
		depth to=one -> 1
		depth to=two -> 0`).end()
}

func TestASharedSubscriptionEndsWithItsLastConsumer(t *testing.T) {
	newBroker(t, topic).play(`
		consume X to=sub feed=d auto=yes ack=each
		consume Y to=sub feed=* auto=yes ack=each
		send a b      -> X:a Y:b
		cancel X      -> Y:a#2
		cancel Y
		exists to=sub -> false`).end()
}

func TestANewFeedStartsASoleSubscriptionAfresh(t *testing.T) {
	newBroker(t, topic).play(`
		consume X to=sub feed=d sole=yes
		consume Y to=sub feed=d sole=yes -> blocked
		delete to=sub                    -> blocked
		cancel X
		send a n=1
		consume Y to=sub feed=d sole=yes where=n=1
		send b n=2
		send c n=1 -> Y:c
		cancel Y
		send e n=1
		consume Z to=sub feed=other sole=yes
		send f n=1`).end()
}

func TestAFullSubscriptionQueueLosesItsOldestAndSaysSo(t *testing.T) {
	newBroker(t, dest.Rule{MaxMessages: 2, DeadLetter: "qdead"}).play(`
		show dropped
		declare to=sub feed=d
		send a b c e -> qdead:a(maxlen) qdead:b(maxlen)
		consume X to=sub window=1 stalled=yes -> X:c,dropped=2
		# That never reached a socket, so the count must outlive it.
		cancel X
		send f                    -> qdead:c(maxlen)
		consume Y to=sub ack=each -> Y:e,dropped=3 Y:f
		send g                    -> qdead:g(maxlen)
		ack Y e
		send h                    -> Y:h,dropped=1`).end()
}

func TestADropCountIsCarriedOnUntilItIsWhollyWritten(t *testing.T) {
	const start = `
		show dropped
		declare to=sub feed=d
		send a b
		`
	newBroker(t, dest.Rule{MaxMessages: 1}).play(start + `consume X to=sub ack=each stalled=yes -> X:b,dropped=1
		cancel X partial=yes
		send c
		consume Y to=sub -> Y:c,dropped=2`).end()
	newBroker(t, dest.Rule{MaxMessages: 1}).play(start + `consume X to=sub ack=each -> X:b,dropped=1
		cancel X
		send c
		consume Y to=sub -> Y:c,dropped=1`).end()
}

func TestASubscriptionQueueDoesNotGrowPastTheBudget(t *testing.T) {
	s := newBroker(t, topic).play(`
		declare to=sub feed=d
		send a b c`)
	s.table.Memory.SetLimit(100)
	s.play(`
		send e
		peek to=sub -> waiting:b waiting:c waiting:e`).end()
}

func TestFeedingIsNoUseOfAnIdleSubscription(t *testing.T) {
	newBroker(t, dest.Rule{IdleExpiry: time.Minute}).play(`
		declare to=sub feed=d
		wait 59s
		send a
		wait 1s
		exists to=sub -> false
		exists        -> false`).end()
}

func TestAFeedObeysItsFilterAndNoLocal(t *testing.T) {
	newBroker(t, dest.Rule{FilterHeader: "k"}).play(`
		consume X to=sub feed=d filter=1 nolocal=yes
		send a k=2
		send b k=1 from=X
		send c k=1 from=Y -> X:c
		cancel X
		consume Y to=sub feed=d filter=1 nolocal=yes
		send e k=1 from=Y
		send f k=1 from=X -> Y:f`).end()
	newBroker(t, dest.Rule{Hold: 1}).play(`
		consume X to=sub feed=d -> syntax
		exists to=sub           -> false`).end()
}

func TestAVirtualTopicReaddressesItsCopies(t *testing.T) {
	newBroker(t, topic).play(`
		show destination original-destination
		send direct to=q
		consume X to=q feed=d virtual=yes -> X:direct,destination=q
		send a original-destination=lie   -> X:a,destination=q,original-destination=d`).end()
}

func TestAQueueIsNoWayRoundTheAccessRules(t *testing.T) {
	s := newBroker(t, topic)
	s.table.MayRead = func(viewer any, name string) bool { return name != "secret" && name != "#" || viewer == "ann" }
	s.play(`
		consume A to=q1 feed=secret viewer=ann
		consume B to=q1 viewer=bob           -> blocked
		consume B to=q1 feed=open viewer=bob -> blocked
		consume B to=q2 feed=open viewer=bob
		consume C to=q2 feed=secret viewer=ann -> blocked
		consume C to=q3 feed=# viewer=ann
		consume D to=q3 viewer=bob           -> blocked
		consume W to=* viewer=bob
		declare to=q4 feed=secret viewer=ann virtual=yes
		send a to=secret                     -> A:a C:a
		declare to=mine feed=open user=ann
		consume E to=mine user=bob           -> blocked
		delete to=mine user=bob              -> blocked`)
	if err := s.table.Recheck(&s.consumers["A"].Consumer, "bob"); err == nil {
		t.Error("a consumer who has lost the right to read the topic may stay")
	}
	s.end()
}

func TestTheFirstDeclarationFixesTheArguments(t *testing.T) {
	newBroker(t, topic).play(`
		declare X to=q length=2
		exists to=q             -> true
		declare Y to=q length=3 -> precondition_failed
		declare Y to=q          -> precondition_failed
		declare Y to=q length=2
		declare Y to=q
		declare to=d            -> syntax`).end()
}

func TestMaxLengthBoundsOnlyWhatWaits(t *testing.T) {
	play(t, queue, `
		declare length=2 dead=dead
		consume X ack=each prefetch=1
		send a b c e -> X:a dead:b(maxlen)
		cancel X     -> dead:a(maxlen)
		peek         -> waiting:c waiting:e`)
	play(t, queue, `
		declare length=-1
		send a
		consume X
		send b -> X:b`)
}

func TestArgumentsNeverLoosenARule(t *testing.T) {
	s := newStage(t, dest.Rule{Queue: true, Expiry: time.Minute, MaxMessages: 1}).play(`
		declare ttl=1h length=5 idle=2h
		send a b -> b:q flup
		wait 1m
		depth    -> 0`)
	s.reload(queue)
	s.play(`
		send c e
		wait 59m
		depth  -> 2
		wait 1m
		depth  -> 0
		wait 1h
		exists -> false`).end()
}

func TestAnExclusiveQueueEndsWithItsConnection(t *testing.T) {
	play(t, queue, `
		declare X locked=yes
		declare Y -> resource_locked
		consume Y -> resource_locked
		send a b
		consume X ack=each prefetch=1 -> X:a
		disconnect X
		cancel X
		exists    -> false`)
}

func TestACommitToAQueueThatWasDeletedKeepsNothing(t *testing.T) {
	play(t, queue, `
		declare
		reserve a
		delete
		commit a
		exists -> false`)
}

func TestBuryDecidesWhereADeadLetterGoes(t *testing.T) {
	s := newStage(t, queue)
	s.table.Bury = func(d dest.Death) string {
		if _, keep := d.Message.Header("keep"); !keep {
			return ""
		}
		d.Frame.Add("from", d.From)
		return "graveyard"
	}
	s.play(`
		show from
		send a life=1s
		send b life=1s keep=yes
		wait 1s           -> graveyard:b(expired)
		peek to=graveyard -> waiting:b,from=d`).end()
}

func TestViewersShareAPatternOnlyIfNoneWouldSeeTooMuch(t *testing.T) {
	s := newBroker(t, topic)
	s.table.MayRead = func(viewer any, name string) bool { return viewer != "guest" || name == "open" }
	s.play(`
		consume G to=sub feed=# viewer=guest
		consume A to=sub feed=# viewer=ann -> blocked
		send a to=secret
		cancel G
		consume A to=sub feed=# viewer=ann
		consume B to=sub feed=# viewer=bob
		consume H to=sub feed=# viewer=guest -> blocked
		send b c to=secret                   -> A:b B:c`).end()
}

func TestViewersShareAFilterThatEachMayRead(t *testing.T) {
	s := newBroker(t, dest.Rule{FilterHeader: "k"})
	s.table.MayRead = func(viewer any, _ string) bool {
		j := viewer.(dest.Join)
		return (j.Viewer == "cy") == (j.Filter == "2")
	}
	s.play(`
		consume A to=q feed=d filter=1 viewer=ann
		consume B to=q feed=d filter=1 viewer=bob
		consume C to=q feed=d filter=2 viewer=cy -> blocked
		consume C to=q viewer=cy                 -> blocked`).end()
}

func TestANewFeedStartsWithTheLatestValues(t *testing.T) {
	newBroker(t, dest.Rule{LastValueHeader: "k"}).play(`
		show retained
		send a k=1
		send b k=2
		consume X to=sub feed=d           -> X:a,retained=true X:b,retained=true
		consume Y to=sub feed=d
		consume Z to=two feed=# where=k=2 -> Z:b,retained=true
		send c k=1                        -> X:c`).end()
}

func TestADeclarationThatOnlyAgreesCannotBeTheFirst(t *testing.T) {
	play(t, queue, `
		declare X dead=mine agrees=yes -> blocked
		exists                         -> false
		declare Y dead=mine
		declare X dead=mine agrees=yes`)
}

func TestAFedQueueKeepsItsOwnRuleUnderTheTopicsLimits(t *testing.T) {
	s := newStage(t, dest.Rule{MaxMessages: 2})
	s.rules.Add("q.*", &dest.Rule{Queue: true, Template: true, Priority: true, MaxMessages: 9})
	s.play(`
		declare to=q.a feed=d
		declare to=sub feed=d
		send a b
		send c priority=9
		consume X to=# -> X:c X:b`).end()
}

func TestAMessageThatCannotFitAFedQueueDisplacesNone(t *testing.T) {
	// Each text is under the limit. The memory of the first is not, and the second's leaves none for the queue itself.
	for _, size := range []int{98_500, 95_000} {
		newBroker(t, dest.Rule{MaxBytes: 99_000}).play(`
			declare to=sub feed=d
			send a b
			send ` + strings.Repeat("x", size) + `
			peek to=sub -> waiting:a waiting:b`).end()
	}
}

func TestAnUnscreenedConsumerCannotStayToReadByAnothersRights(t *testing.T) {
	s, readsAll := newBroker(t, topic), map[any]bool{"first": true}
	s.table.MayRead = func(viewer any, name string) bool { return readsAll[viewer] || name == "open" }
	s.play(`
		consume X to=sub feed=open user=ann viewer=first
		consume Y to=sub feed=# user=ann viewer=first
		consume Z to=sub feed=# user=ann viewer=second`)
	readsAll["first"] = false
	if s.table.Recheck(&s.consumers["X"].Consumer, "first") == nil {
		t.Error("it would be given all that the pattern matches, once the second viewer may read that")
	}
	if err := s.table.Recheck(&s.consumers["Z"].Consumer, "second"); err != nil {
		t.Errorf("a screened consumer was refused: %v", err)
	}
	s.end()
}

func TestACancelDoesNotTryEveryConsumerForEveryFeed(t *testing.T) {
	const feeds = 90
	s, meter := newBroker(t, topic), new(work.Meter)
	for i := range feeds {
		s.play(fmt.Sprintf("consume X%d to=sub feed=d%d viewer=ann", i, i))
	}
	s.table.SetMeter(meter)
	if s.table.Cancel(&s.consumers["X0"].Consumer, false, false); meter.Spent() > 20*feeds {
		t.Errorf("it took an effort of %d", meter.Spent())
	}
}
