//go:build linux && !xtomp_plain && !poll_opt

package reactor

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/panjf2000/gnet/v2"
	"github.com/panjf2000/gnet/v2/pkg/logging"
	"golang.org/x/sys/unix"
)

func TestGnetsPollerIsFound(t *testing.T) {
	r := start(t)
	kind, err := os.Readlink(fmt.Sprint("/proc/self/fd/", r.waker.gnetPoller))
	if kind != "anon_inode:[eventpoll]" || r.waker.gnetPoller == r.waker.poller {
		t.Errorf("descriptor %d is %q (error: %v)", r.waker.gnetPoller, kind, err)
	}
	if _, err := pollerOf(struct{ gnet.EventLoop }{}); err == nil {
		t.Error("a loop of another shape gave no error")
	}
}

func TestEnrollKeepsKeepaliveAndNoDelay(t *testing.T) {
	client, server := tcpPair(t)
	must(t, server.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: 77 * time.Second}))
	p := start(t).enroll(client, server)
	for _, option := range []struct{ level, name, want int }{
		{unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1}, {unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 77}, {unix.IPPROTO_TCP, unix.TCP_NODELAY, 1},
	} {
		if got, err := unix.GetsockoptInt(int(p.fd), option.level, option.name); got != option.want {
			t.Errorf("%+v: got %d (error: %v)", option, got, err)
		}
	}
}

func TestGnetKeepsNoInput(t *testing.T) {
	r := start(t)
	p, text := r.connect(), strings.Repeat("0123456", 200_000)
	p.say(t, text)
	p.expect(t, text)
	r.do(func() error {
		if n := p.conn.InboundBuffered(); n > 0 {
			return fmt.Errorf("gnet holds %d bytes", n)
		}
		return nil
	})
}

// A reset comes to gnet as an error event, which must not make it skip a read.
func TestResetKeepsMoreInputThanOneRead(t *testing.T) {
	r := start(t)
	client, server := tcpPair(t)
	must(t, server.SetReadBuffer(1<<20))
	p, text := r.enroll(client, server), strings.Repeat("x", 2*readSize+1)
	r.do(func() error { return p.Pause(true) })
	r.settle()
	p.say(t, text)
	for deadline := time.Now().Add(patience); ; runtime.Gosched() {
		if n := p.Unread(); n == len(text) {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("only %d bytes arrived", n)
		}
	}
	must(t, errors.Join(p.client.SetLinger(0), p.client.Close()))
	r.do(func() error { return p.Pause(false) })
	p.expect(t, text)
}

func TestLimitUnsentReachesTheKernel(t *testing.T) {
	p := start(t).connect()
	p.LimitUnsent(4096)
	if got, err := unix.GetsockoptInt(int(p.fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT); got != 4096 {
		t.Errorf("got %d (error: %v)", got, err)
	}
}

func TestEnrollClosesTheOriginalDescriptor(t *testing.T) {
	client, server := tcpPair(t)
	start(t).enroll(client, server)
	if _, err := server.Read(nil); !errors.Is(err, net.ErrClosed) {
		t.Errorf("it is still open: %v", err)
	}
}

func TestGnetsGlobalLoggerIsLeftToTheProgram(t *testing.T) {
	own := logging.GetDefaultLogger()
	start(t)
	if now := logging.GetDefaultLogger(); now != own {
		t.Errorf("it is now a %T", now)
	}
}
