//go:build soak

package soak

import (
	"context"
	"time"
)

var nackLoops = []abuse{{name: "NACK loop, ended by max_deliveries", rest: time.Second, want: completed, play: nackAll}}

// nackAll refuses its own messages until each has come back as a dead letter.
func nackAll(ctx context.Context, r *round) error {
	const messages = 500
	p, err := connect(ctx, r.tcp, subscribe("/queue/poison", "ack:client-individual\n"), subscribe("/queue/dead", ""))
	for n := 0; n < messages && err == nil; n++ {
		err = p.say(message("/queue/poison", "", n, 200))
	}
	if err != nil {
		return err
	}
	// A dead letter is dropped if the store is full, so not all may come.
	if err := p.SetReadDeadline(time.Now().Add(10 * time.Second)); err != nil {
		return err
	}
	for dead := 0; dead < messages; {
		f, err := p.read()
		if err != nil {
			return err
		}
		if header(f, "dead-reason") != "" {
			dead++
		} else if err := p.say("NACK\nid:" + header(f, "ack") + "\n\n\x00"); err != nil {
			return err
		}
	}
	return nil
}
