//go:build soak

package soak

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"

	"xtomp/frame"
	"xtomp/internal/client"
	"xtomp/limits"
)

// A peer is a connection that may misbehave, and is small enough to have by the
// thousand. One goroutine may read while another writes.
type peer struct {
	net.Conn
	in       *bufio.Reader
	parser   frame.Parser
	receipts int // read so far
	epoch    string
}

// dial returns a connection that has said nothing, and closes when the context ends.
func dial(ctx context.Context, a client.Address) (*peer, error) {
	conn, err := client.Dial(ctx, a, nil)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	return &peer{Conn: conn, in: bufio.NewReader(conn)}, nil
}

// connect returns a session in which the frames have taken effect.
func connect(ctx context.Context, a client.Address, frames ...string) (*peer, error) {
	return connectAs(ctx, a, login("soak", ""), frames...)
}

// connectAs is connect with another CONNECT.
func connectAs(ctx context.Context, a client.Address, hello string, frames ...string) (*peer, error) {
	p, err := dial(ctx, a)
	if err != nil {
		return nil, err
	}
	if err := p.ask(hello, frame.Connected); err != nil {
		return nil, err
	}
	for _, f := range frames {
		if err := p.ask(f, frame.Receipt); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *peer) say(text string) error {
	_, err := p.Write([]byte(text))
	return err
}

// ask says something and skips frames up to the answer.
func (p *peer) ask(text string, answer frame.Command) error {
	if err := p.say(text); err != nil {
		return err
	}
	for {
		if f, err := p.read(); err != nil || f.Command == answer {
			return err
		}
	}
}

// read returns a frame that is valid until the next read, or an ERROR as a [*limits.Error].
func (p *peer) read() (*frame.Frame, error) {
	for {
		if _, err := p.in.Peek(1); err != nil {
			return nil, err
		}
		in, _ := p.in.Peek(p.in.Buffered())
		f, n, fault := p.parser.Next(in)
		_, _ = p.in.Discard(n) // they are buffered
		switch {
		case fault != nil:
			return nil, fmt.Errorf("%w: not STOMP: %s", errWrong, fault.Cause)
		case f == nil:
		case f.Command == frame.Error:
			return nil, &limits.Error{Word: limits.Word(header(f, "message")), Cause: string(f.Body)}
		case f.Command == frame.Connected:
			p.epoch = header(f, "epoch")
			return f, nil
		case f.Command == frame.Receipt:
			p.receipts++
			return f, nil
		default:
			return f, nil
		}
	}
}

// readToEnd returns why the connection ended.
func (p *peer) readToEnd() error {
	for {
		if _, err := p.read(); err != nil {
			return err
		}
	}
}

func header(f *frame.Frame, name string) string {
	value, _ := f.Get(name)
	return string(value)
}

const disconnect = "DISCONNECT\nreceipt:bye\n\n\x00"

// subscribe returns a SUBSCRIBE that asks for a receipt. Further headers end in a newline.
func subscribe(destination, headers string) string {
	return fmt.Sprintf("SUBSCRIBE\nid:%s\ndestination:%[1]s\nreceipt:subscribed\n%s\n\x00", destination, headers)
}

// noise is what bodies are cut from.
var noise = func() []byte {
	b := make([]byte, maxMessage)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // it never fails
	return b
}()

// body returns the body of message n, which is from half the size to all of it.
func body(n, size int) []byte { return noise[n%4093:][:size-n*7919%(size/2)] }

// message returns a SEND that [verify] can check on arrival.
func message(destination, headers string, n, size int) string {
	b := body(n, size)
	return fmt.Sprintf("SEND\ndestination:%s\nn:%d\ncontent-length:%d\n%s\n%s\x00", destination, n, len(b), headers, b)
}

// verify returns the number of a message that is intact.
func verify(f *frame.Frame, size int) (int, error) {
	n, err := strconv.Atoi(header(f, "n"))
	if err != nil || f.Command != frame.Message || !bytes.Equal(f.Body, body(n, size)) {
		return 0, fmt.Errorf("%w: a damaged message: %.200q", errWrong, f.Append(nil, frame.V12))
	}
	return n, nil
}

// expect reads a message, which must be number want.
func (p *peer) expect(want, size int) error {
	f, err := p.read()
	if err != nil {
		return err
	}
	n, err := verify(f, size)
	if err == nil && n != want {
		return fmt.Errorf("%w: message %d came where %d was due", errWrong, n, want)
	}
	return err
}

// expectReceipt reads a receipt, which must have this id.
func (p *peer) expectReceipt(id string) error {
	f, err := p.read()
	if err == nil && header(f, "receipt-id") != id {
		return fmt.Errorf("%w: %.300q came where receipt %s was due", errWrong, f.Append(nil, frame.V12), id)
	}
	return err
}
