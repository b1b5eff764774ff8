//go:build soak

package soak

import (
	"context"
	"fmt"
	"time"
)

var unfinishedFrames = []abuse{
	{name: "large unfinished frames", clients: maxMemory/maxMessage + 16, rest: 10 * time.Second,
		want: "q flup: the broker reached", play: leaveLargeFrame},
	{name: "dribbled frames", clients: 50, rest: time.Second, want: "left unfinished", play: dribble},
	{name: "unfinished CONNECTs", clients: 50, rest: time.Second, want: "no CONNECT", play: sayOnly("CONNECT\nhost:")},
	{name: "unfinished upgrades", clients: 50, rest: time.Second, want: "EOF", play: sayOnly("GET / HTTP/1.1\r\nUpgrade: webs")},
	{name: "missed heart-beats", clients: 50, rest: time.Second, want: "no heart-beat", play: sayOnly(login("soak", "heart-beat:1000,0\n"))},
}

// leaveLargeFrame sends nearly all of the largest message.
func leaveLargeFrame(ctx context.Context, r *round) error {
	p, err := connect(ctx, r.transport(r.client))
	if err != nil {
		return err
	}
	length := ""
	if r.client%3 > 0 {
		length = fmt.Sprintf("content-length:%d\n", maxMessage)
	}
	if err := p.say("SEND\ndestination:/topic/flood\nto:nobody\n" + length + "\n"); err != nil {
		return err
	}
	// Some may be cut before they are through, and then the ERROR says more than the write.
	_ = p.repeat("x", maxMessage-128<<10)
	return p.readToEnd()
}

// dribble adds a byte to its frame each second, which must not buy it more time.
func dribble(ctx context.Context, r *round) error {
	p, err := connect(ctx, r.transport(r.client))
	if err != nil {
		return err
	}
	go func() {
		text := "SEND\ndestination:/topic/prices\n\n"
		for p.say(text) == nil && sleep(ctx, time.Second) {
			text = "x"
		}
	}()
	return p.readToEnd()
}

func sayOnly(text string) func(context.Context, *round) error {
	return func(ctx context.Context, r *round) error {
		p, err := dial(ctx, r.tcp)
		if err != nil {
			return err
		}
		if err := p.say(text); err != nil {
			return err
		}
		return p.readToEnd()
	}
}
