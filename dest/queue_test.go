package dest_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"xtomp/dest"
)

var queue = dest.Rule{Queue: true}

func TestAQueueHoldsMessagesUntilAConsumerComes(t *testing.T) {
	play(t, queue, `
		send a b
		peek      -> waiting:a waiting:b
		consume X -> X:a X:b
		depth     -> 0`)
}

func TestConsumersTakeTurns(t *testing.T) {
	play(t, queue, `
		consume X
		consume Y
		send a b c -> X:a X:c Y:b
		send d     -> Y:d
		cancel X
		send e f   -> Y:e Y:f`)
}

func TestPrefetchBoundsWhatIsUnacknowledged(t *testing.T) {
	play(t, queue, `
		consume X ack=each prefetch=2
		send a b c d -> X:a X:b
		ack X b      -> X:c
		ack X b
		depth        -> 3`)
}

func TestAClientAckCoversEarlierDeliveriesNotLowerIDs(t *testing.T) {
	play(t, queue, `
		consume X ack=client
		send a b c -> X:a X:b X:c
		nack X a   -> X:a#2
		ack X c
		cancel X
		consume Y  -> Y:a#3`)
}

func TestAnIDThatTheConnectionDoesNotHoldIsIgnored(t *testing.T) {
	play(t, queue, `
		consume X ack=each prefetch=1
		send a -> X:a
		consume Y ack=each
		ack Y a
		nack Y a
		depth  -> 1`)
}

func TestMessagesReturnToTheFrontInTheirOrder(t *testing.T) {
	play(t, queue, `
		consume X ack=client prefetch=3
		send a b c d -> X:a X:b X:c
		nack X b     -> X:a#2 X:b#2
		cancel X
		consume Y    -> Y:c#2 Y:a#3 Y:b#3 Y:d`)
}

func TestAnAutoConsumerIsServedAsItsSocketTakes(t *testing.T) {
	play(t, queue, `
		consume X window=1 stalled=yes
		send a b c -> X:a
		write X    -> X:b
		# b was never written, so it is no redelivery.
		cancel X
		consume Y  -> Y:b Y:c`)
}

func TestAPartlyWrittenMessage(t *testing.T) {
	const start = `
		consume X stalled=yes
		send a -> X:a
		consume Y
	`
	t.Run("returns as delivered if its consumer is cut", func(t *testing.T) {
		play(t, queue, start+`cancel X partial=yes -> Y:a#2`)
	})
	t.Run("is done with if it is finished", func(t *testing.T) {
		play(t, queue, start+`
			cancel X partial=yes finishing=yes
			write X
			depth -> 0`)
	})
	t.Run("returns if it is never finished", func(t *testing.T) {
		play(t, queue, start+`
			cancel X partial=yes finishing=yes
			cancel X partial=yes -> Y:a#2`)
	})
}

func TestMaxMessagesCountsWaitingAndUnacknowledged(t *testing.T) {
	play(t, dest.Rule{Queue: true, MaxMessages: 2}, `
		consume X ack=each prefetch=1
		send a b c -> X:a c:q flup
		ack X a    -> X:b
		send d e   -> e:q flup`)
}

func TestAQueueRefusesWhatMemoryCannotHold(t *testing.T) {
	s := newStage(t, queue).play(`send a`)
	s.table.Memory.SetLimit(s.table.Memory.Used() * 4 / 3)
	s.play(`
		send b    -> b:q flup
		consume X -> X:a`).end()
}

func TestAQueueMayDropWhatNobodyHears(t *testing.T) {
	play(t, dest.Rule{Queue: true, DropUnheard: true}, `
		send a
		consume X
		send b -> X:b`)
}

func TestAFilteredQueueHasALineForEachValue(t *testing.T) {
	play(t, dest.Rule{Queue: true, FilterHeader: "k", MaxMessages: 2}, `
		send a k=1
		send b k=2
		send c k=3         -> c:q flup
		send d             -> d:syntax
		consume X filter=2 -> X:b
		consume Y filter=1 -> Y:a`)
}

