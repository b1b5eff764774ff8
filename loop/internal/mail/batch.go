package mail

import (
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/memory"
	"xtomp/limits"
	"xtomp/loop/internal/route"
)

// A Kind says what an [Op] does. The frequent ones are kinds of their own, so
// that they allocate nothing.
type Kind uint8

// The kinds of op.
const (
	Publish Kind = iota
	Ack
	Nack
	Reject // a NACK with requeue:false
	Owe    // no more than the check that [Op.Owed] asks for
	Ask    // what the op's Request says
)

// An Op is one thing for an owner to do.
type Op struct {
	Kind Kind
	// Begun marks one that the owner must finish even after a refusal.
	Begun bool
	// Owed refuses an acknowledgement of a message that the session does not hold.
	Owed bool
	// Seq is the frame that asked for it. An op covers as many frames in a row
	// as it has messages or ids. One with no Seq is done even after a refusal.
	Seq uint64
	// From and To give its part of the batch's Messages, or of its IDs.
	From, To int32
	// Address is where its messages go.
	route.Address
	Request Request
}

// A Batch is what one read asks of one owner. The messages of a topic stay in
// it until the last subscriber has them, however many subscribers there are,
// so once they are numbered every loop with a [Parcel] of it may read them.
type Batch struct {
	// Session and Flight are zero if no client sent it.
	Session uint64
	Flight  *Flight

	Ops      []Op
	Messages []dest.Message
	IDs      []uint64 // that ACKs and NACKs name
	// Size is the bytes of all messages.
	Size int

	// Next is the first op that the owner has not done, and Refusal is how the others went.
	Next    int
	Refusal Refusal
	// Numbered says that its messages have their ids.
	Numbered bool

	arena   []byte // has the names and the small messages
	outside int    // bytes that messages keep beyond the arena
	pool    *sync.Pool
	users   atomic.Int32 // the owner, and each parcel
	account memory.Account
}

func (*Batch) message() {}

// Batches are recycled, so that steady traffic makes no garbage. They are
// sorted by the read they were made for, lest a small message pin a large arena.
var batchPools [3]sync.Pool

// largeMessage is the size from which a message gets memory of its own.
const largeMessage = 32 << 10

// NewBatch returns an empty batch that suits so many bytes of input.
func NewBatch(readSize int) *Batch {
	pool := &batchPools[0]
	if readSize > 8<<10 {
		pool = &batchPools[2]
	} else if readSize > 1<<10 {
		pool = &batchPools[1]
	}
	b, _ := pool.Get().(*Batch)
	if b == nil {
		b = &Batch{pool: pool}
	}
	return b
}

// Single returns a batch that publishes one encoded message of the broker's own.
func Single(to route.Address, m dest.Message) *Batch {
	b := NewBatch(0)
	b.Keeps(cap(m.Data))
	*b.Publish(&to, 0, false, m.Data) = m
	return b
}

// Keeps counts memory that the batch keeps alive and did not allocate.
func (b *Batch) Keeps(bytes int) { b.outside += bytes }

// reserve makes room in the arena without moving what is there.
func (b *Batch) reserve(n int) {
	if cap(b.arena)-len(b.arena) < n {
		b.outside += cap(b.arena)
		b.arena = make([]byte, 0, max(2*cap(b.arena), cap(b.arena)+n))
	}
}

// Encode returns the Data for a SEND, in memory that the batch answers for.
func (b *Batch) Encode(e *dest.Encoder, f *frame.Frame) []byte {
	size := e.Size(f)
	if size >= largeMessage {
		b.outside += size
		return e.Append(make([]byte, 0, size), f)
	}
	b.reserve(size)
	start := len(b.arena)
	b.arena = e.Append(b.arena, f)
	return slices.Clip(b.arena[start:])
}

