package dispatch

import (
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/limits"
)

type opKind uint8

const (
	opPublish opKind = iota
	opReply          // publish to a temporary queue
	opLate           // a reply to a connection of another run: nothing to do
	opForward        // the same in a cluster, where that run may be another node
	opAck
	opNack
	opReject // a NACK with requeue:false
	opCall   // anything rare enough to afford a closure
)

// An op is one thing for an owner to do.
type op struct {
	kind opKind
	// seq is the frame that asked for it. An op covers as many frames in a row
	// as it has messages or ids. Ops with no seq are done even after a refusal.
	seq      uint64
	name     []byte
	route    *route
	from, to int32 // its messages in the batch, or its ids
	call     func(owner *Dispatcher, b *batch) *limits.Error
}

// A batch is what one read asks of one owner. The messages of a topic stay in
// it until the last subscriber has them, however many subscribers there are.
type batch struct {
	flight  *flight // nil if no client sent it
	ops     []op
	msgs    []dest.Message
	ids     []uint64 // that ACKs and NACKs name
	arena   []byte   // has the names and the small messages
	outside int      // bytes that messages keep beyond the arena
	size    int      // bytes of all messages

	pool   *sync.Pool
	users  atomic.Int32 // the owner, and each parcel
	cost   int
	memory *limits.Budget
}

// Batches are recycled, so that steady traffic makes no garbage. They are
// sorted by the read they were made for, lest a small message pin a large arena.
var batchPools [3]sync.Pool

// largeMessage is the size from which a message gets memory of its own.
const largeMessage = 32 << 10

func newBatch(f *flight, readSize int) *batch {
	pool := &batchPools[0]
	if readSize > 8<<10 {
		pool = &batchPools[2]
	} else if readSize > 1<<10 {
		pool = &batchPools[1]
	}
	b, _ := pool.Get().(*batch)
	if b == nil {
		b = &batch{pool: pool}
	}
	b.flight = f
	return b
}

// reserve makes room in the arena without moving what is there.
func (b *batch) reserve(n int) {
	if cap(b.arena)-len(b.arena) < n {
		b.outside += cap(b.arena)
		b.arena = make([]byte, 0, max(2*cap(b.arena), cap(b.arena)+n))
	}
}

// encode returns the Data for a SEND, in memory that the batch answers for.
func (b *batch) encode(to *target, f *frame.Frame) []byte {
	size := to.encoder.Size(f)
	if size >= largeMessage {
		b.outside += size
		return to.encoder.Append(make([]byte, 0, size), f)
	}
	b.reserve(size)
	start := len(b.arena)
	b.arena = to.encoder.Append(b.arena, f)
	return slices.Clip(b.arena[start:])
}

// publish adds a message, to the last op if that is for the same destination.
// The result is valid until the next is added.
func (b *batch) publish(to *target, seq uint64, data []byte) *dest.Message {
	n := len(b.msgs)
	b.msgs = append(b.msgs, dest.Message{})
	m := &b.msgs[n]
	m.Data = data
	b.size += len(data)
	if seq > to.since && b.extend(to.kind, seq) {
		return m
	}
	if b.flight != nil {
		b.flight.sends = true
	}
	b.reserve(len(to.name))
	start := len(b.arena)
	b.arena = append(b.arena, to.name...)
	b.ops = append(b.ops, op{kind: to.kind, seq: seq, name: b.arena[start:], route: to.route, from: int32(n), to: int32(n + 1)})
	return m
}

// acknowledge adds an ACK or NACK.
func (b *batch) acknowledge(a heldAck) {
	n := int32(len(b.ids))
	if b.ids = append(b.ids, a.id); !b.extend(a.kind, a.seq) {
		b.ops = append(b.ops, op{kind: a.kind, seq: a.seq, from: n, to: n + 1})
	}
}

// extend makes the last op cover a frame too, if it is of that kind and ends just before.
func (b *batch) extend(kind opKind, seq uint64) bool {
	if n := len(b.ops); n > 0 {
		if last := &b.ops[n-1]; last.kind == kind && last.seq+uint64(last.to-last.from) == seq {
			last.to++
			return true
		}
	}
	return false
}

// sendBatch mails a finished batch to its owner.
func (d *Dispatcher) sendBatch(owner int, b *batch) {
	d.charge(b)
	d.post(owner, func(owner *Dispatcher) { owner.apply(b) })
}

// charge counts a finished batch toward max_memory, until its one user releases it.
func (d *Dispatcher) charge(b *batch) {
	b.cost = int(unsafe.Sizeof(*b)) + cap(b.arena) + b.outside + 8*cap(b.ids) +
		cap(b.msgs)*int(unsafe.Sizeof(dest.Message{})) + cap(b.ops)*int(unsafe.Sizeof(op{}))
	b.memory = &d.group.Memory
	b.memory.Add(limits.Working, b.cost)
	b.users.Store(1)
}

// release may be called on any loop.
func (b *batch) release() {
	if b.users.Add(-1) > 0 {
		return
	}
	b.memory.Add(limits.Working, -b.cost)
	if b.cost-b.outside > 1<<20 {
		return
	}
	clear(b.ops)
	clear(b.msgs)
	b.ops, b.msgs, b.ids, b.arena = b.ops[:0], b.msgs[:0], b.ids[:0], b.arena[:0]
	b.flight, b.memory, b.outside, b.size = nil, nil, 0, 0
	b.pool.Put(b)
}