func TestLaterNacksBackOffWhileOthersPass(t *testing.T) {
	s := newStage(t, queue).play(`
		consume X ack=each prefetch=1
		send a b -> X:a
		nack X a -> X:a#2
		nack X a -> X:b
		ack X b
		wait 9ms
		wait 1ms -> X:a#3`)
	for i, ms := range []int{20, 40, 80, 160, 320, 640, 1280, 2560, 5000, 5000} {
		s.play(fmt.Sprintf("nack X a\n wait %dms\n wait 1ms -> X:a#%d", ms-1, i+4))
	}
	s.end()
}

func TestTheEarlierExpiryCounts(t *testing.T) {
	play(t, dest.Rule{Queue: true, Expiry: time.Minute}, `
		send a life=1h
		send b life=1s
		wait 999ms
		peek     -> waiting:a waiting:b
		wait 1ms
		peek     -> waiting:a
		wait 59s
		exists   -> false`)
}

func TestAMessageDoesNotExpireInAConsumersHands(t *testing.T) {
	play(t, dest.Rule{Queue: true, DeadLetter: "dead"}, `
		consume X ack=each
		send a life=1s -> X:a
		wait 1m
		nack X a       -> dead:a(expired)`)
}

func TestDeadLetters(t *testing.T) {
	s := newStage(t, dest.Rule{Queue: true, MaxDeliveries: 2, DeadLetter: "dead"}).play(`
		send a life=1s
		wait 1s    -> dead:a(expired)
		consume X ack=each
		send b c   -> X:b X:c
		reject X b -> dead:b(rejected)
		nack X c   -> X:c#2
		cancel X   -> dead:c(max-deliveries)
		# A dead letter is not passed on a second time.
		consume Y ack=each to=dead -> Y:a Y:b Y:c
		reject Y a
		cancel Y
		depth to=dead -> 2`)
	if from, _ := s.table.Peek("dead", 1)[0].Frame().Get("original-destination"); string(from) != "d" {
		t.Errorf("original-destination is %q", from)
	}
	if counts := s.table.Counts; counts.Expired != 1 || counts.Discarded != 1 {
		t.Errorf("counted %+v, want one expired and one discarded", counts)
	}
	s.end()
}

func TestAnIdleQueueIsDeletedWithItsContents(t *testing.T) {
	play(t, dest.Rule{Queue: true, IdleExpiry: time.Minute}, `
		consume X ack=each
		send a -> X:a
		wait 1h
		cancel X
		wait 59s
		send b
		wait 59s
		depth  -> 2
		wait 1s
		exists -> false`)
}

func TestAQueueIsNotIdleWhileAPatternConsumesIt(t *testing.T) {
	play(t, dest.Rule{Queue: true, IdleExpiry: time.Minute}, `
		consume X to=# ack=each prefetch=1
		send a b -> X:a
		wait 1h
		ack X a  -> X:b
		cancel X
		wait 1m
		exists   -> false`)
}

func TestOnlyAUseRestartsTheIdleTime(t *testing.T) {
	rule := dest.Rule{Queue: true, IdleExpiry: time.Minute, DedupWindow: 10 * time.Second}
	s := newStage(t, rule).play(`
		send a dedup-id=1
		send b life=20s
		wait 30s`)
	s.reload(rule)
	s.play(`
		wait 30s
		exists -> false`).end()
}

func TestAnIdleQueueThatCannotGoYetSetsNoTimer(t *testing.T) {
	s := newStage(t, dest.Rule{Queue: true, IdleExpiry: time.Second}).play(`
		consume X stalled=yes
		send a -> X:a
		cancel X partial=yes finishing=yes
		wait 1s`)
	if due := s.table.Due(); due != 0 {
		t.Errorf("a timer is due at %v", due)
	}
	s.play(`
		write X
		exists -> false`).end()
}

