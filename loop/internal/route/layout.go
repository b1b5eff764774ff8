package route

import (
	"hash/crc32"

	"xtomp/internal/names"
)

// A Layout says which of a broker's loops has what.
type Layout struct {
	// Local is how many loops serve clients. They own the local destinations.
	Local int
	// Clustered adds one more loop, with the index Local, for the shared ones.
	Clustered bool
	// A topic can only feed a queue in its own table. So where there may be
	// subscription queues, the first loop owns every local topic. Where any queue
	// may be fed, it owns every local queue too.
	TopicsTogether, QueuesTogether bool
}

// NewLayout lays out so many loops for the settings that a broker starts with.
func NewLayout(s *Settings, loops int, clustered bool) Layout {
	if clustered {
		loops--
	}
	return Layout{Local: loops, Clustered: clustered, TopicsTogether: s.Compat, QueuesTogether: s.Dialect != ""}
}

// Loops returns how many loops there are.
func (l Layout) Loops() int {
	if l.Clustered {
		return l.Local + 1
	}
	return l.Local
}

// Owner returns the loop that owns a destination.
func (l Layout) Owner(name []byte, r *Route) int {
	if r.Shared {
		return l.Local
	}
	return l.LocalOwner(name, r.Rule.Queue && !r.Hidden)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// LocalOwner returns the loop for a local destination. Topics go by family, which
// keeps a publisher's order across them and gives most patterns a single owner.
func (l Layout) LocalOwner(name []byte, isQueue bool) int {
	if l.QueuesTogether || l.TopicsTogether && !isQueue {
		return 0
	}
	if !isQueue {
		name = names.Family(name)
	}
	const goldenRatio = 2654435761 // mixes the checksum, whose bits are linear in the name's
	return int(uint64(crc32.Checksum(name, castagnoli)*goldenRatio) * uint64(l.Local) >> 32)
}

// Session returns the session id of the broker's nth connection, which is on this loop.
func (l Layout) Session(n uint64, loop int) uint64 { return n*uint64(l.Loops()) + uint64(loop) }

// Home returns the loop that has a session. A session from before a restart with
// another number of loops is on none, and any local loop will find it gone.
func (l Layout) Home(session uint64) int { return min(int(session%uint64(l.Loops())), l.Local-1) }

// OwnerOf returns the loop that owns a destination which an operator can name. It reports
// false if the settings allow no such name.
func (l Layout) OwnerOf(s *Settings, name string) (loop int, named bool) {
	r, err := s.Find([]byte(name))
	if err != nil || r.Watches || IsReply([]byte(name)) {
		return 0, false
	}
	return l.Owner([]byte(name), r), true
}
