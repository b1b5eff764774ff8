package dispatch

import (
	"crypto/rand"
	"hash/crc32"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"xtomp/dest"
	"xtomp/internal/names"
	"xtomp/internal/uplink"
	"xtomp/limits"
)

// A Host runs one dispatcher.
type Host interface {
	// Now returns the time.
	Now() time.Time
	// Wake asks for a call of [Dispatcher.Turn]. Any goroutine may call it.
	Wake()
	// SetAlarm asks for a turn after so long, in place of any earlier request.
	SetAlarm(after time.Duration)
}

// A Socket is the other side of a [Conn]. No method blocks.
type Socket interface {
	// Write returns how many bytes were taken. If that is not all of them,
	// [Conn.Writable] will follow.
	Write(pieces [][]byte) (int, error)
	// Pause stops input or starts it again. One read may still arrive.
	Pause(paused bool) error
	// CloseWrite ends the output. If it reports false, it must be called again
	// on [Conn.Writable].
	CloseWrite() bool
	// Unsent returns the bytes that were taken and have not reached the client.
	Unsent() int
	// RemoteAddr returns the client's address.
	RemoteAddr() net.Addr
	// Close closes the socket.
	Close()
}

// Hooks take what is too slow for a loop. They are called on loops, so none may block.
type Hooks struct {
	// Closed hears why each connection ended.
	Closed func(Close)
	// Panicked hears of a fault in the broker that was contained.
	Panicked func(value any, stack []byte)
	// Offload runs a job on another goroutine, or reports that too many are waiting.
	Offload func(job func()) bool
	// Audit is given the messages accepted under log_messages. It must copy them.
	Audit func(msgs []dest.Message)
	// Link carries the shared destinations. It is nil for a lone broker.
	Link uplink.Link
}

// A Group is the dispatchers of one broker, and the counters that are all they share.
type Group struct {
	// Memory is max_memory, and Destinations is max_destinations.
	Memory       limits.Budget
	Destinations limits.Quota
	// Sessions is worker_connections, and Sockets is what descriptors allow.
	// Take one of each for every [Dispatcher.Open]; the connection gives them back.
	Sessions, Sockets limits.Quota

	loops    []*Dispatcher
	local    int // how many of them serve clients; in a cluster one more follows
	hooks    Hooks
	start    time.Time
	epoch    string // tells this run's message ids from another's
	replyKey []byte

	messageIDs    atomic.Uint64 // the next one
	connectionIDs atomic.Uint64 // the last one
	shedding      atomic.Bool   // a loop is making room under max_memory
}

// NewGroup returns one dispatcher for each host. With a link, the last is for
// the shared destinations and takes no connections.
func NewGroup(settings *Settings, hosts []Host, hooks Hooks) *Group {
	g := &Group{hooks: hooks, start: hosts[0].Now(), replyKey: []byte(rand.Text())}
	g.epoch = strconv.FormatInt(g.start.UnixNano(), 10)
	for i, host := range hosts {
		g.loops = append(g.loops, newDispatcher(g, i, host, len(hosts)))
	}
	if g.local = len(hosts); hooks.Link != nil {
		g.local--
		g.loops[g.local].shared = newShared(g.loops[g.local], hooks.Link)
	}
	for _, d := range g.loops {
		d.Configure(settings)
	}
	return g
}

// Loops returns the dispatchers, in the order of their hosts.
func (g *Group) Loops() []*Dispatcher { return g.loops }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ownerOf returns the loop that owns a destination.
func (g *Group) ownerOf(name []byte, r *route) int {
	if r.Shared {
		return g.local
	}
	return g.localOwner(name, r.rule.Queue)
}

// localOwner returns the loop for a local destination. Topics go by family, which
// keeps a publisher's order across them and gives most patterns a single owner.
func (g *Group) localOwner(name []byte, isQueue bool) int {
	if !isQueue {
		name = names.Family(name)
	}
	const goldenRatio = 2654435761 // mixes the checksum, whose bits are linear in the name's
	return int(uint64(crc32.Checksum(name, castagnoli)*goldenRatio) * uint64(g.local) >> 32)
}
