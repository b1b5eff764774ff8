package output

import (
	"sort"

	"xtomp/internal/work"
)

const (
	// A write is at most this large. A socket that was full is offered less,
	// since what it does not take was rendered for nothing.
	largestWrite, cautiousWrite = 1 << 20, 128 << 10
	// CallEffort is the effort of one call on a socket. Its bytes cost one more for each 32.
	CallEffort = 1000
)

// A Socket takes bytes without blocking.
type Socket interface {
	// Write returns how many bytes were taken.
	Write(pieces [][]byte) (int, error)
}

// Counts are a writer's totals since it started.
type Counts struct {
	// Delivered messages were wholly written.
	Delivered uint64
	// Writes are calls on sockets.
	Writes, BytesOut uint64
}

// A Writer writes all the queues of one loop.
type Writer struct {
	Work   *work.Meter
	Counts Counts
	// Progressed lists those whose Messages have risen from 0. The caller empties it.
	Progressed []*Progress
	// MarkFirstDeliveries puts redelivered:false in each message that is not a redelivery.
	MarkFirstDeliveries bool
	// Encodings has the messages that were lately compressed or escaped.
	Encodings Encodings

	rendering rendering
}

// Forget must be called before the memory of a [Run] is used for another.
func (w *Writer) Forget() { w.rendering.forget() }

// Write makes at most one call on the socket, and returns how many bytes it took.
func (w *Writer) Write(q *Queue, socket Socket) (int, error) {
	if q.wary {
		return w.write(q, socket, cautiousWrite)
	}
	return w.write(q, socket, largestWrite)
}

// prepare brings to the front of a queue what is to be written next.
func (w *Writer) prepare(q *Queue) {
	if q.stale || q.back != nil {
		q.sweepFront(w.Work)
		q.promote(w.Work)
	}
}

func (w *Writer) write(q *Queue, socket Socket, most int) (int, error) {
	w.prepare(q)
	if q.front.Len() == 0 {
		return 0, nil
	}
	r := &w.rendering
	n, err := socket.Write(w.render(q, most))
	w.Work.Spend(CallEffort + r.size/32 + w.Encodings.effort)
	w.Counts.Writes++
	w.Counts.BytesOut += uint64(n)

	frames := len(r.ends)
	q.offset += n
	q.Blocked = q.offset < r.size
	if q.Blocked {
		frames = sort.SearchInts(r.ends, q.offset+1)
	}
	if frames > 0 {
		q.offset -= r.ends[frames-1]
	}
	w.written(q, frames)
	if q.Blocked && q.Framing == LineFeed && q.Unfinished() != nil && r.lengthOf(frames) == q.offset+len(lineFeed) {
		// The client has the whole message, so a queue must not take it back.
		w.written(q, 1)
		q.oweLineFeed()
	}
	q.wary = q.Blocked || q.wary && !q.Empty()
	return n, err
}

func (w *Writer) render(q *Queue, most int) [][]byte {
	r := &w.rendering
	r.encodings, r.markFirst, w.Encodings.effort = &w.Encodings, w.MarkFirstDeliveries, 0
	return r.render(q, most)
}

// written takes frames that are wholly written off a queue.
func (w *Writer) written(q *Queue, frames int) {
	for frames > 0 {
		e := q.front.At(0)
		n := min(frames, int(e.to-e.from))
		frames -= n
		size := q.shorten(e, e.from+int32(n), e.to)
		if s := e.sub; s != nil {
			w.Counts.Delivered += uint64(n)
			if p := s.Progress; p != nil {
				if p.Messages == 0 {
					w.Progressed = append(w.Progressed, p)
				}
				p.Messages, p.Bytes, p.Finishing = p.Messages+n, p.Bytes+size, false
			}
		}
		if e.from == e.to {
			q.front.Pop()
		}
	}
}
