package loop_test

import (
	"strings"
	"testing"

	"xtomp/internal/stomptest"
)

const onlyRed = "selector:colour = 'red'"

// paint sends one message of each colour, with the colour as its body.
func paint(c *stomptest.Client, destination string, colours ...string) {
	for _, colour := range colours {
		c.Send(destination, colour, "colour:"+colour)
	}
}

func TestSelectorsOnTopicsWildcardsAndHistory(t *testing.T) {
	withEachLoopCount(t, "destination { name /topic/*; history 10; }", func(_ *testing.T, b *stomptest.Broker) {
		exact, wild := b.Connect().Subscribe("0", "/topic/a.b", onlyRed), b.Connect().Subscribe("0", "/topic/#.b", "selector:colour <> 'red'")
		all, publisher := b.Connect().Subscribe("0", "/topic/a.b"), b.Connect()
		publisher.Send("/topic/a.b", "none")
		paint(publisher, "/topic/a.b", "red", "blue", "red", "green")

		exact.Messages("red", "red")
		wild.Messages("blue", "green")
		all.Messages("none", "red", "blue", "red", "green")
		late := b.Connect().Subscribe("0", "/topic/a.b", "last:10", "selector:colour LIKE '%e_'")
		publisher.Send("/topic/a.b", "live", "colour:red")
		late.Messages("red", "red", "green", "live")
	})
}

func TestSelectorLeavesTheRestOfAQueueInOrder(t *testing.T) {
	withEachLoopCount(t, topicsAndQueues, func(_ *testing.T, b *stomptest.Broker) {
		publisher := b.Connect()
		paint(publisher, "/queue/a", "blue", "red", "green")
		consumer := b.Connect().Subscribe("0", "/queue/a", onlyRed)
		paint(publisher, "/queue/a", "white", "red")
		consumer.Messages("red", "red")
		consumer.Do("DISCONNECT")
		holdsOnly(b, "/queue/a", "blue", "green", "white")
	})
}

func TestSelectorsThatCannotWorkAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, topicsAndQueues+"destination { name held; min_delivery 2; }")
	for frame, cause := range map[string]string{
		stomptest.Subscribe("0", "/topic/a", "selector:a != 1"): "position 3",
		stomptest.Subscribe("0", "/queue/a", "selector:"):       "empty",
		stomptest.Subscribe("0", "held", onlyRed):               "held topic",
	} {
		refuses(t, b.Connect(), frame, "syntax", cause)
	}
}

// refuses expects an ERROR with this word, whose body has this text.
func refuses(t *testing.T, c *stomptest.Client, frame, word, cause string) {
	t.Helper()
	c.Write(frame)
	if body := c.Refused(word).Body; !strings.Contains(body, cause) {
		t.Errorf("%q was refused with %q, which does not say %q", frame, body, cause)
	}
}

func TestPriorityOrdersABacklog(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "destination { name q; min_delivery 1; priority on; }")
	c := b.Connect()
	c.Send("q", "low", "priority:3")
	c.Send("q", "usual")
	c.Send("q", "first", "priority:9")
	c.Send("q", "second", "priority:9")
	holdsOnly(b, "q", "first", "second", "usual", "low")
}

func TestLatestValuesComeFirst(t *testing.T) {
	withEachLoopCount(t, "compat on; destination { name /topic/*; last_value_header colour; }", func(_ *testing.T, b *stomptest.Broker) {
		publisher := b.Connect()
		publisher.Send("/topic/a", "old", "colour:red")
		paint(publisher, "/topic/a", "blue", "green", "red")
		publisher.Send("/topic/a", "", "colour:green")
		exact, wild := b.Connect().Subscribe("0", "/topic/a"), b.Connect().Subscribe("0", "/topic/*", onlyRed)
		durable := b.Connect().Subscribe("0", "/topic/a", append(durably, onlyRed)...)
		publisher.Send("/topic/a", "live", "colour:red", "retained:true")

		exact.Message("blue", "retained:true")
		for _, c := range []*stomptest.Client{exact, wild, durable} {
			c.Message("red", "retained:true")
			c.Message("live", "retained")
		}
	})
}
