package output

import (
	"bytes"
	"math"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"xtomp/dest"
	"xtomp/internal/memory"
	"xtomp/internal/work"
	"xtomp/limits"
)

// An Origin marks a run whose messages may be conflated.
type Origin struct {
	// Latest is that of the run's audience, which numbers its messages. Seq is the number of the first.
	Latest *Latest
	Seq    uint64
	// Topic and the value of Header tell which messages replace each other.
	Topic  []byte
	Header string
	// Serial rises from run to run, across all audiences of a loop.
	Serial uint64
}

// Latest is the newest message for each key, for the subscribers of one audience
// who have fallen behind. They share it, so each costs only a cursor, and a message
// costs the same however many they are. It is empty while nobody is behind.
//
// It has the newest message of every key that has had one since number from, which
// is no higher than any cursor.
type Latest struct {
	next    uint64 // the number of the audience's next message
	held    uint64 // how many of the last ones are not to go out yet
	current *Run   // the one that is being fanned out
	// caughtUp have had all that there is, and stay behind only until that run ends.
	caughtUp []*Subscription

	cursors map[*Subscription]uint64 // the first message that each has not had
	lowest  uint64                   // no cursor is lower
	from    uint64
	values  btree.Map[uint64, *value] // by number
	byKey   map[string]*value
	pruneAt int // how many values there may be before those below all cursors go
	recent  *snapshot
	key     []byte
	budget  *limits.Budget
	account memory.Account
}

type value struct {
	seq     uint64
	key     string
	message dest.Message
}

func (v *value) cost() int { return cap(v.message.Data) + len(v.key) + 200 }

// NewLatest returns an empty store.
func NewLatest(budget *limits.Budget) *Latest {
	return &Latest{budget: budget, account: memory.Open(budget, limits.Working)}
}

// Bytes returns the memory that the store keeps.
func (l *Latest) Bytes() int { return l.account.Held() }

// Share returns each subscriber's part of that, for as long as some are behind.
func (l *Latest) Share() int { return l.Bytes() / max(1, len(l.cursors)) }

// Behind reports whether a subscriber gets its messages from the store.
func (l *Latest) Behind(s *Subscription) bool {
	_, behind := l.cursors[s]
	return behind
}

// FallBehind has a subscriber get the messages of a run from the store, from
// message i on, and all later ones. Its later runs must have been given here first.
func (l *Latest) FallBehind(s *Subscription, r *Run, i int, m *work.Meter) {
	if l.cursors == nil {
		l.cursors, l.byKey, l.pruneAt = map[*Subscription]uint64{}, map[string]*value{}, 1024
		l.from, l.lowest = l.next, l.next
		if l.current != nil {
			l.keep(l.current, m)
			l.from = l.current.Origin.Seq
		}
	}
	first := r.Origin.Seq + uint64(i)
	m.Spend(10)
	for j := len(r.msgs) - 1; j >= i && first < l.from; j-- {
		m.Spend(10)
		if seq := r.Origin.Seq + uint64(j); seq < l.from && l.byKey[string(l.keyOf(r, j))] == nil {
			l.add(r, j, m)
		}
	}
	l.cursors[s], l.from, l.lowest = first, min(l.from, first), min(l.lowest, first)
}

// Begin marks the audience's next run as conflatable, before any subscriber has it.
// If it is held, it is not due until [Latest.Release].
func (l *Latest) Begin(r *Run, topic []byte, header string, held bool, m *work.Meter) {
	r.Origin = &Origin{Latest: l, Seq: l.next, Topic: topic, Header: header}
	l.current, l.next, l.held = r, l.next+uint64(len(r.msgs)), l.held+uint64(len(r.msgs))
	if !held {
		l.Release()
	}
	if l.cursors != nil {
		l.keep(r, m)
		l.prune(m)
	}
}

// End follows the last subscriber of the run that was begun.
func (l *Latest) End() {
	for _, s := range l.caughtUp {
		if l.cursors[s] == l.next {
			l.Leave(s)
		}
	}
	l.current, l.caughtUp = nil, nil
}

// Release makes all messages so far due.
func (l *Latest) Release() { l.held = 0 }

func (l *Latest) keep(r *Run, m *work.Meter) {
	// Going backward copies only the newest message of each key.
	for j := len(r.msgs) - 1; j >= 0; j-- {
		m.Spend(10)
		if old := l.byKey[string(l.keyOf(r, j))]; old != nil {
			if old.seq >= r.Origin.Seq {
				continue
			}
			l.remove(old)
		}
		l.add(r, j, m)
	}
}

func (l *Latest) keyOf(r *Run, i int) []byte {
	l.key = append(append(l.key[:0], r.Origin.Topic...), 0)
	if r.Origin.Header != "" {
		value, _ := r.msgs[i].Header(r.Origin.Header)
		l.key = append(l.key, value...)
	}
	return l.key
}

// add must follow keyOf for the same message.
func (l *Latest) add(r *Run, i int, m *work.Meter) {
	v := &value{seq: r.Origin.Seq + uint64(i), key: string(l.key), message: r.msgs[i]}
	v.message.Data = bytes.Clone(v.message.Data)
	l.values.Set(v.seq, v)
	l.byKey[v.key] = v
	l.account.Add(v.cost())
	m.Spend(30 + len(v.message.Data)/32)
}

