package loop_test

import (
	"fmt"
	"strings"
	"testing"

	"xtomp/internal/stomptest"
)

func TestRequestAndReply(t *testing.T) {
	withEachLoopCount(t, "read /queue/ask; write /queue/ask;", func(_ *testing.T, b *stomptest.Broker) {
		responder := b.Connect().Subscribe("0", "/queue/ask")
		subscribed, bare := b.Connect().Subscribe("mine", "/temp-queue/x"), b.Connect()
		for requester, subscription := range map[*stomptest.Client]string{subscribed: "mine", bare: "/temp-queue/x"} {
			requester.Write(stomptest.Send("/queue/ask", "question", "reply-to:/temp-queue/x"))
			responder.Send(responder.Message("question").Get("reply-to"), "for "+subscription, "correlation-id:7")
			requester.Message("for "+subscription, "subscription:"+subscription, "correlation-id:7")
		}
	})
}

func TestTemporaryQueueIsPrivate(t *testing.T) {
	withEachLoopCount(t, "", func(_ *testing.T, b *stomptest.Broker) {
		requester, responder := b.Connect().Subscribe("0", "/temp-queue/x"), b.Connect().Subscribe("0", "memq")
		requester.Send("memq", "", "reply-to:/temp-queue/x")
		name := responder.Message("").Get("reply-to")

		other := b.Connect().Subscribe("0", "/temp-queue/x")
		other.Send("/temp-queue/x", "its own")
		other.Message("its own")
		for _, frame := range []string{stomptest.Subscribe("1", name), stomptest.Send(name+"y", "guessed")} {
			c := b.Connect()
			c.Write(frame)
			c.Refused("destination unknown")
		}
		other.Send(name, "from anyone who was given the name")
		requester.Message("from anyone who was given the name")

		requester.Do("DISCONNECT")
		requester.Closed()
		responder.Send(name, "late, and no fault of the responder")
	})
}

func TestOrdinaryReplyToIsLeftAlone(t *testing.T) {
	t.Parallel()
	c := stomptest.Start(t, "").Connect().Subscribe("0", "memq")
	c.Send("memq", "", "reply-to:/queue/answers")
	c.Message("", "reply-to:/queue/answers")
}

func TestTemporaryQueueTakesAcks(t *testing.T) {
	withEachLoopCount(t, "", func(_ *testing.T, b *stomptest.Broker) {
		c := b.Connect().Subscribe("0", "/temp-queue/x", individually, "prefetch-count:1")
		c.SendEach("/temp-queue/x", "a", "b")
		c.Do("NACK", ackOf(c.Message("a")))
		c.Do("ACK", ackOf(c.Message("a", "redelivered:true")))
		c.Message("b")
	})
}

func TestTemporaryQueueIsUnsubscribedByItsName(t *testing.T) {
	t.Parallel()
	c := stomptest.Start(t, "").Connect().Subscribe("0", "/temp-queue/x")
	c.Do("UNSUBSCRIBE", "destination:/temp-queue/x")
	c.Write(stomptest.Send("/temp-queue/x", "a"))
	c.Message("a", "subscription:/temp-queue/x")
}

func TestCommittedReplyNeedsRoomOnlyOnce(t *testing.T) {
	withEachLoopCount(t, "compat on; max_memory 2m;", func(_ *testing.T, b *stomptest.Broker) {
		requester, responder := b.Connect().Subscribe("0", "/temp-queue/x"), b.Connect().Subscribe("0", "memq")
		answer := strings.Repeat("x", 800<<10) // over half of what may be stored
		responder.Write(transaction(answer, askFor(requester, responder)))
		responder.Do("COMMIT", inTx)
		requester.Message(answer)
	})
}

// askFor sends a request and returns the name that the responder sees as reply-to.
func askFor(requester, responder *stomptest.Client) string {
	requester.Send("memq", "", "reply-to:/temp-queue/x")
	return responder.Message("").Get("reply-to")
}

const repliesBlock = "destination { name memq; min_delivery 1; } destination { name /temp-queue/*; %s }"

func TestRepliesTakeTheirLimitsFromTheConfig(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, fmt.Sprintf(repliesBlock, "max_message_size 2m;"))
	requester, responder := b.Connect(), b.Connect().Subscribe("0", "memq")
	name, large := askFor(requester, responder), strings.Repeat("x", 2<<20)
	responder.Send(name, large)
	requester.Message(large)
	responder.Write(stomptest.Send(name, large+"x"))
	responder.Refused("msg flup")
}

func TestRepliesLeftLyingCostTheRequesterNotTheResponder(t *testing.T) {
	withEachLoopCount(t, fmt.Sprintf(repliesBlock, "max_messages 2;"), func(_ *testing.T, b *stomptest.Broker) {
		requester, responder := b.Connect().Subscribe("0", "/temp-queue/x", individually), b.Connect().Subscribe("0", "memq")
		name := askFor(requester, responder)
		responder.SendEach(name, "a", "b")
		requester.Messages("a", "b")
		responder.SendEach(name, "one too many", "late")
		requester.Refused("slow consumer")
	})
}
