package output

import (
	"bytes"
	"strconv"

	"xtomp/frame"
	"xtomp/internal/work"
	"xtomp/internal/ws"
)

// A rendering is the front of an output as bytes, ready for one write. A loop
// has just one. After a fan-out most outputs hold the same runs, so one
// rendering serves a whole crowd: as it is where subscription ids are equal,
// and with the id overwritten where they are only of equal length.
type rendering struct {
	pieces [][]byte
	size   int
	ends   []int // where each frame ends

	buf      []byte // has all but the large messages, which are not copied
	used     int    // how much of buf is in pieces
	prefixes []int  // where in buf each frame's prefix starts
	head     []byte // for putting one frame's extra headers together
	escaped  []byte // for the same in SockJS's escapes
	rest     [][]byte

	encodings *Encodings
	markFirst bool // see [Writer.MarkFirstDeliveries]

	// What it shows, if it can be used again.
	entries []entry
	whole   bool          // those entries were all of an output
	only    *Subscription // whose prefix all frames have, if they agree
	framing Framing
	version frame.Version
}

const (
	// From this size on it is cheaper to point the kernel at a message than to copy it.
	copyLimit = 2 << 10
	maxPieces = 1000
)

func (r *rendering) forget() {
	clear(r.entries)
	r.entries = r.entries[:0]
}

// lengthOf returns the length of one of the frames.
func (r *rendering) lengthOf(i int) int {
	if i == 0 {
		return r.ends[0]
	}
	return r.ends[i] - r.ends[i-1]
}

// render returns about so many bytes from the front of the output, less what
// is written already. The frames are always rendered whole.
func (r *rendering) render(q *Queue, most int) [][]byte {
	reused := r.reuse(q)
	if !reused {
		r.fill(q, most+q.offset)
	}
	if q.offset == 0 {
		return r.pieces
	}
	skip, pieces := q.offset, r.pieces
	for len(pieces[0]) <= skip {
		skip, pieces = skip-len(pieces[0]), pieces[1:]
	}
	r.rest = append(r.rest[:0], pieces...)
	r.rest[0] = r.rest[0][skip:]
	return r.rest
}

// reuse makes the rendering show this output if a small change will do, and reports whether it does.
func (r *rendering) reuse(q *Queue) bool {
	n := len(r.entries)
	if n == 0 || n > q.front.Len() || r.whole && n < q.front.Len() || r.framing != q.Framing || r.version != q.Version {
		return false
	}
	first := q.front.At(0).sub
	for i := range r.entries {
		have, want := &r.entries[i], q.front.At(i)
		if have.run != want.run || have.from != want.from || have.to != want.to ||
			have.dropped != want.dropped || have.gap != want.gap || have.sub.Acks != want.sub.Acks {
			return false
		}
		if r.only != nil && want.sub != first || r.only == nil && have.sub.Prefix != want.sub.Prefix {
			return false
		}
	}
	return r.only == nil || r.only.Prefix == first.Prefix || r.retarget(first)
}

// retarget overwrites the subscription id in every frame, if the new one is as long.
func (r *rendering) retarget(s *Subscription) bool {
	const start = len("MESSAGE\nsubscription:")
	old, id := r.only.Prefix[start:], s.Prefix[start:]
	if len(old) != len(id) || r.only.Binary != s.Binary || !r.framing.keeps(r.only) || !r.framing.keeps(s) {
		return false
	}
	same := 0
	for old[same] == id[same] {
		same++
	}
	id = id[same : len(id)-1]
	for _, at := range r.prefixes {
		copy(r.buf[at+start+same:], id)
	}
	r.only = s
	return true
}

