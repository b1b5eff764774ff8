package cli

import "testing"

func TestMemoryIsReleasedOnceQuietAndWorthIt(t *testing.T) {
	const mib = 1 << 20
	var h heapHistory
	for _, second := range []struct {
		what                  string
		allocated, live, kept int64 // in MiB
		release               bool
	}{
		{"a queue fills", 400, 340, 320, false},
		{"it is full and quiet", 400, 340, 320, true},
		{"nothing happens", 400, 340, 320, false},
		{"it drains, which allocates nothing", 400, 340, 160, false},
		{"it drains on", 400, 340, 0, false},
		{"it is empty, beside light traffic", 402, 340, 0, true},
		{"the traffic goes on", 404, 20, 0, false},
		{"and on", 406, 20, 0, false},
		{"it ends", 406, 20, 0, true},
		{"nothing happens again", 406, 20, 0, false},
	} {
		if got := h.add(heapSample{second.allocated * mib, second.live * mib, second.kept * mib}); got != second.release {
			t.Errorf("%s: release is %v", second.what, got)
		}
	}
}
