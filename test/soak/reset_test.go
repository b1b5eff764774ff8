//go:build soak

package soak

import (
	"context"
	"errors"
	"net"
	"time"

	"xtomp/frame"
)

var resets = []abuse{
	{name: "resets with jobs in hand", clients: 2, rest: 200 * time.Millisecond, want: completed,
		play: resetAfter("SUBSCRIBE\ndestination:"+jobQueue+"\nack:client\n\n\x00", frame.Message)},
	{name: "resets in a fan-out", clients: 4, rest: 100 * time.Millisecond, want: completed,
		play: resetAfter("SUBSCRIBE\ndestination:/topic/prices\n\n\x00", frame.Message)},
	{name: "resets within a frame", clients: 4, rest: 100 * time.Millisecond, want: completed,
		play: resetAfter(subscribe("/topic/news", "")+"SEND\ndestination:/topic/news\n\nhalf of", frame.Receipt)},
}

// resetAfter makes a client that says something and, once answered, sends a TCP reset.
func resetAfter(text string, answer frame.Command) func(context.Context, *round) error {
	return func(ctx context.Context, r *round) error {
		p, err := connect(ctx, r.tcp)
		if err != nil {
			return err
		}
		// Each leaves at once, lest it keep a job while the others wait for one.
		return errors.Join(p.Conn.(*net.TCPConn).SetLinger(0), p.ask(text, answer), p.Close())
	}
}
