//go:build soak

package soak

import (
	"context"
	"time"

	"xtomp/frame"
)

var churn = []abuse{{name: "churn", clients: 10, rest: 100 * time.Millisecond, want: completed, play: visit}}

// visit takes up each kind of subscription and leaves, every other client without a word.
func visit(ctx context.Context, r *round) error {
	p, err := connect(ctx, r.transport(r.client),
		subscribe("/topic/news", ""), subscribe("/topic/churn.*", ""), subscribe("/temp-queue/own", "ack:client\n"))
	if err != nil {
		return err
	}
	if err := p.ask(message("/temp-queue/own", "receipt:sent\n", 0, 100), frame.Receipt); err != nil || r.client%2 == 0 {
		return err
	}
	return p.ask("UNSUBSCRIBE\nid:/topic/news\n\n\x00"+disconnect, frame.Receipt)
}
