package output

import (
	"bytes"
	"iter"
	"time"

	"xtomp/dest"
	"xtomp/frame"
)

// This file lets a queue be written one frame at a time, as faults need.

// A Head is the message at the front of a queue.
type Head struct {
	*dest.Message
	Sub *Subscription
	// Queued is that of its [Run].
	Queued time.Duration
	// Begun says that part of it is written.
	Begun bool
}

// Head returns what is next to be written, if that is a message.
func (w *Writer) Head(q *Queue) (h Head, isMessage bool) {
	w.prepare(q)
	if q.front.Len() == 0 || q.front.At(0).sub == nil {
		return h, false
	}
	e := q.front.At(0)
	return Head{Message: &e.run.msgs[e.from], Sub: e.sub, Queued: e.run.Queued, Begun: q.offset > 0}, true
}

// WriteOne is [Writer.Write] for no more than the first frame.
func (w *Writer) WriteOne(q *Queue, socket Socket) (int, error) {
	w.Forget()
	defer w.Forget()
	return w.write(q, socket, 1)
}

// Peek returns the bytes that [Writer.WriteOne] would offer. They last until the writer is next used.
func (w *Writer) Peek(q *Queue) [][]byte {
	if w.prepare(q); q.front.Len() == 0 {
		return nil
	}
	w.Forget()
	defer w.Forget()
	return w.render(q, 1)
}

// Skip takes the message of [Writer.Head] off the queue as if it had been written.
func (w *Writer) Skip(q *Queue) {
	w.Work.Spend(CallEffort / 10)
	w.written(q, 1)
}

// Through returns the number of frames up to the end of the first run that has a
// destination which pick chooses, or 0 if the next write could reach no such run.
func (q *Queue) Through(pick func(*dest.Message) bool) (frames int) {
	picked := func(e *entry) bool {
		frames += int(e.to - e.from)
		if e.sub == nil {
			return false
		}
		for msgs := range e.run.ByDestination(e.sub, e.run.msgs[e.from:e.to]) {
			if pick(&msgs[0]) {
				return true
			}
		}
		return false
	}
	for i := range q.front.Len() {
		if picked(q.front.At(i)) {
			return frames
		}
	}
	if q.back != nil {
		for chunk := *q.back.chunks.At(0); len(chunk) > 0; chunk = chunk[1:] {
			if picked(&chunk[0]) {
				return frames
			}
		}
	}
	return 0
}

// ByDestination splits some of a run's messages where their destination changes. Live
// messages of a topic have only one, but a replay or a queue can gather those of many.
func (r *Run) ByDestination(sub *Subscription, msgs []dest.Message) iter.Seq[[]dest.Message] {
	return func(yield func([]dest.Message) bool) {
		for rest := msgs; len(rest) > 0; {
			n := len(rest)
			if r.Replayed || sub.Progress != nil {
				n = sharingDestination(rest)
			}
			if !yield(rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

// sharingDestination counts the first messages that have one destination. It may stop
// short, since it looks for the header only where the first message has it.
func sharingDestination(msgs []dest.Message) (n int) {
	first := msgs[0].Data
	start := bytes.IndexByte(first, '\n')
	end := start + 2 + bytes.IndexByte(first[start+1:], '\n')
	for n = 1; n < len(msgs) && len(msgs[n].Data) >= end && bytes.Equal(msgs[n].Data[start:end], first[start:end]); {
		n++
	}
	return n
}

// DestinationOf returns a message's destination, which is its second header.
func DestinationOf(m *dest.Message) []byte {
	line := m.Data[bytes.IndexByte(m.Data, '\n')+1:]
	return frame.ParseHeader(line[:bytes.IndexByte(line, '\n')]).Value
}
