package stomptest

import (
	"bufio"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Patience bounds every wait. Only a failing test uses it up.
const Patience = 30 * time.Second

// A Client is one connection, closed when its test ends. Its methods end the
// test on a surprise, so other goroutines may use only [Client.Read] and
// [Client.TryWrite].
type Client struct {
	Conn net.Conn
	// Connected is the broker's answer to [Client.Connect].
	Connected Frame

	t        testing.TB
	in       *bufio.Reader
	early    []Frame // messages that came while a receipt was awaited
	receipts int
}

// Wrap speaks STOMP over any connection.
func Wrap(t testing.TB, conn net.Conn) *Client {
	t.Cleanup(func() { _ = conn.Close() })
	return &Client{Conn: conn, t: t, in: bufio.NewReader(conn)}
}

// Dial opens a TCP connection and sends nothing.
func Dial(t testing.TB, address string) *Client {
	t.Helper()
	conn, err := net.DialTimeout("tcp", address, Patience)
	Must(t, err)
	return Wrap(t, conn)
}

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// TryWrite sends the pieces in one write.
func (c *Client) TryWrite(pieces ...string) error {
	_ = c.Conn.SetWriteDeadline(time.Now().Add(Patience))
	_, err := io.WriteString(c.Conn, strings.Join(pieces, ""))
	return err
}

// Write is [Client.TryWrite] that must succeed.
func (c *Client) Write(pieces ...string) {
	c.t.Helper()
	Must(c.t, c.TryWrite(pieces...))
}

// Read returns the next frame, or io.EOF after an orderly close.
func (c *Client) Read() (Frame, error) {
	if len(c.early) > 0 {
		f := c.early[0]
		c.early = c.early[1:]
		return f, nil
	}
	return c.read()
}

func (c *Client) read() (Frame, error) {
	_ = c.Conn.SetReadDeadline(time.Now().Add(Patience))
	return readFrame(c.in)
}

// Next returns the next frame, which must have this command and these headers.
// A header without a colon names one that must be absent.
func (c *Client) Next(command string, headers ...string) Frame {
	c.t.Helper()
	f, err := c.Read()
	if err != nil || f.Command != command {
		c.t.Fatalf("want %s %q, got %v (error: %v)", command, headers, f, err)
	}
	for _, h := range headers {
		name, want, wanted := strings.Cut(h, ":")
		if got, present := f.Lookup(name); got != want || present != wanted {
			c.t.Fatalf("want header %q, got %v", h, f)
		}
	}
	return f
}

// Beat waits for one heart-beat.
func (c *Client) Beat() {
	c.t.Helper()
	_ = c.Conn.SetReadDeadline(time.Now().Add(Patience))
	if b, err := c.in.ReadByte(); b != '\n' {
		c.t.Fatalf("want a heart-beat, got %q (error: %v)", b, err)
	}
}

// Connect logs in. The headers override accept-version:1.2.
func (c *Client) Connect(headers ...string) *Client {
	c.t.Helper()
	c.Write(Encode("CONNECT", "", append(headers[:len(headers):len(headers)], "accept-version:1.2")...))
	c.Connected = c.Next("CONNECTED")
	return c
}

// Confirm sends a frame with a receipt added, and waits for it. Messages that
// arrive meanwhile are kept for [Client.Read].
func (c *Client) Confirm(frame string) {
	c.t.Helper()
	c.receipts++
	id := "confirm-" + strconv.Itoa(c.receipts)
	c.Write(strings.Replace(frame, "\n\n", "\nreceipt:"+id+"\n\n", 1))
	for {
		f, err := c.read()
		switch {
		case err == nil && f.Command == "MESSAGE":
			c.early = append(c.early, f)
		case err == nil && f.Command == "RECEIPT" && f.Get("receipt-id") == id:
			return
		default:
			c.t.Fatalf("want the receipt for %.200q, got %v (error: %v)", frame, f, err)
		}
	}
}

// Do confirms a frame that has no body.
func (c *Client) Do(command string, headers ...string) {
	c.t.Helper()
	c.Confirm(Encode(command, "", headers...))
}

// Sync returns once all that the client has sent has taken effect.
func (c *Client) Sync() {
	c.t.Helper()
	c.Do("UNSUBSCRIBE", "id:no such subscription")
}

// Send confirms a SEND.
func (c *Client) Send(destination, body string, headers ...string) {
	c.t.Helper()
	c.Confirm(Send(destination, body, headers...))
}

// SendEach confirms a SEND for each body.
func (c *Client) SendEach(destination string, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		c.Send(destination, body)
	}
}

// Subscribe confirms a SUBSCRIBE.
func (c *Client) Subscribe(id, destination string, headers ...string) *Client {
	c.t.Helper()
	c.Confirm(Subscribe(id, destination, headers...))
	return c
}

// Message is [Client.Next] for a MESSAGE with this body.
func (c *Client) Message(body string, headers ...string) Frame {
	c.t.Helper()
	f := c.Next("MESSAGE", headers...)
	if f.Body != body {
		c.t.Fatalf("want the body %.200q, got %v", body, f)
	}
	return f
}

// Messages expects a MESSAGE for each body, in order.
func (c *Client) Messages(bodies ...string) []Frame {
	c.t.Helper()
	frames := make([]Frame, len(bodies))
	for i, body := range bodies {
		frames[i] = c.Message(body)
	}
	return frames
}

// Refused expects an ERROR with this word and then an orderly close.
func (c *Client) Refused(word string, headers ...string) Frame {
	c.t.Helper()
	f := c.Next("ERROR", append([]string{"message:" + word}, headers...)...)
	c.Closed()
	return f
}

// Closed expects the end of the stream, and closes this end too.
func (c *Client) Closed() {
	c.t.Helper()
	if f, err := c.Read(); !errors.Is(err, io.EOF) {
		c.t.Fatalf("want an orderly close, got %v (error: %v)", f, err)
	}
	c.Close()
}

// Close hangs up without a DISCONNECT.
func (c *Client) Close() { _ = c.Conn.Close() }

// CloseWrite ends what the client sends, and leaves it able to read.
func (c *Client) CloseWrite() {
	c.t.Helper()
	Must(c.t, c.Conn.(interface{ CloseWrite() error }).CloseWrite())
}

// Reset aborts a TCP connection.
func (c *Client) Reset() {
	c.t.Helper()
	Must(c.t, c.Conn.(*net.TCPConn).SetLinger(0))
	c.Close()
}
