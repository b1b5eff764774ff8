package dispatch_test

import (
	"fmt"
	"strings"
	"testing"

	"xtomp/internal/work"
)

func subscriptions(n int, destination string) string {
	var frames strings.Builder
	for i := range n {
		fmt.Fprintf(&frames, "SUBSCRIBE\nid:%d\ndestination:%s\n\n\x00", i, destination)
	}
	return frames.String()
}

func TestALargeFanOutDelaysOnlyThoseInIt(t *testing.T) {
	r := newRigWith(t, "max_pending 1g; destination { name /topic/*; }")
	r.valve(subscriptions(1000, "/topic/a"))
	bystander := r.valve("SUBSCRIBE\nid:0\ndestination:/topic/quiet\n\n\x00")
	bystander.room = 1 << 20
	flooder := r.client("")

	flooder.Received([]byte(strings.Repeat("SEND\ndestination:/topic/a\n\n\x00SEND\ndestination:/topic/a.b\n\n\x00", 800)))
	r.loop.Turn()
	bystander.conn.Received([]byte("SEND\ndestination:/topic/quiet\nreceipt:r\n\nhello\x00"))
	r.loop.Turn()
	if got := string(bystander.got); !strings.Contains(got, "hello") || !strings.Contains(got, "RECEIPT") || !r.loop.Busy() {
		t.Errorf("after one turn the bystander had %q, and the loop was busy: %v", got, r.loop.Busy())
	}
	r.settle()
}

func TestNoTurnIsLong(t *testing.T) {
	const n = 60_000
	sends := strings.Repeat("SEND\ndestination:/queue/a\ntransaction:t\n\n\x00SEND\ndestination:/queue/b\ntransaction:t\n\n\x00", n/2)
	for name, test := range map[string]struct{ stalled, frames string }{
		"a commit": {"", "BEGIN\ntransaction:t\n\n\x00" + sends + "COMMIT\ntransaction:t\n\n\x00"},
		"a backlog, and its end": {
			subscriptions(1000, "/topic/a"),
			strings.Repeat("SEND\ndestination:/topic/a\n\n\x00SEND\ndestination:/topic/a.b\n\n\x00", 1500),
		},
	} {
		r := newRigWith(t, `compat on; max_pending 64m; destination { name /topic/*; slow_consumer disconnect; }
			destination { name /queue/*; min_delivery 1; }`)
		r.valve(test.stalled)
		c := r.client("")
		for in := []byte(test.frames); len(in) > 0; in = in[min(len(in), 64<<10):] {
			r.feed(c, in[:min(len(in), 64<<10)])
		}
		if total := r.loop.Owner().Work.Spent(); r.longest > 4*work.Slice || total < 3*r.longest {
			t.Errorf("%s: the longest turn took %d of %d in all", name, r.longest, total)
		}
	}
}
