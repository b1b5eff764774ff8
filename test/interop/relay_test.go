//go:build interop

package interop

import (
	"bufio"
	"fmt"
	"net"
	"strconv"
	"testing"
	"time"

	"xtomp/frame"
)

// Spring's broker relay has one connection that publishes everything, and one
// more for each browser, with a queue whose name is never used again. Many more
// browsers come and go here than there is room for such queues.
func TestSpringRelayPattern(t *testing.T) {
	onlyOnXtomp(t)
	t.Parallel()
	b := startBroker(t, `
		max_destinations 4;
		destination { name /topic/*; }
		destination { name /queue/*; min_delivery 1; idle_expiry 50ms; }`)
	system := dialRaw(t, b)

	for session := range 20 {
		queue := fmt.Sprintf("/queue/replies-user%08x", session)
		browser := joinWhenThereIsRoom(t, b, "/topic/prices", queue)
		for _, destination := range []string{"/topic/prices", queue} {
			system.request(t, rawSend(destination, `{"price":1}`))
			if m := browser.read(t); string(m.Body) != `{"price":1}` {
				t.Fatalf("browser %d got %q", session, m.Append(nil, frame.V12))
			}
		}
		// The browser has acknowledged nothing, so its queue is not empty when it leaves.
		if session%2 == 0 {
			browser.request(t, &frame.Frame{Command: frame.Disconnect})
		}
		browser.Close()
	}
}

// joinWhenThereIsRoom connects until the broker has reclaimed enough queues.
func joinWhenThereIsRoom(t *testing.T, b *broker, destinations ...string) *rawConn {
	t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		c := dialRaw(t, b)
		for i, destination := range destinations {
			c.write(t, (&frame.Frame{Command: frame.Subscribe}).Add("id", fmt.Sprint("sub-", i)).Add("destination", destination).Add("ack", "client"))
		}
		c.write(t, rawSend("/topic/unheard", "").Add("receipt", "joined"))
		if c.read(t).Command == frame.Receipt {
			return c
		}
		c.Close()
	}
	t.Fatal("the queues of departed browsers were never reclaimed")
	return nil
}

// A rawConn sends the frames that Spring's relay does.
type rawConn struct {
	net.Conn
	in *bufio.Reader
}

func dialRaw(t *testing.T, b *broker) *rawConn {
	t.Helper()
	conn, err := net.Dial("tcp", b.address)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	c := &rawConn{conn, bufio.NewReader(conn)}
	c.write(t, (&frame.Frame{Command: frame.Connect}).
		Add("accept-version", "1.1,1.2").Add("login", "guest").Add("passcode", "guest").Add("heart-beat", "10000,10000"))
	reply := c.read(t)
	if beats, _ := reply.Get("heart-beat"); string(beats) != "10000,10000" {
		t.Fatalf("CONNECT got %q", reply.Append(nil, frame.V12))
	}
	return c
}

func rawSend(destination, body string) *frame.Frame {
	f := &frame.Frame{Command: frame.Send, Body: []byte(body)}
	return f.Add("destination", destination).Add("content-type", "application/json").Add("content-length", strconv.Itoa(len(body)))
}

func (c *rawConn) write(t *testing.T, f *frame.Frame) {
	t.Helper()
	_, err := c.Write(f.Append(nil, frame.V12))
	must(t, err)
}

// read returns the next frame, whose body must have no NUL.
func (c *rawConn) read(t *testing.T) *frame.Frame {
	t.Helper()
	must(t, c.SetReadDeadline(time.Now().Add(patience)))
	data, err := c.in.ReadBytes(0)
	must(t, err)
	f, _, fault := new(frame.Parser).Next(data)
	if f == nil || fault != nil {
		t.Fatalf("%q is not a frame", data)
	}
	return f
}

// request writes a frame and waits for its receipt.
func (c *rawConn) request(t *testing.T, f *frame.Frame) {
	t.Helper()
	c.write(t, f.Add("receipt", "done"))
	if reply := c.read(t); reply.Command != frame.Receipt {
		t.Fatalf("%s got %q", f.Command, reply.Append(nil, frame.V12))
	}
}
