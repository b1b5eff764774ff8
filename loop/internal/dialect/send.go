package dialect

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"time"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/timers"
	"xtomp/limits"
	"xtomp/loop/internal/route"
)

// maxRepeat bounds the messages that one SEND can cause. It is ActiveMQ's bound too.
const maxRepeat = 1000

// A Moment is the present, by the calendar and as the loops count time.
type Moment struct {
	Wall time.Time
	Now  time.Duration
}

// A Sending is what the headers of a SEND ask for.
type Sending struct {
	// Message has all but its Data and ID.
	dest.Message
	// Stale says that no topic's subscriber is to get it, as it has expired already.
	Stale bool
}

// Send reads a SEND, and edits its headers into those of the MESSAGE. The job
// names the message if it is scheduled, and must be unique.
func (d *Dialect) Send(f *frame.Frame, at Moment, job func() string) (s Sending, err *limits.Error) {
	r := reader{Dialect: d, frame: f}
	r.refuse("AMQ_SCHEDULED_CRON", "give AMQ_SCHEDULED_DELAY, AMQ_SCHEDULED_PERIOD and AMQ_SCHEDULED_REPEAT")
	r.refuse("transformation", "bodies are never converted")
	_, s.Grouped = r.name("JMSXGroupID")
	s.Expires = r.expiry(at)
	schedule, scheduled := r.schedule()
	if s.Scheduled = scheduled; d.mode == activeMQ {
		s.Stale = s.Expires == longAgo
		r.stamp(at.Wall)
		if scheduled {
			f.Headers = slices.DeleteFunc(f.Headers, func(h frame.Header) bool { return bytes.HasPrefix(h.Name, []byte("AMQ_SCHEDULED_")) })
			set(f, "scheduledJobId", job())
		}
	}
	if scheduled {
		f.Headers = slices.Insert(f.Headers, 0, schedule.Header())
	}
	return s, r.err
}

// longAgo is the expiry of a message that came too late. It is not the present,
// which the owner's clock may have yet to reach.
const longAgo time.Duration = 1

func (r *reader) expiry(at Moment) (expires time.Duration) {
	deadline, _ := r.number("expires")
	after, relative := r.milliseconds("expiration")
	if deadline > 0 {
		left := deadline - at.Wall.UnixMilli()
		if left <= 0 {
			return longAgo
		}
		expires = at.Now + route.Milliseconds(left)
	}
	switch {
	case relative && after == 0:
		return dest.Fleeting
	case relative: // once its last millisecond is over
		return timers.Earliest(expires, at.Now+after+time.Millisecond)
	}
	return expires
}

// schedule lets the delay and the period stand in for each other. A count of
// repeats means nothing by itself.
func (r *reader) schedule() (s dest.Schedule, scheduled bool) {
	delay, delayed := r.milliseconds("AMQ_SCHEDULED_DELAY")
	period, periodic := r.milliseconds("AMQ_SCHEDULED_PERIOD")
	repeat, _ := r.number("AMQ_SCHEDULED_REPEAT")
	if repeat > maxRepeat {
		r.fail(limits.Syntax, "AMQ_SCHEDULED_REPEAT is over %d", maxRepeat)
	}
	return dest.Schedule{Delay: cmp.Or(delay, period), Period: cmp.Or(period, delay), Repeat: int(repeat)}, delayed || periodic
}

var (
	defaultPriority = frame.Header{Name: []byte("priority"), Value: []byte("4")}
	defaultExpires  = frame.Header{Name: []byte("expires"), Value: []byte("0")}
	timestampName   = []byte("timestamp")
)

// stamp adds the headers that every message of ActiveMQ has. They go last,
// where they give way to the sender's own.
func (r *reader) stamp(now time.Time) {
	f := r.frame
	if name, _ := f.Get("destination"); bytes.ContainsRune(bytes.Trim(name, ","), ',') {
		set(f, "original-destination", string(name))
	}
	if text, present := f.Get("priority"); present {
		n, err := strconv.ParseInt(string(text), 10, 32)
		if err != nil {
			r.fail(limits.Syntax, "priority %.40q is not a number", text)
		} else if n < 0 || n > 9 {
			set(f, "priority", strconv.Itoa(int(max(0, min(n, 9)))))
		}
	}
	f.Headers = append(f.Headers, frame.Header{Name: timestampName, Value: strconv.AppendInt(nil, now.UnixMilli(), 10)}, defaultPriority, defaultExpires)
}

// set replaces a header.
func set(f *frame.Frame, name, value string) { remove(f, name).Add(name, value) }

func remove(f *frame.Frame, names ...string) *frame.Frame {
	f.Headers = slices.DeleteFunc(f.Headers, func(h frame.Header) bool { return slices.Contains(names, string(h.Name)) })
	return f
}
