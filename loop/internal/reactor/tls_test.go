package reactor

import (
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

// secure returns both ends of a TLS connection. The client has sent early by
// the time the server's end is on the loop.
func (r *rig) secure(early string) (*tls.Conn, *TLSSocket, *probe) {
	t := r.t
	source := httptest.NewTLSServer(nil) // for its certificate, and a client that trusts it
	source.Close()
	trust := source.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	trust.ServerName = "127.0.0.1"

	raw, server := tcpPair(t)
	corked := &cork{Conn: raw}
	client, sent := tls.Client(corked, trust), make(chan error, 1)
	go func() {
		_, err := io.WriteString(client, early)
		sent <- errors.Join(err, corked.pull())
	}()
	socket, err := Handshake(t.Context(), server, source.TLS, make(chan struct{}, 1))
	must(t, errors.Join(err, await(t, "the client's handshake", sent)))
	p := newProbe(raw)
	must(t, r.EnrollTLS(socket, func(*TLSSocket) Peer { return p }))
	return client, socket, p
}

// A cork holds writes back until the next read, so that the end of a handshake
// and the first data arrive together.
type cork struct {
	net.Conn
	held   []byte
	pulled bool
}

func (c *cork) Write(p []byte) (int, error) {
	if c.pulled {
		return c.Conn.Write(p)
	}
	c.held = append(c.held, p...)
	return len(p), nil
}

func (c *cork) Read(p []byte) (int, error) {
	if err := c.flush(); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

func (c *cork) flush() (err error) {
	if len(c.held) > 0 {
		_, err = c.Conn.Write(c.held)
		c.held = nil
	}
	return err
}

func (c *cork) pull() error {
	c.pulled = true
	return c.flush()
}

func TestDataThatCameWithTheHandshakeIsDelivered(t *testing.T) {
	_, _, p := start(t).secure("CONNECT")
	p.expect(t, "CONNECT")
}

// crypto/tls must keep its place when the input runs out inside a record.
func TestARecordMaySpanReads(t *testing.T) {
	r := start(t)
	client, _, p := r.secure("")
	corked := client.NetConn().(*cork)
	corked.pulled = false
	_, err := io.WriteString(client, "one record")
	must(t, err)
	for piece := range slices.Chunk(corked.held, 4) {
		p.say(t, string(piece))
		r.settle()
	}
	p.expect(t, "one record")
}

func TestClosingAlertFollowsLeftoverCiphertext(t *testing.T) {
	r := start(t)
	client, socket, p := r.secure("")
	written, done := r.fill(socket.Write), false
	r.do(func() error { done = socket.CloseWrite(); return nil })
	expectBlocks(t, client, written)
	for !done {
		await(t, "room", p.writable)
		r.do(func() error { done = socket.CloseWrite(); return nil })
	}
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("after the data came %v", err)
	}
}

func TestForgedRecordEndsTheInput(t *testing.T) {
	r := start(t)
	_, _, p := r.secure("genuine")
	p.say(t, "\x17\x03\x03\x00\x20"+strings.Repeat("forged! ", 4))
	await(t, "the end of input", p.ended)
	p.expect(t, "genuine")
	must(t, p.client.Close())
	if r.settle(); len(p.input) > 0 {
		t.Errorf("the peer received %q", <-p.input)
	}
}

// If this fails with a new Go, see whether crypto/tls has renamed its buffers.
func TestAnIdleConnectionKeepsNoInputBuffers(t *testing.T) {
	r := start(t)
	large := strings.Repeat("large ", 3000)
	_, socket, p := r.secure(large)
	p.expect(t, large)
	r.do(func() error {
		if b := buffersOf(socket.conn); b.raw == nil || b.raw.Cap()+b.hand.Cap()+int(b.plain.Size()) > 0 {
			return fmt.Errorf("it keeps %+v", b)
		}
		return nil
	})
}

// The loop lends one buffer to all, so a record that is left unfinished must take it along.
func TestUnfinishedRecordsDoNotMix(t *testing.T) {
	r := start(t)
	var probes [2]*probe
	var records [2]string
	for i := range probes {
		var client *tls.Conn
		client, _, probes[i] = r.secure("")
		corked := client.NetConn().(*cork)
		corked.pulled = false
		_, err := fmt.Fprint(client, "from client ", i)
		must(t, err)
		records[i] = string(corked.held)
		probes[i].say(t, records[i][:20])
		r.settle()
	}
	for i, p := range probes {
		p.say(t, records[i][20:])
		p.expect(t, fmt.Sprint("from client ", i))
	}
}

func TestChunksCoverThePiecesInOrder(t *testing.T) {
	for _, sizes := range [][]int{{1}, {tlsChunk}, {tlsChunk, 1}, {3, 3 * tlsChunk, 5}, {tlsChunk - 1, 1, 1}, {2*tlsChunk + 1}} {
		var pieces [][]byte
		for _, size := range sizes {
			pieces = append(pieces, make([]byte, size))
			rand.Read(pieces[len(pieces)-1])
		}
		var b tlsBuffers
		var got, chunk []byte
		for rest, skip := pieces, 0; len(rest) > 0; got = append(got, chunk...) {
			if chunk, rest, skip = b.nextChunk(rest, skip); len(chunk) == 0 || len(chunk) > tlsChunk {
				t.Fatalf("%v gave a chunk of %d", sizes, len(chunk))
			}
		}
		if !slices.Equal(got, slices.Concat(pieces...)) {
			t.Errorf("%v came out changed", sizes)
		}
	}
}
