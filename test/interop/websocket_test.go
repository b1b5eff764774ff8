//go:build interop

package interop

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/coder/websocket"

	"xtomp/frame"
)

// A goClient is a driver on coder/websocket, which shares no code with the
// broker's WebSocket. It also checks what a browser would not show.
type goClient struct {
	conn   *websocket.Conn
	events *json.Encoder
	beat   time.Duration
}

func startGoClient(t *testing.T) io.ReadWriter {
	test, driver := net.Pipe()
	var running sync.WaitGroup
	running.Go(func() {
		c := &goClient{events: json.NewEncoder(driver)}
		if err := c.run(t.Context(), json.NewDecoder(driver), &running); err != nil {
			c.fail(err)
		}
	})
	t.Cleanup(func() {
		test.Close()
		running.Wait()
	})
	return test
}

func (c *goClient) fail(err error) {
	_ = c.events.Encode(note{Command: "ERROR", Headers: headers{"message": err.Error()}}) // the test may be over
}

func (c *goClient) run(ctx context.Context, requests *json.Decoder, running *sync.WaitGroup) error {
	var to target
	if err := requests.Decode(&to); err != nil {
		return err
	}
	if err := c.dial(ctx, to); err != nil {
		return err
	}
	defer func() { _ = c.conn.CloseNow() }()
	running.Go(func() { c.fail(c.read(ctx)) })
	if c.beat > 0 {
		running.Go(func() { c.keepBeating(ctx) })
	}
	for {
		var request note
		if err := requests.Decode(&request); err != nil {
			return err
		}
		if err := c.write(ctx, request); err != nil {
			return err
		}
	}
}

func (c *goClient) dial(ctx context.Context, to target) (err error) {
	c.beat = time.Duration(to.Beat) * time.Millisecond
	c.conn, _, err = websocket.Dial(ctx, to.URL, &websocket.DialOptions{ //nolint:bodyclose // Dial's own job
		Subprotocols: []string{"v12.stomp"},
		HTTPClient:   &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}},
	})
	if err != nil {
		return err
	}
	if got := c.conn.Subprotocol(); got != "v12.stomp" {
		return fmt.Errorf("the subprotocol is %q", got)
	}
	c.conn.SetReadLimit(1 << 20)
	hello := headers{"accept-version": "1.2", "heart-beat": fmt.Sprintf("%d,%[1]d", to.Beat)}
	if to.Login != "" {
		hello["login"], hello["passcode"] = to.Login, to.Passcode
	}
	return c.write(ctx, note{Command: "CONNECT", Headers: hello})
}

func (c *goClient) keepBeating(ctx context.Context) {
	for c.conn.Write(ctx, websocket.MessageText, []byte("\n")) == nil {
		select {
		case <-time.After(c.beat):
		case <-ctx.Done():
			return
		}
	}
}

func (c *goClient) write(ctx context.Context, request note) error {
	f := &frame.Frame{Command: frame.Command(request.Command), Body: request.Body}
	kind := websocket.MessageText
	switch f.Command {
	case frame.Send:
		if request.Binary {
			kind, request.Headers["content-length"] = websocket.MessageBinary, strconv.Itoa(len(f.Body))
		}
	case frame.Ack, frame.Nack:
		// Both xtomp and RabbitMQ give ack and message-id the same value.
		request.Headers["id"] = request.Headers["message-id"]
		delete(request.Headers, "message-id")
	case frame.Disconnect:
		if err := c.conn.Ping(ctx); err != nil {
			return err
		}
		request.Headers["receipt"] = "bye"
	}
	for name, value := range request.Headers {
		f.Add(name, value)
	}
	// Unlike Write, a Writer sends its message in fragments.
	w, err := c.conn.Writer(ctx, kind)
	if err != nil {
		return err
	}
	_, err = w.Write(f.Append(nil, frame.V12))
	return errors.Join(err, w.Close())
}

// read reports frames until the connection ends.
func (c *goClient) read(ctx context.Context) error {
	for {
		kind, data, err := c.readInTime(ctx)
		if websocket.CloseStatus(err) == websocket.StatusNormalClosure {
			return errors.Join(c.events.Encode(note{Command: "CLOSED"}), err)
		}
		if err != nil {
			return err
		}
		if string(data) == "\n" {
			continue
		}
		f, n, fault := new(frame.Parser).Next(data)
		// Other brokers add a line ending, and have their own rule for what is text.
		exact := n == len(data) && utf8.Valid(data) == (kind == websocket.MessageText)
		if f == nil || fault != nil || !exact && *otherAddress == "" {
			return fmt.Errorf("%v %.200q is not one frame, or has the wrong type", kind, data)
		}
		event := note{Command: string(f.Command), Headers: headers{}, Body: f.Body}
		for _, h := range f.Headers {
			event.Headers[string(h.Name)] = string(h.Value)
		}
		if err := c.events.Encode(event); err != nil {
			return err
		}
	}
}

// readInTime fails if the broker misses its heart-beats.
func (c *goClient) readInTime(ctx context.Context) (websocket.MessageType, []byte, error) {
	if c.beat > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 2*c.beat)
		defer cancel()
	}
	return c.conn.Read(ctx)
}
