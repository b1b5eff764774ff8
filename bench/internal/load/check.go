package load

import (
	"slices"
	"sort"
)

// A verdict says how a delivery relates to those before it.
type verdict uint8

const (
	inOrder verdict = iota
	late            // new, but a later one came first
	repeat
)

// A track follows one stream to one subscriber, who is owed all of it in order.
type track struct {
	next uint64
	gaps *[]gap // what was skipped and has not come since, in order
}

type gap struct{ from, to uint64 }

// mostGaps bounds a track's memory. Past it the oldest gap is forgotten, and
// what arrives from there counts as lost and repeated instead of late.
const mostGaps = 1024

// stray handles a sequence number other than the next.
func (t *track) stray(sequence uint64) verdict {
	if t.gaps == nil {
		t.gaps = new([]gap)
	}
	gaps, v := *t.gaps, repeat
	if sequence > t.next {
		gaps, v = append(gaps, gap{t.next, sequence}), inOrder
		t.next = sequence + 1
	} else if i := sort.Search(len(gaps), func(i int) bool { return gaps[i].to > sequence }); i < len(gaps) && gaps[i].from <= sequence {
		halves := []gap{{gaps[i].from, sequence}, {sequence + 1, gaps[i].to}}
		halves = slices.DeleteFunc(halves, func(g gap) bool { return g.from == g.to })
		gaps, v = slices.Replace(gaps, i, i+1, halves...), late
	}
	*t.gaps = gaps[max(0, len(gaps)-mostGaps):]
	return v
}

// A ledger follows one stream whose messages are each owed to just one of
// several subscribers. It keeps a bit for each from the oldest still missing.
type ledger struct {
	base uint64 // everything below has come
	bits []uint64
}

// mark reports whether this is the first time that the message has come.
func (l *ledger) mark(sequence uint64) bool {
	if sequence < l.base {
		return false
	}
	word, bit := (sequence-l.base)/64, uint64(1)<<(sequence%64)
	for uint64(len(l.bits)) <= word {
		l.bits = append(l.bits, 0)
	}
	if l.bits[word]&bit != 0 {
		return false
	}
	l.bits[word] |= bit
	for len(l.bits) > 0 && l.bits[0] == ^uint64(0) {
		l.bits, l.base = l.bits[1:], l.base+64
	}
	return true
}
