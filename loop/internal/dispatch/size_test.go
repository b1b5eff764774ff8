package dispatch

import (
	"testing"
	"unsafe"

	"xtomp/loop/internal/fanout"
)

// An idle client costs one of each. These are size classes of Go's allocator, so
// one more byte would cost many.
func TestAnIdleClientStaysSmall(t *testing.T) {
	if conn, sub := unsafe.Sizeof(Conn{}), unsafe.Sizeof(fanout.Subscription{}); conn > 320 || sub > 128 {
		t.Errorf("a Conn has %d bytes, and a subscription %d", conn, sub)
	}
}
