package dest_test

import (
	"testing"

	"xtomp/dest"
)

func TestAConsumerSeesPastWhatItDoesNotWant(t *testing.T) {
	play(t, queue, `
		send a b c=blue
		send d c=red
		send e c=blue
		consume X where=c='red' ack=each -> X:d
		send f c=red                     -> X:f
		nack X d                         -> X:d#2
		cancel X
		consume Y                        -> Y:f#2 Y:d#3 Y:a Y:b Y:e`)
}

func TestConsumersWithDifferentSelectorsTakeTurns(t *testing.T) {
	play(t, queue, `
		consume X
		consume Y where=n>0
		consume Z where=n=1
		send a n=1 -> X:a
		send b n=1 -> Y:b
		send c n=1 -> Z:c
		send d n=2 -> X:d
		send e n=2 -> Y:e
		send f n=2 -> X:f
		send g n=1 -> Z:g`)
}

func TestNoLocalLeavesOutTheConnectionsOwnMessages(t *testing.T) {
	play(t, queue, `
		send a from=X
		consume X nolocal=yes
		send b from=Y -> X:b
		send c from=X
		consume Y     -> Y:a Y:c`)
	play(t, topic, `
		join X nolocal=yes
		watch Y # nolocal=yes
		join Z
		send a from=X -> Z:a Y:a
		send b from=Y -> Z:b X:b`)
}

func TestPriorityOrdersABacklog(t *testing.T) {
	play(t, dest.Rule{Queue: true, Priority: true}, `
		send low priority=3
		send none
		send a priority=9
		send odd priority=high
		send b priority=99
		send least priority=-1
		consume X ack=each prefetch=1 -> X:a
		nack X a                      -> X:a#2
		cancel X
		peek      -> waiting:a#2 waiting:b waiting:none waiting:odd waiting:low waiting:least
		consume Y -> Y:a#3 Y:b Y:none Y:odd Y:low Y:least`)
	play(t, queue, `
		send a priority=1
		send b priority=9
		consume X -> X:a X:b`)
}

func TestADeclaredQueueHasItsOwnPriorities(t *testing.T) {
	play(t, queue, `
		declare priorities=5
		send none
		send one priority=1
		send five priority=5
		send nine priority=9
		consume X -> X:five X:nine X:one X:none`)
}

func TestAGroupStaysWithItsConsumerWhileOthersPass(t *testing.T) {
	play(t, queue, `
		consume X ack=each prefetch=1
		consume Y
		send a1 a2 JMSXGroupID=a -> X:a1
		send b1 JMSXGroupID=b    -> Y:b1
		send c                   -> Y:c
		ack X a1                 -> X:a2
		send a3 JMSXGroupID=a
		cancel X                 -> Y:a2#2 Y:a3`)
}

func TestAClosedGroupIsFreeForAnyone(t *testing.T) {
	play(t, queue, `
		consume X ack=each prefetch=1
		consume Y
		send a1 JMSXGroupID=a -> X:a1
		send a2 JMSXGroupID=a JMSXGroupSeq=-1
		send a3 a4 JMSXGroupID=a
		ack X a1              -> X:a2 Y:a3 Y:a4`)
}

func TestTheOldestExclusiveConsumerGetsEverything(t *testing.T) {
	play(t, queue, `
		consume P
		consume X exclusive=yes ack=client prefetch=2
		consume Y exclusive=yes
		send a b c -> X:a X:b
		cancel X   -> Y:a#2 Y:b#2 Y:c
		cancel Y
		send d     -> P:d`)
}

func TestABrowserTakesNothingAndMarksTheEnd(t *testing.T) {
	play(t, queue, `
		show browser
		send a b c
		consume B browse=yes window=1 stalled=yes ack=each -> B:a
		holds B a                     -> false
		consume X ack=each prefetch=2 -> X:a X:b
		write B                       -> B:c B:,browser=end
		send d
		write B
		depth                         -> 4
		consume C browse=yes where=n=1 -> C:,browser=end`)
}

func TestNewMessagesOfHigherPriorityHideNoOldOneFromABrowser(t *testing.T) {
	play(t, dest.Rule{Queue: true, Priority: true}, `
		show browser
		send a priority=9
		send b priority=0
		consume B browse=yes window=1 stalled=yes -> B:a
		send c priority=9
		write B -> B:b B:,browser=end`)
}

func TestAPatternConsumesFromOldAndNewQueues(t *testing.T) {
	play(t, queue, `
		send a b to=q.old
		consume X to=q.* ack=client prefetch=3 -> X:a X:b
		send z to=q.too.deep
		send c d to=q.new  -> X:c
		ack X b            -> X:d
		exists to=q.old    -> false
		cancel X
		consume Y to=q.new -> Y:c#2 Y:d#2`)
}

func TestPatternsTakeTurnsAtAQueueThatComesAndGoes(t *testing.T) {
	play(t, dest.Rule{Queue: true, DropUnheard: true}, `
		consume X to=#
		consume Y to=#
		send a -> X:a
		send b -> Y:b
		exists -> false`)
}

func TestAPatternConsumesOnlyWhatItsViewerMayRead(t *testing.T) {
	s := newStage(t, queue)
	allowed := "ann"
	s.table.MayRead = func(viewer any, _ string) bool { return viewer == allowed }
	s.play(`
		consume A to=# viewer=ann ack=each prefetch=1
		consume B to=# viewer=bob
		send a b -> A:a`)
	allowed = "bob"
	s.table.Review(nil, true)
	s.play(`ack A a -> B:b`).end()
}

func TestANackMayCoverOneMessageUnderClientAcks(t *testing.T) {
	play(t, queue, `
		consume X ack=client nackone=yes
		send a b c -> X:a X:b X:c
		reject X b
		holds X a  -> true
		holds X b  -> false
		ack X c
		depth      -> 0`)
}

func TestASharedQueueHasNoPolicy(t *testing.T) {
	play(t, dest.Rule{Queue: true, Borrowed: true}, `
		consume X where=a=1     -> syntax
		consume X exclusive=yes -> syntax
		declare length=1        -> syntax
		send a delay=1s         -> a:syntax`)
}

func TestSelectorsPickATopicsMessages(t *testing.T) {
	play(t, dest.Rule{History: 10}, `
		join P
		join X where=n=1
		join Y where=n~=~1
		join Z where=1=n
		watch W # where=n>1
		send a b n=1 -> P:a P:b X+Y:a X+Y:b Z:a Z:b
		send c n=2   -> P:c W:c
		send d n=1   -> P:d X+Y:d Z:d
		send e       -> P:e
		join L where=n=1 last=2  -> L:b L:d
		join S where=n=2 since=a -> S:c`)
	play(t, dest.Rule{Hold: 1}, `join X where=n=1 -> syntax`)
}

func TestAWithheldMessageReturnsWhateverTheAckMode(t *testing.T) {
	for _, mode := range []string{"auto", "client", "each"} {
		play(t, queue, `
			consume X stalled=yes ack=`+mode+`
			send a b c   -> X:a X:b X:c
			withhold X b -> X:b#2
			withhold X b
			wait 10ms    -> X:b#3`)
	}
}
