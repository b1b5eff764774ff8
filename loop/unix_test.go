package loop_test

import (
	"errors"
	"net"
	"os"
	"syscall"
	"testing"

	"xtomp/internal/stomptest"
	"xtomp/loop"
)

func TestUnixSocketIsRemovedOnStop(t *testing.T) {
	t.Parallel()
	path := socketPath(t)
	b := stomptest.Start(t, "listen unix:"+path+";")
	c := dialUnix(t, path).Connect().Subscribe("0", "memtop")
	b.Connect().Send("memtop", "from TCP")
	c.Message("from TCP")
	if got := b.Addrs()[1].String(); got != path {
		t.Errorf("the listener's address is %q", got)
	}
	b.Stop()
	c.Refused("shutdown")
	if _, err := os.Lstat(path); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the socket is still there: %v", err)
	}
}

// Alone, because a child process that another test starts would briefly share the stale listener.
func TestStaleUnixSocketIsReplaced(t *testing.T) {
	path := socketPath(t)
	stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	stomptest.Must(t, err)
	stale.SetUnlinkOnClose(false)
	stomptest.Must(t, stale.Close())
	stomptest.Start(t, "listen unix:"+path+";")
	dialUnix(t, path).Connect()
}

func TestUnixListenerRemovesNothingElse(t *testing.T) {
	t.Parallel()
	live, file := socketPath(t), socketPath(t)
	stomptest.Start(t, "listen unix:"+live+";")
	stomptest.Must(t, os.WriteFile(file, []byte("precious"), 0o600))
	for _, path := range []string{live, file} {
		if _, err := loop.Start(stomptest.Config(t, "listen unix:"+path+";")); !errors.Is(err, syscall.EADDRINUSE) {
			t.Errorf("listening on %s: %v", path, err)
		}
	}
	dialUnix(t, live).Connect()
	if text, err := os.ReadFile(file); string(text) != "precious" {
		t.Errorf("the file holds %q (error: %v)", text, err)
	}
}
