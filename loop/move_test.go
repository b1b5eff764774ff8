package loop_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"xtomp/internal/stomptest"
	"xtomp/limits"
	"xtomp/loop"
)

// Operators move messages to and fro, reload, and kick the consumers who hold
// some, until the broker stops under them. Each message must then be in one place.
func TestOperatorsAtWorkDuringAStopLoseNothing(t *testing.T) {
	const messages = 2000
	directives := func(most int) string {
		return fmt.Sprintf(`compat on; account { name ann; passcode p; } destination { name news; }
			destination { name /plain/*; min_delivery 1; max_messages %d; }
			destination { name /ranked; min_delivery 1; priority on; }
			destination { name /sorted; min_delivery 1; filter on; filter_header kind; }`, most)
	}
	queues := []string{"/plain/a", "/plain/b", "/ranked", "/sorted", "/xtomp/subscription/client/ann/audit"}
	s := newSite(t)
	b := s.start(3, directives(messages))
	ann := b.Connect("login:ann", "passcode:p", "client-id:ann")
	ann.Subscribe("0", "news", "activemq.subscriptionName:audit").Do("UNSUBSCRIBE", "id:0")
	for i := range messages {
		ann.Write(stomptest.Send("/plain/a", strconv.Itoa(i), fmt.Sprint("priority:", i%10), fmt.Sprint("kind:", i%7), fmt.Sprint("JMSXGroupID:", i%5)))
	}
	ann.Sync()

	for loops := 1; loops <= 3; loops++ {
		var movers sync.WaitGroup
		var moves atomic.Int64
		for range 3 {
			movers.Go(func() { moveAbout(t, b.Broker, queues, &moves) })
		}
		for turn := 0; turn < 6 || moves.Load() < 30 && !t.Failed(); turn++ {
			_, err := b.Kick("ann", 0)
			stomptest.Must(t, err)
			stomptest.Must(t, b.Reload(s.config(b.Config.Loops, directives(300+turn%2*messages))))
			b.Connect("login:ann", "passcode:p").Subscribe("0", queues[turn%3], "ack:client", "prefetch-count:50")
		}
		stomptest.Must(t, b.Reload(s.config(b.Config.Loops, directives(300))))
		s.stop(b)
		movers.Wait()
		b = s.start(loops, directives(300))
	}

	stomptest.Must(t, b.Reload(s.config(3, directives(messages))))
	for _, queue := range queues {
		_, err := b.Move(t.Context(), queue, "/plain/all")
		stomptest.Must(t, err)
	}
	c, seen := b.Connect("login:ann", "passcode:p"), map[string]bool{}
	c.Write(stomptest.Subscribe("0", "/plain/all"))
	for range messages {
		seen[c.Next("MESSAGE").Body] = true
	}
	if len(seen) != messages {
		t.Errorf("%d of %d messages are left", len(seen), messages)
	}
}

// moveAbout moves messages between queues at random until the broker stops.
func moveAbout(t *testing.T, b *loop.Broker, queues []string, moves *atomic.Int64) {
	for b.Ready() {
		moved, err := b.Move(t.Context(), queues[rand.N(len(queues))], queues[rand.N(len(queues))])
		if refusal, ok := errors.AsType[*limits.Error](err); ok && refusal.Word != limits.QueueFull {
			t.Error(err)
		}
		if moved > 0 {
			moves.Add(1)
		}
	}
}
