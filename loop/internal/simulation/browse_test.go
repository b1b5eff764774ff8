package simulation

import (
	"bytes"
	"slices"

	"xtomp/frame"
)

// A browse is what a subscription with browser:true has been shown.
type browse struct {
	shown map[*message]bool
	ended bool
}

// gotCopy checks that a browser sees its queue's messages at most once, and then the end.
func (s *subscription) gotCopy(f *frame.Frame) {
	b, m := s.browse, s.c.w.byID[numberIn(f, "message-id")]
	switch {
	case b.ended:
		s.c.failf("got a message on %q after the end of its browse", s.id)
	case header(f, "browser") == "end":
		b.ended = true
	case m == nil || !s.selects(m) || !bytes.Equal(m.body, f.Body) || b.shown[m]:
		s.c.failf("was shown %v on %q, which is not for it or a repeat", m, s.id)
	default:
		b.shown[m] = true
	}
}

// checkBrowsed checks, when all is quiet, that a browse has ended, and that it
// showed every older message that no consumer can have had.
func (s *subscription) checkBrowsed() {
	w := s.c.w
	if !s.browse.ended {
		s.c.failf("never got to the end of its browse on %q", s.id)
	}
	for _, m := range w.log(s.name) {
		wanted := slices.ContainsFunc(w.subs, func(other *subscription) bool { return other.wants(m) })
		if m.at < s.asked && s.selects(m) && !wanted && !s.browse.shown[m] {
			s.c.failf("was not shown %v on %q", m, s.id)
		}
	}
}
