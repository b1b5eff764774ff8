package loop_test

import (
	"testing"
	"time"

	"xtomp/internal/stomptest"
)

// Spring's broker relay opens a connection for each browser, and one more that
// publishes everything. Each browser has a queue that nobody will use again.
func TestSpringRelay(t *testing.T) {
	const browsers, directives = 8, `max_destinations 9; destination { name /topic/*; }
		destination { name /queue/*; min_delivery 1; idle_expiry 50ms; }`
	withEachLoopCount(t, directives, func(t *testing.T, b *stomptest.Broker) {
		relay := func() *stomptest.Client {
			return b.Connect("accept-version:1.1,1.2", "heart-beat:10000,10000", "login:guest", "passcode:guest", "host:relay")
		}
		system := relay()
		publish := func(destination string) string {
			return stomptest.Send(destination, "{}", "content-type:application/json", "content-length:2")
		}
		for _, wave := range series("/queue/errors-user", 2) {
			queues := series(wave, browsers)
			var sessions []*stomptest.Client
			for _, queue := range queues {
				sessions = append(sessions, subscribeOnceThereIsRoom(t, relay, queue))
			}
			system.Confirm(publish("/topic/all"))
			for i, c := range sessions {
				c.Message("{}", "subscription:sub-1", "content-type:application/json")
				system.Write(publish(queues[i]))
				c.Message("{}", "subscription:sub-0")
				c.Do("DISCONNECT")
				c.Closed()
				system.Confirm(publish(queues[i])) // the application has yet to hear that the browser left
			}
		}
	})
}

func subscribeOnceThereIsRoom(t *testing.T, connect func() *stomptest.Client, queue string) *stomptest.Client {
	for start, ticks := time.Now(), time.Tick(10*time.Millisecond); time.Since(start) < stomptest.Patience; <-ticks {
		c := connect()
		c.Write(stomptest.Subscribe("sub-0", queue, "receipt:r"), stomptest.Subscribe("sub-1", "/topic/all", "receipt:r"))
		first, _ := c.Read()
		if second, _ := c.Read(); first.Command == "RECEIPT" && second.Command == "RECEIPT" {
			return c
		}
		c.Close()
	}
	t.Fatal("abandoned queues are never reclaimed")
	return nil
}
