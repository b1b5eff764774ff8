package dispatch

import (
	"testing"
	"unsafe"

	"xtomp/loop/internal/fanout"
	"xtomp/loop/internal/mail"
)

// An idle client costs one of each. These are size classes of Go's allocator, so
// one more byte would cost many.
func TestAnIdleClientStaysSmall(t *testing.T) {
	if conn, sub := unsafe.Sizeof(Conn{}), unsafe.Sizeof(fanout.Subscription{}); conn > 320 || sub > 128 {
		t.Errorf("a Conn has %d bytes, and a subscription %d", conn, sub)
	}
}

// A join is garbage at once. In the size class of gnet's connections, which is the
// next, a burst of clients would leave their pages half empty and resident.
func TestAJoinDoesNotLieBetweenConnections(t *testing.T) {
	if join := unsafe.Sizeof(mail.Join{}); join > 224 {
		t.Errorf("a Join has %d bytes", join)
	}
}