func (l *Latest) remove(v *value) {
	l.values.Delete(v.seq)
	delete(l.byKey, v.key)
	l.account.Add(-v.cost())
}

// prune drops values that everybody has had, a few at a time. Finding the lowest
// cursor visits them all, so that is done only when the store has grown by half.
func (l *Latest) prune(m *work.Meter) {
	if l.values.Len() >= l.pruneAt {
		l.lowest = math.MaxUint64
		for _, cursor := range l.cursors {
			l.lowest = min(l.lowest, cursor)
		}
		m.Spend(len(l.cursors))
		l.pruneAt = l.values.Len() / 2 * 3
	}
	for range 2048 {
		seq, v, ok := l.values.Min()
		if !ok || seq >= l.lowest {
			return
		}
		m.Spend(10)
		l.from = seq + 1
		l.remove(v)
		l.pruneAt = max(1024, l.pruneAt-1)
	}
}

// Leave ends a subscriber's use of the store.
func (l *Latest) Leave(s *Subscription) {
	delete(l.cursors, s)
	if len(l.cursors) == 0 {
		l.forgetSnapshot()
		l.account.Close()
		l.cursors, l.byKey = nil, nil
		l.values.Clear()
	}
}

// A snapshot is the values from one number up to another, as they were. A reader
// gets all keys in one round, so a busy key cannot starve the others or be starved.
type snapshot struct {
	Lease
	from, to uint64
	made     time.Duration
	seqs     []uint64
	msgs     []dest.Message
	run      *Run // the end of msgs that was last asked for
	account  memory.Account
}

// CatchUp returns what a subscriber who is behind should be written next, or nil if
// nothing is due. With all, what is held is due too. The run must be pushed at once, and then released. The subscriber
// is no longer behind if that is all.
func (l *Latest) CatchUp(s *Subscription, all bool, now time.Duration, m *work.Meter) *Run {
	// Readers who drain at about the same moment share a snapshot.
	const fresh = 20 * time.Millisecond
	cursor := l.cursors[s]
	if cursor == l.next || cursor >= l.next-l.held && !all {
		return nil
	}
	shot := l.recent
	if shot == nil || cursor < shot.from || cursor >= shot.to || shot.to < l.next && (all || now-shot.made > fresh) {
		shot = l.takeSnapshot(cursor, now, m)
	}
	i, _ := slices.BinarySearch(shot.seqs, cursor)
	if shot.run == nil || len(shot.run.msgs) != len(shot.msgs)-i {
		r := NewRun(shot.msgs[i:], &shot.Lease)
		r.Replayed, shot.run = true, &r
		m.Spend(10 + len(r.msgs)/4)
	}
	shot.others++
	l.cursors[s] = shot.to
	r := shot.run
	switch {
	case shot.to < l.next:
	case l.current != nil: // it may yet be offered the run that it has just had
		l.caughtUp = append(l.caughtUp, s)
	default:
		l.Leave(s)
	}
	return r
}

func (l *Latest) takeSnapshot(from uint64, now time.Duration, m *work.Meter) *snapshot {
	const most = 16384
	l.forgetSnapshot()
	shot := &snapshot{from: from, to: l.next, made: now, account: memory.Open(l.budget, limits.Working)}
	shot.End, l.recent = shot.account.Close, shot
	bytes := 0
	l.values.Ascend(from, func(seq uint64, v *value) bool {
		if len(shot.msgs) == most {
			shot.to = shot.seqs[most-1] + 1
			return false
		}
		m.Spend(10)
		shot.seqs, shot.msgs = append(shot.seqs, seq), append(shot.msgs, v.message)
		bytes += v.cost()
		return true
	})
	shot.account.Add(bytes)
	return shot
}

func (l *Latest) forgetSnapshot() {
	if l.recent != nil {
		l.recent.Release()
		l.recent = nil
	}
}

// TakeBack takes the conflatable messages that are not begun, and whose serial is above
// sealed, out of a queue, and has their subscribers fall behind. It calls fell for each that
// was not behind already. It reports false, and does nothing, if the queue is too long for one step.
func (q *Queue) TakeBack(sealed uint64, m *work.Meter, fell func(*Subscription, *Latest)) bool {
	if q.back != nil {
		return false
	}
	q.sweepFront(m)
	for i := q.front.Len() - 1; i >= 0; i-- {
		e := q.front.At(i)
		keep := e.from
		if i == 0 && q.offset > 0 {
			keep++
		}
		if origin := e.run.Origin; origin != nil && origin.Serial > sealed && keep < e.to {
			if !origin.Latest.Behind(e.sub) {
				fell(e.sub, origin.Latest)
			}
			origin.Latest.FallBehind(e.sub, e.run, int(keep), m)
			e.sub.Gap = e.sub.Gap || e.gap && keep == e.from
			q.shorten(e, e.from, keep)
		}
	}
	m.Spend(2 * q.front.Len())
	for range q.front.Len() {
		if e := q.front.Pop(); e.from < e.to {
			q.front.Push(e)
		}
	}
	return true
}
