package reactor

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"
)

var block = bytes.Repeat([]byte("0123456789abcdef"), 16<<10)

// fill writes until the kernel takes less than it is offered.
func (r *rig) fill(write func([][]byte) (int, error)) (total int) {
	r.do(func() error {
		for {
			n, err := write([][]byte{block})
			if total += n; n < len(block) || err != nil {
				return err
			}
		}
	})
	return total
}

func expectBlocks(t *testing.T, client io.Reader, size int) {
	t.Helper()
	got := make([]byte, size)
	_, err := io.ReadFull(client, got)
	if must(t, err); !bytes.Equal(got, bytes.Repeat(block, size/len(block)+1)[:size]) {
		t.Fatal("the output was garbled")
	}
}

func TestPauseOutlastsAPartialWrite(t *testing.T) {
	r := start(t)
	p := r.connect()
	r.do(func() error { return p.Pause(true) })
	r.settle()
	p.say(t, "held")
	expectBlocks(t, p.client, r.fill(p.Write))
	await(t, "room", p.writable)
	if r.settle(); len(p.input) > 0 {
		t.Fatal("a paused socket was read")
	}
	r.do(func() error { return p.Pause(false) })
	p.expect(t, "held")
}

func TestResetWhilePausedKeepsTheInput(t *testing.T) {
	r := start(t)
	p := r.connect()
	r.do(func() error { return p.Pause(true) })
	r.settle()
	p.say(t, "last words")
	must(t, errors.Join(p.client.SetLinger(0), p.client.Close()))
	if r.settle(); p.hasEnded() {
		t.Fatal("gnet closed a paused socket")
	}
	r.do(func() error { return p.Pause(false) })
	p.expect(t, "last words")
	await(t, "the end of input", p.ended)
}

func TestOutputOutlastsAHalfClose(t *testing.T) {
	r := start(t)
	p := r.connect()
	written := r.fill(p.Write)
	must(t, p.client.CloseWrite())
	await(t, "the end of input", p.ended)
	expectBlocks(t, p.client, written)
	await(t, "room", p.writable)
	r.do(func() error {
		defer p.Close()
		_, err := p.Write([][]byte{[]byte("receipt")})
		return err
	})
	if rest, err := io.ReadAll(p.client); string(rest) != "receipt" || err != nil {
		t.Errorf("then came %q (error: %v)", rest, err)
	}
}

func TestWriteTakes1024PiecesAndLeavesThemAlone(t *testing.T) {
	r := start(t)
	p, pieces := r.connect(), slices.Collect(slices.Chunk(block[:3*1024], 3))
	r.do(func() error {
		_, err := p.Write(pieces)
		return err
	})
	expectBlocks(t, p.client, 3*1024)
	if !bytes.Equal(bytes.Join(pieces, nil), block[:3*1024]) {
		t.Error("the pieces were changed")
	}
}

// gnet's own Write would call OnClose from inside a fan-out.
func TestFailedWriteOnlyReturnsAnError(t *testing.T) {
	r := start(t)
	p := r.connect()
	r.do(func() error {
		if p.CloseWrite(); !p.failsToWrite() || p.hasEnded() {
			return errors.New("want an error, and no call to the peer")
		}
		return nil
	})
}

func (p *probe) failsToWrite() bool {
	_, err := p.Write([][]byte{[]byte("stray")})
	return err != nil
}

func TestWriteAfterCloseReachesNobody(t *testing.T) {
	r := start(t)
	old := r.connect()
	r.fill(old.Write)
	client, server := tcpPair(t)
	r.do(func() error { old.Close(); return nil })
	heir := r.enroll(client, server) // under gnet, this most likely gets the old one's descriptor
	r.do(func() error {
		if !old.failsToWrite() {
			return errors.New("a closed socket took a write")
		}
		old.CloseWrite()
		old.Close()
		_, err := heir.Write([][]byte{block[:16]})
		return errors.Join(err, old.Pause(true))
	})
	expectBlocks(t, heir.client, 16)
	heir.say(t, "still heard")
	if heir.expect(t, "still heard"); old.hasEnded() {
		t.Error("a closed socket's peer was called")
	}
}

// gnet fails to remove a paused socket from its poller, and must close it all the same.
func TestClosingAPausedSocket(t *testing.T) {
	r := start(t)
	p := r.connect()
	r.do(func() error {
		defer p.Close()
		return p.Pause(true)
	})
	if _, err := p.client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the client read %v", err)
	}
	r.settle()
}
