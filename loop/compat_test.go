package loop_test

import (
	"slices"
	"strings"
	"testing"

	"xtomp/internal/stomptest"
)

func TestVersionNegotiation(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "compat on;")
	for offer, version := range map[string]string{
		"host:none": "1.0", "accept-version:1.0": "1.0", "accept-version:1.1,1.0": "1.1", "accept-version:1.0,1.2,2.0": "1.2",
	} {
		c := b.Dial()
		c.Write(stomptest.Encode("CONNECT", "", offer))
		c.Next("CONNECTED", "version:"+version)
	}
	c := b.Dial()
	c.Write(stomptest.Encode("CONNECT", "", "accept-version:2.0"))
	c.Refused("syntax", "version:1.0,1.1,1.2")
}

func TestHeaderValuesCrossVersions(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "compat on;")
	// Each row is one value, as each version that can express it writes it.
	for name, written := range map[string]map[string]string{
		"colon":     {"1.0": "a:b", "1.1": `a\cb`, "1.2": `a\cb`},
		"backslash": {"1.0": `C\new`, "1.1": `C\\new`, "1.2": `C\\new`},
		"line feed": {"1.1": `a\n\nforged\c1`, "1.2": `a\n\nforged\c1`},
		"return":    {"1.1": "a\rb", "1.2": `a\rb`},
	} {
		for from, sent := range written {
			for _, to := range []string{"1.0", "1.1", "1.2"} {
				for _, destination := range []string{"memtop", "memq"} {
					c := b.Connect("accept-version:"+to).Subscribe("0", destination)
					b.Connect("accept-version:"+from).Send(destination, "body", "k:"+sent, "after:intact")
					f := c.Message("body", "after:intact", "forged")
					if want, expressible := written[to]; expressible && f.Get("k") != want {
						t.Errorf("%s from %s to %s: got %q, want %q", name, from, to, f.Get("k"), want)
					}
					c.Do("DISCONNECT")
				}
			}
		}
	}
}

func TestEachVersionAcknowledgesInItsOwnForm(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "compat on;")
	for version, form := range map[string]string{"1.0": "message-id:", "1.1": "subscription:memq message-id:", "1.2": "id:"} {
		c := b.Connect("accept-version:" + version)
		c.Do("SUBSCRIBE", "destination:memq", "ack:client")
		c.Send("memq", version)
		c.Do("ACK", strings.Fields(form+c.Message(version).Get("message-id"))...)
		c.Do("DISCONNECT")
		holdsOnly(b, "memq")
	}
}

const inTx = "transaction:t"

// transaction returns a BEGIN and a SEND to each destination.
func transaction(body string, destinations ...string) string {
	frames := stomptest.Encode("BEGIN", "", inTx)
	for _, name := range destinations {
		frames += stomptest.Send(name, body, inTx)
	}
	return frames
}

func TestCommitAndAbort(t *testing.T) {
	withEachLoopCount(t, "compat on;", func(_ *testing.T, b *stomptest.Broker) {
		queues := series("/queue/", 12)
		c, watcher := b.Connect(), b.Connect().Subscribe("0", "memtop")
		all := append([]string{"memtop"}, queues...)
		c.Write(transaction("aborted", all...), stomptest.Encode("ABORT", "", inTx), transaction("committed", all...))
		c.Send("memtop", "outside")
		c.Send(queues[0], "outside")
		c.Do("COMMIT", inTx)
		c.Write(transaction("abandoned", all...))
		c.CloseWrite()
		c.Closed()

		b.Connect().Send("memtop", "end")
		watcher.Messages("outside", "committed", "end")
		holdsOnly(b, queues[0], "outside", "committed")
		for _, name := range queues[1:] {
			holdsOnly(b, name, "committed")
		}
	})
}

