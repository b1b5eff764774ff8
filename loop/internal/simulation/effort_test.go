package simulation

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"xtomp/dest"
	"xtomp/frame"
)

// A crowd plays jobs that are too large for the model to follow. All that is
// checked is the effort of each turn, the memory, and how many messages arrive.
type crowd struct {
	*world
	messages int
}

// connect adds a client that sends some frames.
func (c *crowd) connect(frames ...string) *client {
	raw := c.join(1 << 20)
	raw.done = true
	raw.wire.handle = func(f *frame.Frame) {
		if f.Command == frame.Message {
			c.messages++
		}
	}
	raw.socket.send([]byte("CONNECT\n\n\x00" + strings.Join(frames, "")))
	c.rest(time.Second)
	return raw
}

// times repeats a frame, with its number in place of each "%d".
func times(n int, text string) string {
	var all strings.Builder
	for i := range n {
		all.WriteString(strings.ReplaceAll(text, "%d", fmt.Sprint(i)) + "\n\n\x00")
	}
	return all.String()
}

func TestLargeJobsStayWithinTheBudgetOfATurn(t *testing.T) {
	const many = 3000
	for name, job := range map[string]struct {
		messages int
		play     func(*crowd)
	}{
		"fan-out": {200 * 100, func(c *crowd) {
			c.connect(times(200, "SUBSCRIBE\ndestination:/topic/#\nid:%d"))
			c.connect(times(100, "SEND\ndestination:/topic/%d"))
		}},
		"fan-out of a shared topic": {many, func(c *crowd) {
			c.connect(times(1, "SUBSCRIBE\ndestination:/wide/#"))
			c.connect(times(many, "SEND\ndestination:/wide/%d"))
		}},
		"a commit": {many, func(c *crowd) {
			c.connect(times(1, "BEGIN\ntransaction:t"), times(many, "SEND\ndestination:/urgent/a\npriority:%d\ntransaction:t"), times(1, "COMMIT\ntransaction:t"))
			c.connect(times(1, "SUBSCRIBE\ndestination:/urgent/a"))
		}},
		"a consumer's death": {2 * many, func(c *crowd) {
			c.connect(times(many, "SEND\ndestination:/urgent/a"))
			c.connect(times(1, "SUBSCRIBE\ndestination:/urgent/a\nack:client\nprefetch-count:0")).socket.breakOff()
			c.connect(times(1, "SUBSCRIBE\ndestination:/urgent/a"))
		}},
		"selectors that want nothing": {many, func(c *crowd) {
			c.connect(times(many, "SEND\ndestination:/queue/a\nsize:%d"))
			c.connect(times(5, "SUBSCRIBE\ndestination:/queue/a\nid:%d\nselector:size < -%d"))
			c.connect(times(1, "SUBSCRIBE\ndestination:/queue/a"))
		}},
		"subscription queues": {25 * 200 * 3, func(c *crowd) {
			for i := range 25 {
				c.connect(times(200, "SUBSCRIBE\ndestination:/topic/a\nid:%d\nx-queue-name:%d-"+strconv.Itoa(i)))
			}
			c.connect(times(3, "SEND\ndestination:/topic/a"))
		}},
		"delays that end together": {many, func(c *crowd) {
			c.connect(times(many, "SEND\ndestination:/due/a\nAMQ_SCHEDULED_DELAY:10"))
			c.connect(times(1, "SUBSCRIBE\ndestination:/due/a"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			p := plan{loops: 2, maxPending: 32 << 20, maxDestinations: 2 * many, compat: true, clustered: true, magnify: 6}
			c := &crowd{world: newWorld(rand.New(rand.NewPCG(1, 0)), p, p.config(p.maxPending, false), func(*world, *dest.Message) {})}
			c.link.trusting = true
			job.play(c)
			c.checkHolders()
			c.hangUp()
			if c.checkNothingKept(); c.fault != "" || c.messages != job.messages {
				t.Errorf("%d of %d messages arrived; %s", c.messages, job.messages, c.fault)
			}
		})
	}
}
