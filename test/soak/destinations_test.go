//go:build soak

package soak

import (
	"fmt"
	"time"
)

// No name is ever used twice.
var newDestinations = []abuse{
	{name: "endless new queues", rest: 12 * time.Second, want: "max_destinations",
		play: pouring(func(r *round, n int) string {
			return message(fmt.Sprintf("/queue/new.%d.%d", r.number, n), "", n, 100)
		})},
	{name: "endless new topics with history", rest: 12 * time.Second, want: "max_destinations",
		play: pouring(func(r *round, n int) string {
			return message(fmt.Sprintf("/topic/new%d.%d", n, r.number), "dedup-id:once\n", n, 100)
		})},
	{name: "endless subscriptions", rest: time.Second, want: "max_subscriptions",
		play: pouring(func(r *round, n int) string {
			return subscribe(fmt.Sprintf("/topic/wanted.%d.%d%s", r.number, n, []string{"", ".*", ".>"}[n%3]), "")
		})},
}