func (r *rendering) fill(q *Queue, most int) {
	r.forget()
	clear(r.pieces)
	r.pieces, r.ends, r.prefixes, r.buf, r.used, r.size = r.pieces[:0], r.ends[:0], r.prefixes[:0], r.buf[:0], 0, 0
	r.framing, r.version, r.only = q.Framing, q.Version, q.front.At(0).sub

	r.encodings.makeRoom()
	room, reusable, capacity := true, true, cap(r.buf)
	for i := 0; room && i < q.front.Len(); i++ {
		e := q.front.At(i)
		r.entries = append(r.entries, *e)
		if e.sub != r.only {
			r.only = nil
		}
		reusable = reusable && e.sub != nil
		for j := e.from; room && j < e.to; j++ {
			switch {
			case e.sub == nil:
				r.add(e.run.msgs[j].Data)
			case r.framing&(Deflate|SockJS) == 0:
				r.addMessage(e, j)
			default:
				r.addEncoded(e, j)
				room = r.encodings.effort < work.Slice
			}
			r.ends = append(r.ends, r.size)
			room = room && r.size < most && len(r.pieces) < maxPieces
		}
	}
	r.endPiece()
	r.whole = room
	// If buf has moved, earlier pieces are not in it and cannot be retargeted.
	if !reusable || cap(r.buf) != capacity {
		r.forget()
	}
}

func (r *rendering) addMessage(e *entry, i int32) {
	s, m := e.sub, &e.run.msgs[i]
	data, before := m.Data, len(r.buf)
	r.head = r.head[:0]
	if s.Acks || m.Deliveries > 1 || e.dropped > 0 || e.gap || r.markFirst || r.version != frame.V12 {
		data = r.addOwnHeaders(e, i, data)
	}
	if r.framing == WebSocket {
		r.buf = ws.AppendHeader(r.buf, !s.Binary && e.run.isText(i), len(s.Prefix)+len(r.head)+len(data))
	}
	r.prefixes = append(r.prefixes, len(r.buf))
	r.buf = append(r.buf, s.Prefix...)
	if len(r.head) > 0 {
		r.buf = append(r.buf, r.head...)
	}
	r.size += len(r.buf) - before
	r.add(data)
	if r.framing == LineFeed {
		r.add(lineFeed)
	}
}

// addOwnHeaders adds to r.head the headers that depend on the subscriber, and
// returns what is left of the message's data.
func (r *rendering) addOwnHeaders(e *entry, i int32, data []byte) []byte {
	m := &e.run.msgs[i]
	if e.sub.Acks {
		id := m.Data[len("message-id:"):]
		r.head = append(append(r.head, "ack:"...), id[:bytes.IndexByte(id, '\n')+1]...)
	}
	if m.Deliveries > 1 {
		r.addNumber("redelivered:true\ndelivery-count:", uint64(m.Deliveries))
	} else if r.markFirst {
		r.head = append(r.head, "redelivered:false\n"...)
	}
	if i == e.from && e.dropped > 0 {
		r.addNumber("dropped:", uint64(e.dropped))
	}
	if i == e.from && e.gap {
		r.head = append(r.head, "gap:true\n"...)
	}
	if r.version != frame.V12 {
		return r.respell(data)
	}
	return data
}

// respell moves a message's headers to r.head in an older version's escapes,
// if it has any, and returns what is left of it.
func (r *rendering) respell(data []byte) []byte {
	headers := data[:bytes.Index(data, []byte("\n\n"))]
	if bytes.IndexByte(headers, '\\') < 0 {
		return data
	}
	for line := range bytes.SplitSeq(headers, []byte("\n")) {
		r.head = frame.ParseHeader(line).Append(r.head, r.version)
	}
	return data[len(headers)+1:]
}

func (r *rendering) addNumber(name string, n uint64) {
	r.head = append(strconv.AppendUint(append(r.head, name...), n, 10), '\n')
}

func (r *rendering) add(data []byte) {
	r.size += len(data)
	if len(data) < copyLimit {
		r.buf = append(r.buf, data...)
		return
	}
	r.endPiece()
	r.pieces = append(r.pieces, data)
}

// endPiece makes a piece of what has been added to buf since the last one.
func (r *rendering) endPiece() {
	if r.used < len(r.buf) {
		r.pieces, r.used = append(r.pieces, r.buf[r.used:]), len(r.buf)
	}
}
