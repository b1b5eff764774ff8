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

// An entry is a record as it is kept, with its frame in wire form. It never
// changes, so readers need the lock only to list the entries.
type entry struct {
	time        time.Time
	session     uint64
	user        string
	destination name
	command     frame.Command
	wire        []byte
}

func (e *entry) cost() int {
	return int(unsafe.Sizeof(*e)) + cap(e.wire) + len(e.user) + e.destination.size()
}

// A Recorder keeps the last frames that clients sent. It is safe for concurrent use.
type Recorder struct {
	limit atomic.Int64 // of frames; 0 is off

	mu      sync.Mutex
	entries fifo.Queue[*entry]
	budget  *limits.Budget
	account memory.Account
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

func (r *Recorder) add(e *entry, f *frame.Frame) {
	e.command, e.wire = f.Command, withoutSecrets(f, &e.destination)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries.Push(e)
	r.account.Add(e.cost())
	r.trim(int(r.limit.Load()))
	if r.grew != nil {
		close(r.grew)
		r.grew = nil
	}
}

var tokenName = auth.NewGlob("/xtomp/token")

// withoutSecrets returns a frame's headers and body in wire form, less passcodes and tokens.
func withoutSecrets(f *frame.Frame, destination *name) []byte {
	wire := append(make([]byte, 0, sizeOf(f)), '\n')
	for _, h := range f.Headers {
		if !bytes.EqualFold(h.Name, []byte("passcode")) && !bytes.EqualFold(h.Name, []byte("authorization")) {
			wire = h.Append(wire, frame.V12)
		}
	}
	wire = append(wire, '\n')
	if destination.matches(tokenName, "") {
		return wire
	}
	return append(wire, f.Body...)
}

// record undoes the wire form. It trusts no content-length, since the body may have been left out.
func (e *entry) record() Record {
	head, body, _ := bytes.Cut(bytes.Clone(e.wire), []byte("\n\n"))
	f := frame.Frame{Command: e.command, Body: body}
	for _, line := range bytes.Split(head, []byte("\n"))[1:] {
		f.Headers = append(f.Headers, frame.ParseHeader(line))
	}
	return Record{e.time, e.session, e.user, e.destination.written, f}
}

// Frames returns those with this command, and a destination that matches this
// glob, oldest first. An empty one matches all, and CONNECT covers STOMP.
func (r *Recorder) Frames(command frame.Command, destination string) (records []Record) {
	glob := auth.NewGlob(destination)
	for _, e := range r.list() {
		wanted := command == "" || command == e.command || command == frame.Connect && e.command == frame.Stomp
		if wanted && e.destination.matches(glob, e.user) {
			records = append(records, e.record())
		}
	}
	return records
}

func (r *Recorder) list() []*entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := make([]*entry, r.entries.Len())
	for i := range all {
		all[i] = *r.entries.At(i)
	}
	return all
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