func TestTransactionCoversAckAndNack(t *testing.T) {
	withEachLoopCount(t, "compat on;", func(_ *testing.T, b *stomptest.Broker) {
		c := b.Connect().Subscribe("0", "memq", individually)
		c.SendEach("memq", "aborted", "acked", "nacked")
		got := c.Messages("aborted", "acked", "nacked")
		c.Write(transaction(""), stomptest.Encode("ACK", "", ackOf(got[0]), inTx), stomptest.Encode("ABORT", "", inTx),
			transaction(""), stomptest.Encode("ACK", "", ackOf(got[1]), inTx), stomptest.Encode("NACK", "", ackOf(got[2]), inTx))
		c.Send("memq", "before the commit")
		c.Do("COMMIT", inTx)
		c.Do("ACK", ackOf(c.Message("before the commit")))
		c.Message("nacked", "redelivered:true")
		c.Do("DISCONNECT")
		holdsOnly(b, "memq", "aborted", "nacked")
	})
}

func TestCommitHappensWholeOrNotAtAll(t *testing.T) {
	const directives = "compat on; destination { name /queue/*; min_delivery 1; max_messages 2; } destination { name t; }"
	withEachLoopCount(t, directives, func(_ *testing.T, b *stomptest.Broker) {
		queues, watcher := series("/queue/", 12), b.Connect().Subscribe("0", "t")
		c := b.Connect().Subscribe("0", "/queue/input", individually)
		c.Send("/queue/input", "job")
		c.Send("/queue/tight", "one")
		c.Write(transaction("refused", append(queues, "t", "/queue/tight", "/queue/tight")...),
			stomptest.Encode("ACK", "", ackOf(c.Message("job")), inTx), stomptest.Encode("COMMIT", "", inTx, "receipt:commit"))
		c.Refused("q flup", "receipt-id:commit")

		holdsOnly(b, "/queue/input", "job")
		holdsOnly(b, "/queue/tight", "one")
		watcher.Send("t", "end")
		watcher.Message("end")
		for _, name := range queues {
			watcher.SendEach(name, "no room", "stays reserved")
			holdsOnly(b, name, "no room", "stays reserved")
		}
	})
}

func TestCommitSurvivesADisconnect(t *testing.T) {
	withEachLoopCount(t, "compat on;", func(_ *testing.T, b *stomptest.Broker) {
		c := b.Connect()
		c.Write(transaction("committed", series("/queue/", 12)...), stomptest.Encode("COMMIT", "", inTx))
		c.Close()
		for _, name := range series("/queue/", 12) {
			holdsOnly(b, name, "committed")
		}
	})
}

func TestMisusedTransactions(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "compat on;")
	for _, frames := range []string{
		stomptest.Encode("BEGIN", ""), transaction("") + transaction(""), stomptest.Encode("COMMIT", "", inTx), stomptest.Encode("ABORT", "", inTx), stomptest.Send("memq", "", inTx),
	} {
		c := b.Connect()
		c.Write(frames)
		checkCause(t, c.Refused("syntax"), "transaction")
	}
}

func TestOpenTransactionCountsTowardMaxMemory(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "compat on; max_memory 2m;")
	c := b.Connect()
	c.Write(transaction(padding, slices.Repeat([]string{"memq"}, 150)...))
	checkCause(t, c.Refused("q flup"), "max_memory")
	holdsOnly(b, "memq")
}

func TestAcksInTransactionsDrainAFullBroker(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "compat on; max_memory 2m;")
	filler := b.Connect()
	for range 20 { // a few at a time, lest the batch be what fills the budget
		filler.Write(strings.Repeat(stomptest.Send("memq", "job"), 100))
		filler.Sync()
	}
	stomptest.Must(t, b.Reload(stomptest.Config(t, "compat on; max_memory 512k;")))
	filler.Write(stomptest.Send("memq", "job"))
	filler.Refused("q flup")

	c := b.Connect().Subscribe("0", "memq", individually, "prefetch-count:1")
	ack := ackOf(c.Message("job"))
	c.Do("BEGIN", "transaction:t")
	c.Do("ACK", ack, "transaction:t")
	c.Do("COMMIT", "transaction:t")
	c.Message("job", "redelivered")
}