func TestReservedRoomIsKeptForItsCommit(t *testing.T) {
	play(t, dest.Rule{Queue: true, MaxMessages: 3}, `
		reserve a b c d -> q flup
		exists          -> false
		reserve c d
		send a b        -> b:q flup
		reserve e       -> q flup
		commit c d
		consume X       -> X:a X:c X:d
		reserve e f g
		unreserve
		send e          -> X:e`)
}

func TestARepeatInACommitNeedsNoRoom(t *testing.T) {
	play(t, dest.Rule{Queue: true, MaxMessages: 1, DedupWindow: time.Minute}, `
		reserve a a dedup-id=1
		commit a a dedup-id=1
		reserve a dedup-id=1
		commit a dedup-id=1
		reserve b dedup-id=2 -> q flup
		reserve c            -> q flup
		consume X            -> X:a`)
}

func TestACommitNeedsRoomOnlyForWhatIsStored(t *testing.T) {
	play(t, dest.Rule{Queue: true, MaxMessages: 2, DedupWindow: time.Minute}, `
		send a dedup-id=1
		reserve a dedup-id=1
		reserve b
		commit a dedup-id=1
		commit b
		consume X -> X:a X:b`)
	play(t, dest.Rule{Queue: true, MaxMessages: 1, DropUnheard: true}, `
		reserve a b
		commit a b
		depth -> 0`)
	play(t, dest.Rule{Hold: 1, MaxMessages: 1, FilterHeader: "k"}, `
		join X filter=1
		reserve a b k=2 -> q flup
		reserve a b k=1
		commit a b k=1  -> X:a X:b`)
}

func TestMessagesThatComeExpiredTakeNoRoomFromAWaitingConsumer(t *testing.T) {
	play(t, dest.Rule{Queue: true, MaxMessages: 2}, `
		consume X
		send a b c d e life=-1ms
		send f g h -> X:f X:g h:q flup`)
}

func TestAFleetingMessageReachesOnlyAWaitingConsumer(t *testing.T) {
	play(t, queue, `
		send a life=fleeting
		wait 1ms
		consume X
		send b life=fleeting -> X:b`)
}

func TestAMessageCountsUntilWrittenEvenIfAcknowledged(t *testing.T) {
	s := newStage(t, queue).play(`consume X ack=each stalled=yes`)
	empty := s.table.Memory.Used()
	for _, end := range []string{"write X", "cancel X"} {
		s.play(`
			send a -> X:a
			ack X a
			depth  -> 0`)
		if unwritten := s.table.Memory.Used(); unwritten <= empty || s.play(end).table.Memory.Used() > empty {
			t.Errorf("the budget went from %d to %d, and after %s is %d", empty, unwritten, end, s.table.Memory.Used())
		}
	}
	s.end()
}

func TestACommitIsNotRefusedForMemory(t *testing.T) {
	s := newStage(t, queue).play(`reserve a`)
	s.table.Memory.SetLimit(0)
	s.play(`
		commit a
		depth -> 1`).end()
}

func TestPurgeLeavesConsumersWhatTheyHold(t *testing.T) {
	play(t, queue, `
		consume X ack=each prefetch=1
		send a b c -> X:a
		purge      -> 2
		nack X a   -> X:a#2`)
}

func TestABorrowedMessageRestsOnlyAfterARepeatedNack(t *testing.T) {
	s := newStage(t, dest.Rule{Queue: true, Borrowed: true}).play("consume X ack=each")
	msgs := s.messages(parseArguments([]string{"first", "third", "cancelled"}))
	msgs[1].Deliveries, msgs[2].Deliveries = 2, 2
	if _, err := s.table.Publish([]byte("d"), msgs); err != nil {
		t.Fatal(err)
	}
	c := s.consumers["X"]
	s.table.Nack(c.Connection, 0, true)
	s.table.Nack(c.Connection, 1, true)
	s.table.Cancel(&c.Consumer, false, false)
	want := []dest.Release{{ID: 0, Returned: true}, {ID: 1, Returned: true, Delay: 20 * time.Millisecond}, {ID: 2, Returned: true}}
	if got := s.table.Effects.Released; !slices.Equal(got, want) {
		t.Errorf("released %+v, want %+v", got, want)
	}
}
