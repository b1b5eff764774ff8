package faults

import (
	"unsafe"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/fifo"
)

// An ackIndex knows the destination of the message that an ACK names. Most
// connections acknowledge messages from only one, so it lists just the others.
type ackIndex struct {
	usual  string
	others fifo.Queue[span] // oldest first
}

// A span is messages of one destination with consecutive ids.
type span struct {
	first, last uint64
	destination string
}

// maxSpans is several times the default prefetch. An older message is taken for one of the usual.
const maxSpans = 8192

// Expect implements [dispatch.Screen].
func (e *Edge) Expect(msgs []dest.Message) {
	x, destination := &e.acks, e.destinationOf(&msgs[0]).written
	if x.usual == "" {
		x.usual = destination
	}
	if destination == x.usual {
		return
	}
	before := x.others.Cap()
	for i := range msgs {
		x.add(msgs[i].ID, destination)
	}
	e.account.Add((x.others.Cap() - before) * int(unsafe.Sizeof(span{})))
}

func (x *ackIndex) add(id uint64, destination string) {
	n := x.others.Len()
	if n > 0 {
		if last := x.others.At(n - 1); last.last+1 == id && last.destination == destination {
			last.last = id
			return
		}
	}
	if n == maxSpans {
		x.others.Pop()
	}
	x.others.Push(span{id, id, destination})
}

func (x *ackIndex) destinationOf(ack *frame.Frame) string {
	if x.others.Len() == 0 {
		return x.usual
	}
	text, found := ack.Get("id")
	if !found {
		text, _ = ack.Get("message-id")
	}
	id, _ := frame.Number(text)
	for i := x.others.Len() - 1; i >= 0; i-- {
		if s := x.others.At(i); s.first <= uint64(id) && uint64(id) <= s.last {
			return s.destination
		}
	}
	return x.usual
}
