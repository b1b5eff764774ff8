package loop

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"xtomp/limits"
	"xtomp/loop/internal/dispatch"
)

// A journal logs closes on behalf of the loops, which must not wait for a log.
// It writes only so many lines a second for each reason, so that a client can
// neither flood the log nor crowd out another's trouble.
type journal struct {
	log     zerolog.Logger
	entries chan dispatch.Close
	hints   chan hint
	missed  atomic.Int64 // entries that did not fit the channel
	done    chan struct{}

	mu         sync.Mutex // which no loop takes
	turnedAway map[string]uint64
	recent     []Close // oldest first
}

const linesPerReason, recentCloses = 10, 100

// A Close is the story of a connection that ended badly or was refused.
type Close struct {
	Time time.Time
	// Session is 0 if the connection was refused before it had one.
	Session uint64
	// Remote is the client's address, and User its authenticated name, if known.
	Remote, User string
	// Reason is the word of the ERROR that was sent or, if there was none, one word
	// for what happened, such as "truncated".
	Reason string
	// Cause is one line that says more.
	Cause string
}

// RecentCloses returns the last 100 closes that were not orderly, newest first.
func (b *Broker) RecentCloses() []Close {
	b.journal.mu.Lock()
	defer b.journal.mu.Unlock()
	closes := slices.Clone(b.journal.recent)
	slices.Reverse(closes)
	return closes
}

// reasonPanic marks an entry whose cause is a contained panic.
const reasonPanic = "panic"

func startJournal(log zerolog.Logger) *journal {
	j := &journal{log: log, entries: make(chan dispatch.Close, 512), hints: make(chan hint, 128), done: make(chan struct{}), turnedAway: map[string]uint64{}}
	go j.write()
	return j
}

func (j *journal) stop() {
	close(j.entries)
	<-j.done
}

func (j *journal) closed(c dispatch.Close) {
	if levelOf(c) < max(j.log.GetLevel(), zerolog.GlobalLevel()) && c.Cause == "" {
		return
	}
	select {
	case j.entries <- c:
	default:
		j.missed.Add(1)
	}
}

// refused records a connection that never reached a loop.
func (j *journal) refused(remote net.Addr, why *limits.Error) {
	j.mu.Lock()
	j.turnedAway[string(why.Word)]++
	j.mu.Unlock()
	j.closed(dispatch.Close{Time: time.Now(), Remote: remote, Reason: string(why.Word), Cause: why.Cause})
}

// refusals counts those by reason.
func (j *journal) refusals() map[string]uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return maps.Clone(j.turnedAway)
}

func (j *journal) remember(c dispatch.Close) {
	if c.Cause == "" || c.Reason == reasonPanic {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.recent = append(j.recent[max(0, len(j.recent)+1-recentCloses):],
		Close{Time: c.Time, Session: c.Session, Remote: addressText(c.Remote), User: c.User, Reason: c.Reason, Cause: c.Cause})
}

// addressText has one word for all unix sockets, whose clients have no names.
func addressText(a net.Addr) string {
	switch a.(type) {
	case nil:
		return ""
	case *net.UnixAddr:
		return "local"
	}
	return a.String()
}

func (j *journal) panicked(value any, stack []byte) {
	j.closed(dispatch.Close{Time: time.Now(), Reason: reasonPanic, Cause: fmt.Sprintf("%v\n%s", value, stack)})
}

// A hint is a header or a name that another broker would have acted on.
type hint struct{ kind, text, setting string }

// ignored is called once for each of a few dozen hints, so the channel has room.
func (j *journal) ignored(kind, text, setting string) { j.hints <- hint{kind, text, setting} }

func (j *journal) writeHint(h hint) {
	j.log.Warn().Str(h.kind, h.text).Str("setting", h.setting).
		Msg("ActiveMQ or RabbitMQ would act on this, and here it has no special meaning; this is logged once")
}

func levelOf(c dispatch.Close) zerolog.Level {
	switch {
	case c.Reason == reasonPanic || c.Reason == string(limits.General):
		return zerolog.ErrorLevel
	case c.Cause == "" || c.Reason == string(limits.Shutdown):
		return zerolog.DebugLevel
	default:
		return zerolog.WarnLevel
	}
}

func (j *journal) write() {
	defer close(j.done)
	seen := map[string]int{}    // by reason, in this second
	var second <-chan time.Time // nil while nothing happens, so that an idle broker sleeps
	for {
		select {
		case c, ok := <-j.entries:
			if !ok {
				for len(j.hints) > 0 {
					j.writeHint(<-j.hints)
				}
				j.summarize(seen)
				return
			}
			j.remember(c)
			if event := j.log.WithLevel(levelOf(c)); event.Enabled() {
				if seen[c.Reason]++; seen[c.Reason] <= linesPerReason {
					describe(event, c)
				}
			}
			if second == nil {
				second = time.After(time.Second)
			}
		case h := <-j.hints:
			j.writeHint(h)
		case <-second:
			j.summarize(seen)
			second = nil
		}
	}
}

func describe(event *zerolog.Event, c dispatch.Close) {
	if c.Reason == reasonPanic {
		event.Str("cause", c.Cause).Msg("a fault in the broker was contained; please report it")
		return
	}
	event.Str("reason", c.Reason)
	if c.Cause != "" {
		event.Str("cause", c.Cause)
	}
	if c.Session != 0 {
		event.Uint64("session", c.Session)
	}
	if c.Remote != nil {
		event.Stringer("remote", c.Remote)
	}
	if c.User != "" {
		event.Str("user", c.User)
	}
	event.Msg("connection closed")
}

func (j *journal) summarize(seen map[string]int) {
	for reason, n := range seen {
		if n > linesPerReason {
			j.log.Warn().Str("reason", reason).Int("count", n-linesPerReason).Msg("more connections closed than were logged")
		}
	}
	if n := j.missed.Swap(0); n > 0 && len(seen) > 0 {
		j.log.Warn().Int64("count", n).Msg("more connections closed than were logged")
	}
	clear(seen)
}
