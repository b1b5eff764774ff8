package client

import (
	"bufio"
	"io"
	"net"
	"sync"
	"time"

	"github.com/gobwas/ws"

	wsframe "xtomp/internal/ws"
)

// A webSocket presents the data frames of a WebSocket as one byte stream.
type webSocket struct {
	net.Conn

	in   *bufio.Reader
	left int64 // the unread payload of the current data frame

	writing sync.Mutex // Read writes too, to answer pings
	out     []byte
}

func newWebSocket(conn net.Conn) *webSocket {
	return &webSocket{Conn: conn, in: bufio.NewReader(conn)}
}

func (c *webSocket) Read(p []byte) (int, error) {
	for c.left == 0 {
		if err := c.nextFrame(); err != nil {
			return 0, err
		}
	}
	n, err := c.in.Read(p[:min(int64(len(p)), c.left)])
	c.left -= int64(n)
	return n, err
}

// nextFrame reads the header of a data frame, or the whole of a control frame.
// It consumes nothing until all of that is there, so a Read that times out can
// be tried again.
func (c *webSocket) nextFrame() (err error) {
	var lead []byte
	for size := wsframe.LeadSize(nil); len(lead) < size; size = wsframe.LeadSize(lead) {
		if lead, err = c.in.Peek(size); err != nil {
			return err
		}
	}
	h, size := wsframe.ParseHeader(lead)
	_, _ = c.in.Discard(size) // it is in the buffer
	state := ws.StateClientSide
	if h.OpCode == ws.OpContinuation {
		state |= ws.StateFragmented // a byte stream has no use for message bounds
	}
	if err = ws.CheckHeader(h, state); err != nil {
		return err
	}
	if h.OpCode.IsData() {
		c.left = h.Length
		return nil
	}

	payload := make([]byte, h.Length)
	_, err = io.ReadFull(c.in, payload)
	switch h.OpCode {
	case ws.OpPing:
		return c.writeFrame(ws.OpPong, payload)
	case ws.OpClose:
		return io.EOF
	}
	return err
}

// Write sends p as one binary message.
func (c *webSocket) Write(p []byte) (int, error) {
	if err := c.writeFrame(ws.OpBinary, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (c *webSocket) writeFrame(op ws.OpCode, payload []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.out = wsframe.AppendMasked(c.out[:0], op, payload)
	_, err := c.Conn.Write(c.out)
	return err
}

// Close says goodbye if the socket has room for it, and closes.
func (c *webSocket) Close() error {
	// The deadline also frees the lock from a Write that is stuck.
	if c.SetWriteDeadline(time.Now().Add(100*time.Millisecond)) == nil {
		_ = c.writeFrame(ws.OpClose, ws.NewCloseFrameBody(ws.StatusNormalClosure, ""))
	}
	return c.Conn.Close()
}
