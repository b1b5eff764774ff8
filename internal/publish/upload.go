package publish

import (
	"context"
	"errors"
	"io"
	"mime"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"xtomp/frame"
	"xtomp/internal/client"
	"xtomp/internal/pipe"
	"xtomp/limits"
)

// An upload is one request. One goroutine turns its body into SENDs while the
// handler's reads the receipts, so that neither direction can block the other.
type upload struct {
	server   *Server
	settings *settings
	request  *http.Request
	client   *client.Client

	sender sync.WaitGroup
	sent   atomic.Int64
	// accepted counts the messages, from the first, that the broker has receipted.
	accepted int64
}

// goodbye is the receipt of the DISCONNECT. That of a SEND is its number.
const goodbye = "goodbye"

// run returns once all is receipted, or at the first failure, when the sender
// may still be reading the body.
func (u *upload) run() error {
	destination, err := destinationOf(u.request)
	if err == nil {
		err = checkSite(u.request, u.settings.WebsocketsOrigin)
	}
	if err == nil {
		err = u.logIn()
	}
	if err != nil {
		return err
	}
	defer u.client.Close()

	bodyErr := make(chan error, 1)
	u.sender.Go(func() {
		bodyErr <- u.sendBody(destination)
		// If writing fails, reading does too, and may learn why from an ERROR.
		_ = u.client.Send((&frame.Frame{Command: frame.Disconnect}).Add("receipt", goodbye))
	})
	if err := u.awaitReceipts(); err != nil {
		return err
	}
	return <-bodyErr
}

func (u *upload) logIn() error {
	credentials, err := credentialsOf(u.request)
	if err != nil {
		return err
	}
	conn, err := u.dial()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(u.request.Context(), u.settings.Timeout)
	defer cancel()
	u.client, err = client.Open(ctx, conn, credentials)
	return err
}

// dial connects in the client's name, so that its address is the one that is
// logged and limited. Only a page's request has an Origin.
func (u *upload) dial() (net.Conn, error) {
	var remote net.Addr // nil on a unix socket
	if address, err := netip.ParseAddrPort(u.request.RemoteAddr); err == nil {
		remote = net.TCPAddrFromAddrPort(address)
	}
	h := u.request.Header
	return u.server.broker.DialFor(remote, h.Values("X-Forwarded-For"), h.Get("Origin") != "")
}

func (u *upload) sendBody(destination string) error {
	contentType := u.request.Header.Get("Content-Type")
	in := &body{upload: u, limit: u.settings.maxBody}
	defer in.release()

	if mediaType, _, _ := mime.ParseMediaType(contentType); mediaType == "application/x-ndjson" {
		in.limit = escapedSize*(in.limit+u.settings.MaxHeaderSize) + pipe.ReadAhead
		return pipe.EachRecord(in, destination, func(f *frame.Frame) error {
			in.inHand = 0
			return u.send(f)
		})
	}
	if u.request.ContentLength > int64(in.limit) {
		return in.tooLarge()
	}
	message, err := io.ReadAll(in)
	if err != nil {
		return err
	}
	f := &frame.Frame{Command: frame.Send, Body: message}
	f.Add("destination", destination).Add("content-length", strconv.Itoa(len(message)))
	if contentType != "" {
		f.Add("content-type", contentType)
	}
	return u.send(f)
}

func (u *upload) send(f *frame.Frame) error {
	return u.client.Write(f.Add("receipt", strconv.FormatInt(u.sent.Add(1), 10)))
}

func (u *upload) awaitReceipts() error {
	for {
		_ = u.client.SetReadDeadline(time.Now().Add(u.settings.Timeout)) // if this fails, so does Read
		f, err := u.client.Read()
		if err != nil {
			return u.explain(err)
		}
		id, _ := f.Get("receipt-id")
		if string(id) == goodbye {
			u.accepted = u.sent.Load()
			return nil
		}
		if n, ok := frame.Number(id); ok {
			u.accepted = n
		}
	}
}

// explain says whose silence a timeout was.
func (u *upload) explain(err error) error {
	switch timeout := u.settings.Timeout; {
	case !errors.Is(err, os.ErrDeadlineExceeded):
		return err
	case u.sent.Load() > u.accepted:
		return refusal{limits.Timeout.Errorf("the broker sent no receipt in the %v of timeout", timeout), http.StatusGatewayTimeout}
	default:
		return refusal{limits.Timeout.Errorf("no whole message arrived in the %v of timeout", timeout), http.StatusRequestTimeout}
	}
}

// escapedSize is the most that one byte takes in a JSON string.
const escapedSize = len(`\u0000`)

// A body reads a request, and bounds what has been read and not yet sent: for
// this request by limit, and for all together by the server's budget.
type body struct {
	*upload
	limit  int
	inHand int
	// charged is the most that was ever in hand, since buffers do not shrink.
	charged int
}

// Read may wait long for the client, so first it sends what it has.
func (b *body) Read(p []byte) (int, error) {
	if err := b.client.Flush(); err != nil {
		return 0, err
	}
	n, err := b.request.Body.Read(p)
	if b.inHand += n; b.inHand > b.limit {
		return 0, b.tooLarge()
	}
	if more := b.inHand - b.charged; more > 0 {
		if !b.server.buffered.Store(more) {
			return 0, limits.QueueFull.Errorf("the requests that are arriving fill their share of max_memory")
		}
		b.charged = b.inHand
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = limits.Syntax.Errorf("the request's body broke off: %v", err)
	}
	return n, err
}

func (b *body) release() { b.server.buffered.Add(limits.Stored, -b.charged) }

func (b *body) tooLarge() error {
	return limits.MessageFull.Errorf("the message is over the %d bytes of the largest max_message_size", b.settings.maxBody)
}