// Publish adds the message of frame seq. If again says that the SEND before it
// went to the same address, they share an op. The result is valid until the
// next message is added.
func (b *Batch) Publish(to *route.Address, seq uint64, again bool, data []byte) *dest.Message {
	n := len(b.Messages)
	b.Messages = append(b.Messages, dest.Message{})
	m := &b.Messages[n]
	m.Data = data
	b.Size += len(data)
	if again && b.extend(Publish, false, seq) {
		return m
	}
	b.reserve(len(to.Name))
	start := len(b.arena)
	b.arena = append(b.arena, to.Name...)
	b.Ops = append(b.Ops, Op{}) // filling it in place is quicker than copying it there
	op := &b.Ops[len(b.Ops)-1]
	op.Seq, op.From, op.To, op.Address = seq, int32(n), int32(n+1), *to
	op.Name = b.arena[start:]
	return m
}

// Acknowledge adds the [Ack], [Nack], [Reject] or [Owe] of frame seq.
func (b *Batch) Acknowledge(kind Kind, owed bool, seq, id uint64) {
	n := int32(len(b.IDs))
	b.IDs = append(b.IDs, id)
	if !b.extend(kind, owed, seq) {
		b.Ops = append(b.Ops, Op{Kind: kind, Owed: owed, Seq: seq, From: n, To: n + 1})
	}
}

// Ask adds a request, as part of frame seq.
func (b *Batch) Ask(seq uint64, r Request) {
	b.Ops = append(b.Ops, Op{Kind: Ask, Seq: seq, Request: r})
}

// Commit adds the messages that a [Commit] publishes.
func (b *Batch) Commit(c Commit, to route.Address, msgs []dest.Message) {
	from := len(b.Messages)
	b.Messages = append(b.Messages, msgs...)
	b.Size += SizeOf(msgs)
	b.Ops = append(b.Ops, Op{Kind: Ask, From: int32(from), To: int32(len(b.Messages)), Address: to, Request: c})
}

// extend makes the last op cover a frame too, if it is of that kind and ends just before.
func (b *Batch) extend(kind Kind, owed bool, seq uint64) bool {
	if n := len(b.Ops); n > 0 {
		if last := &b.Ops[n-1]; last.Kind == kind && last.Owed == owed && last.Seq+uint64(last.To-last.From) == seq {
			last.To++
			return true
		}
	}
	return false
}

// Seal counts a finished batch toward max_memory, until its one user releases it.
func (b *Batch) Seal(budget *limits.Budget) *Batch {
	b.account = memory.Open(budget, limits.Working)
	b.account.Add(int(unsafe.Sizeof(*b)) + cap(b.arena) + b.outside + 8*cap(b.IDs) +
		cap(b.Messages)*int(unsafe.Sizeof(dest.Message{})) + cap(b.Ops)*int(unsafe.Sizeof(Op{})))
	b.users.Store(1)
	return b
}

// Cost returns the memory that a sealed batch keeps.
func (b *Batch) Cost() int { return b.account.Held() }

// Allows reports whether an op is still to be done.
func (b *Batch) Allows(o *Op) bool { return b.Flight == nil || b.Flight.FirstError.allows(o.Seq) }

// Refuse records a refused frame, and stops the connection's later ones at every owner.
func (b *Batch) Refuse(seq uint64, err *limits.Error) {
	if b.Refusal.Err != nil && b.Refusal.Seq <= seq {
		return
	}
	b.Refusal = Refusal{seq, err}
	if b.Flight != nil {
		b.Flight.FirstError.lower(seq)
	}
}

// Release ends one use of the batch, on any loop.
func (b *Batch) Release() {
	if b.users.Add(-1) > 0 {
		return
	}
	own := b.Cost() - b.outside
	b.account.Close()
	if own > 1<<20 {
		return
	}
	clear(b.Ops)
	clear(b.Messages)
	*b = Batch{Ops: b.Ops[:0], Messages: b.Messages[:0], IDs: b.IDs[:0], arena: b.arena[:0], pool: b.pool}
	b.pool.Put(b)
}

// SizeOf returns the bytes of some messages' Data.
func SizeOf(msgs []dest.Message) (size int) {
	for i := range msgs {
		size += len(msgs[i].Data)
	}
	return size
}
