package dispatch

import (
	"cmp"
	"crypto/rand"
	"math"
	"strconv"
	"sync/atomic"
	"time"

	"xtomp/dest"
	"xtomp/internal/auth"
	"xtomp/internal/uplink"
	"xtomp/internal/work"
	"xtomp/limits"
	"xtomp/loop/internal/dialect"
	"xtomp/loop/internal/intent"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/owner"
	"xtomp/loop/internal/route"
	"xtomp/loop/internal/shared"
	"xtomp/loop/internal/survey"
	"xtomp/loop/internal/users"
)

// A Host runs one dispatcher.
type Host interface {
	// Now returns the time.
	Now() time.Time
	// Wake asks for a call of [Dispatcher.Turn]. Any goroutine may call it.
	Wake()
	// Visit runs a function on the calling goroutine, as if on the loop, if that is
	// idle. It reports whether it did. Any goroutine may call it.
	Visit(func()) bool
	// SetAlarm asks for a turn after so long, in place of any earlier request.
	SetAlarm(after time.Duration)
}

// Hooks take what is too slow for a loop. They are called on loops, so none may block.
type Hooks struct {
	// Closed hears why each connection ended.
	Closed func(Close)
	// Panicked hears of a fault in the broker that was contained.
	Panicked func(value any, stack []byte)
	// Offload runs a job on another goroutine, or reports that too many are waiting.
	Offload func(job func()) bool
	// Tokens checks JSON Web Tokens.
	Tokens *auth.Verifier
	// Audit is given the messages accepted under log_messages. It must copy them.
	Audit func(msgs []dest.Message)
	// Ignored, if set, is [dialect.Hints.Log].
	Ignored func(kind, text, setting string)
	// Link carries the shared destinations. It is nil for a lone broker.
	Link uplink.Link
	// ReplyKey signs the names of temporary queues. Only a simulation sets it, so
	// that a run repeats to the byte. If it is empty, the key is random.
	ReplyKey string
}

// An Owner has the destinations of one loop, and takes the mail that is for them.
// The methods are those of [owner.Owner].
type Owner interface {
	Configure(*route.Settings) work.Job
	Advance(now time.Duration)
	Receive(mail.Message) (more bool)
	EndTurn() (due time.Duration)
	Drain()
	Counts() owner.Counts
	Charged() int
	Local() *owner.Owner
}

// A Group is the dispatchers of one broker, and the counters that are all they
// share. Any goroutine may use it.
type Group struct {
	// Memory is max_memory, and Destinations is max_destinations.
	Memory       limits.Budget
	Destinations limits.Quota
	// Sessions is worker_connections, and Sockets is what descriptors allow.
	// Take one of each for every [Dispatcher.Open]; the connection gives them back.
	Sessions, Sockets limits.Quota
	// Unready makes /health_check fail.
	Unready atomic.Bool

	loops    []*Dispatcher
	layout   route.Layout
	node     uplink.Node
	hooks    Hooks
	users    users.Registry
	hints    dialect.Hints
	surveyor survey.Surveyor
	start    time.Time
	epoch    string // tells this run's message ids from another's
	replyKey []byte // signs the public names of temporary queues

	messageIDs    atomic.Uint64 // the next one
	connectionIDs atomic.Uint64 // the last one
}

// NewGroup returns one dispatcher for each host. With a link, the last is for
// the shared destinations and takes no connections.
func NewGroup(settings *route.Settings, hosts []Host, hooks Hooks) *Group {
	g := &Group{hooks: hooks, start: hosts[0].Now(), layout: route.NewLayout(settings, len(hosts), hooks.Link != nil)}
	g.epoch = strconv.FormatInt(g.start.UnixNano(), 10)
	g.hints.Log, g.surveyor.Memory = hooks.Ignored, &g.Memory
	var wakers []func()
	for _, host := range hosts {
		wakers = append(wakers, host.Wake)
	}
	g.replyKey = []byte(cmp.Or(hooks.ReplyKey, rand.Text()))
	for i, port := range mail.Connect(wakers) {
		g.loops = append(g.loops, g.newDispatcher(hosts[i], port, route.NewReplies(g.layout, g.epoch, g.replyKey)))
	}
	for _, d := range g.loops {
		g.surveyor.Loops = append(g.surveyor.Loops, surveyed{d})
		d.meter.Allow(math.MaxInt / 2) // nobody is waiting yet
		d.Configure(settings, func() {})
		d.turnEnded = d.meter.Spent()
		d.wakeOwed()
	}
	return g
}

func (g *Group) newDispatcher(host Host, port *mail.Port, replies *route.Replies) *Dispatcher {
	d := &Dispatcher{
		group: g, index: port.Index, host: host, port: port,
		batches: mail.NewDrafts[mail.Batch](g.layout.Loops()),
	}
	d.intent = intent.Reader{
		Layout: g.layout, Loop: d.index, Hints: &g.hints, Replies: replies, Meter: &d.meter, Memory: &g.Memory, MessageIDs: &g.messageIDs,
		Now: func() dialect.Moment { return dialect.Moment{Wall: host.Now(), Now: d.now} },
	}
	d.deferred.SessionOf = sessionOf
	d.out.Init(g.layout, port, &d.meter, &g.Memory, d.outletOf)
	d.visitTurn = func() { d.turn(true) }
	d.parser, d.counts.Closes = d.newParser(), map[string]uint64{}
	loop := owner.Loop{
		Layout: g.layout, Port: port, Work: &d.meter, Replies: replies,
		Memory: &g.Memory, Destinations: &g.Destinations, MessageIDs: &g.messageIDs,
		Audit: g.hooks.Audit, Recovered: d.recovered, Replied: d.replied,
		Clock: func() (time.Time, time.Duration) {
			now := host.Now()
			return now, g.clock(now)
		},
	}
	if d.index < g.layout.Local {
		d.owner = owner.New(loop)
	} else {
		cluster := shared.New(loop, g.hooks.Link)
		d.owner, g.node = cluster, cluster
	}
	return d
}

// Loops returns the dispatchers, in the order of their hosts.
func (g *Group) Loops() []*Dispatcher { return g.loops }

// Node returns the group as its link sees it, and the epoch that names it.
func (g *Group) Node() (uplink.Node, string) { return g.node, g.epoch }

// Started returns when the group was made.
func (g *Group) Started() time.Time { return g.start }

// clock starts from one second, so that no moment is the 0 that means never.
func (g *Group) clock(t time.Time) time.Duration { return t.Sub(g.start) + time.Second }
