package faults

import (
	"bytes"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"xtomp/frame"
	"xtomp/internal/auth"
	"xtomp/internal/fifo"
	"xtomp/internal/memory"
	"xtomp/limits"
)

// A Record is one frame that a client sent.
type Record struct {
	Time    time.Time
	Session uint64
	User    string
	// Destination is the frame's own, or that of the message which an ACK or NACK names.
	Destination string
	frame.Frame
}

// An entry is a record as it is kept. Its frame is in wire form, which is one
// allocation, and is reused when the entry gives way to a new one.
type entry struct {
	time              time.Time
	session           uint64
	user, destination string
	command           frame.Command
	wire              []byte
}

func (e *entry) cost() int { return int(unsafe.Sizeof(*e)) + cap(e.wire) + len(e.destination) }

// A Recorder keeps the last frames that clients sent. It is safe for concurrent use.
type Recorder struct {
	limit atomic.Int64 // of frames; 0 is off

	mu      sync.Mutex
	entries fifo.Queue[entry]
	budget  *limits.Budget
	account memory.Account
	safe    frame.Frame   // the frame being recorded, less its secrets
	grew    chan struct{} // closed at the next frame, if anyone waits for that
}

// recorderShare is the part of max_memory that recorded frames may take.
const recorderShare = 16

// SetLimit sets how many frames are kept.
func (r *Recorder) SetLimit(frames int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.limit.Store(int64(frames))
	r.trim(frames)
}

// On reports whether frames are kept.
func (r *Recorder) On() bool { return r.limit.Load() > 0 }

// Clear forgets the frames so far.
func (r *Recorder) Clear() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trim(0)
}

// trim drops the oldest entries until so many are left and they fit. The newest
// fits whatever its size.
func (r *Recorder) trim(frames int) {
	for r.entries.Len() > frames || r.entries.Len() > 1 && int64(r.account.Held()) > r.budget.Limit()/recorderShare {
		oldest := r.entries.Pop()
		r.account.Add(-oldest.cost())
	}
}

func (r *Recorder) add(e entry, f *frame.Frame) {
	r.mu.Lock()
	defer r.mu.Unlock()
	limit, freed := int(r.limit.Load()), 0
	if n := r.entries.Len(); n > 0 && n >= limit {
		oldest := r.entries.Pop()
		if freed = oldest.cost(); cap(oldest.wire) <= 2*len(f.Body)+1024 {
			e.wire = oldest.wire[:0]
		}
	}
	e.command, e.wire = f.Command, r.withoutSecrets(f, e.destination).Append(e.wire, frame.V12)
	clear(r.safe.Headers)
	r.safe.Body = nil
	r.entries.Push(e)
	r.account.Add(e.cost() - freed)
	r.trim(limit)
	if r.grew != nil {
		close(r.grew)
		r.grew = nil
	}
}

// withoutSecrets leaves out passcodes and tokens. The result is always a SEND,
// whose escapes can carry any header.
func (r *Recorder) withoutSecrets(f *frame.Frame, destination string) *frame.Frame {
	r.safe = frame.Frame{Command: frame.Send, Headers: r.safe.Headers[:0], Body: f.Body}
	for _, h := range f.Headers {
		if !bytes.EqualFold(h.Name, []byte("passcode")) && !bytes.EqualFold(h.Name, []byte("authorization")) {
			r.safe.Headers = append(r.safe.Headers, h)
		}
	}
	if destination == "/xtomp/token" {
		r.safe.Body = nil
	}
	return &r.safe
}

// record undoes the wire form. It trusts no content-length, since the body may have been left out.
func (e *entry) record() Record {
	head, body, _ := bytes.Cut(e.wire, []byte("\n\n"))
	f := frame.Frame{Command: e.command, Body: body[:len(body)-1]}
	for _, line := range bytes.Split(head, []byte("\n"))[1:] {
		f.Headers = append(f.Headers, frame.ParseHeader(line))
	}
	return Record{e.time, e.session, e.user, e.destination, f}
}

// Frames returns those with this command, and a destination that matches this
// glob, oldest first. An empty one matches all.
func (r *Recorder) Frames(command frame.Command, destination string) []Record {
	glob := auth.NewGlob(destination)
	// Loops wait for the lock, so under it the entries are only copied.
	r.mu.Lock()
	var found []entry
	for i := range r.entries.Len() {
		if e := *r.entries.At(i); (command == "" || e.command == command) && glob.Match(e.destination, e.user) {
			e.wire = bytes.Clone(e.wire)
			found = append(found, e)
		}
	}
	r.mu.Unlock()

	records := make([]Record, len(found))
	for i := range found {
		records[i] = found[i].record()
	}
	return records
}

// Grew returns a channel that is closed when the next frame is recorded.
func (r *Recorder) Grew() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.grew == nil {
		r.grew = make(chan struct{})
	}
	return r.grew
}
