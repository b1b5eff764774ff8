package fanout

import (
	"xtomp/dest"
	"xtomp/internal/selector"
	"xtomp/internal/work"
	"xtomp/loop/internal/mail"
)

// An owner that has overdrawn its meter stops evaluating selectors, and marks what it
// sends as untested. The rest is done here, where it can take any number of turns.

// A sieve is the progress of one selector through some messages.
type sieve struct {
	tested int
	wanted []dest.Message
}

// sift goes on for as long as the meter allows. At its end it replaces the messages with those that are wanted.
func (v *sieve) sift(msgs *[]dest.Message, s *selector.Selector, meter *work.Meter) (more bool) {
	for ; v.tested < len(*msgs); v.tested++ {
		if meter.Exhausted() {
			return true
		}
		if m := &(*msgs)[v.tested]; s.Match(m.Header, meter) {
			v.wanted = append(v.wanted, *m)
		}
	}
	*msgs, *v = v.wanted, sieve{}
	return false
}

// Sift readies a backlog for [Subscription.Start], and reports whether that needs another call.
func (l *Loop) Sift(j *mail.Joined) (more bool) {
	for ; j.Untested > 0; j.Untested-- {
		if j.Local == nil {
			j.Local = new(sieve)
		}
		if j.Local.(*sieve).sift(&j.Backlog.Pages[j.Untested-1].Messages, j.Selector, l.meter) {
			return true
		}
	}
	return false
}
