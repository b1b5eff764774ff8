package looptest

import (
	"context"
	"crypto/rand"
	"strconv"
	"strings"
	"time"

	"xtomp/conf"
	"xtomp/frame"
	"xtomp/internal/auth"
	"xtomp/internal/client"
	"xtomp/limits"
	"xtomp/loop"
)

// publisher is the name under which Publish logs in.
const publisher = "looptest"

// admitPublisher gives Publish an account, if the broker asks for a login. One
// that has only a secret gets none, since that would change the word of its refusals.
func (b *Broker) admitPublisher() {
	if cfg := b.config; cfg.Login != "" || len(cfg.Accounts) > 0 || cfg.JWT != nil {
		b.publisher = client.Options{Login: publisher, Passcode: rand.Text()}
		cfg.Accounts = append(cfg.Accounts, conf.Account{Name: publisher, Passcode: b.publisher.Passcode, Write: []string{"*"}})
	}
}

// Publish sends a message, and returns once the broker has it. Headers are
// written "name:value". No fault on send applies to it, and it is not recorded.
// It needs no login, but a broker that asks for none holds it to the server's write rules.
func (b *Broker) Publish(destination, body string, headers ...string) {
	b.t.Helper()
	send := &frame.Frame{Command: frame.Send, Body: []byte(body)}
	send.Add("destination", destination).Add("content-length", strconv.Itoa(len(body))).Add("receipt", "published")
	for _, header := range headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			b.t.Fatalf(`looptest: the header %q is not written "name:value"`, header)
		}
		send.Add(name, value)
	}
	if err := b.publish(send); err != nil {
		b.t.Fatalf("looptest: publishing to %s: %v", destination, err)
	}
	b.rig.Settle()
}

func (b *Broker) publish(send *frame.Frame) error {
	login := b.publisher
	if login.Login == "" && b.config.Secret != "" {
		login.Login, login.Passcode = auth.Token(publisher, b.config.Secret, time.Now().Add(b.skew))
	}
	conn, err := b.rig.Dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(b.Patience)) // it fails only if the connection is closed
	c, err := client.Open(context.Background(), conn, login)
	if err != nil {
		return err
	}
	// A refusal can break the write, and then it says more than the write's error does.
	unsent := c.Send(send)
	if _, err = c.Read(); err != nil {
		return err
	}
	return unsent
}

// Queued returns the bodies of the messages that wait in a queue, from its front.
// Those that a consumer holds are not waiting. It takes the queue's full name, such
// as "/queue/jobs", and fails if more than [loop.MaxPage] messages wait.
func (b *Broker) Queued(queue string) (bodies []string) {
	b.t.Helper()
	b.rig.Settle()
	d, err := b.running.Destination(queue)
	b.must(err)
	switch {
	case d.Kind == "topic":
		b.t.Fatalf("looptest: %s is a topic, where no message waits; Frames has what was sent to it", queue)
	case d.Waiting > loop.MaxPage:
		b.t.Fatalf("looptest: %d messages wait in %s, and Queued can show %d", d.Waiting, queue, loop.MaxPage)
	}
	frames, err := b.running.Peek(queue, loop.MaxPage, limits.MessageSizeCeiling)
	b.must(err)
	for _, f := range frames {
		bodies = append(bodies, string(f.Body))
	}
	return bodies
}
