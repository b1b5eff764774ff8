package dispatch

import (
	"bytes"
	"slices"
	"sync"
	"unicode/utf8"
	"unsafe"

	"xtomp/dest"
	"xtomp/limits"
)

// A run is messages that go out one after another. Outputs refer to runs
// rather than copy them, so any number of laggards cost one copy.
type run struct {
	msgs  []dest.Message
	size  int    // the bytes of their Data
	lease *lease // nil if the garbage collector is all it needs
	// replayed marks history, which goes at the socket's pace and so does not
	// count toward max_pending.
	replayed bool
	// checked is set once binary lists the messages that are not valid UTF-8.
	checked bool
	binary  []int32

	// For a run in a parcel.
	audience *dest.Audience
	topic    []byte
	policy   slowPolicy
}

// isText reports whether a message can go in a WebSocket text frame. The run is
// checked for the first WebSocket subscriber, so it costs others nothing.
func (r *run) isText(i int32) bool {
	if !r.checked {
		r.checked = true
		for j := range r.msgs {
			if !utf8.Valid(r.msgs[j].Data) {
				r.binary = append(r.binary, int32(j))
			}
		}
	}
	_, binary := slices.BinarySearch(r.binary, i)
	return !binary
}

// A lease keeps the memory behind some runs. It is counted on one loop only,
// so that fan-out needs no atomic operation per subscriber.
type lease struct {
	users int
	end   func()
}

func (l *lease) release() {
	if l != nil {
		if l.users--; l.users == 0 {
			l.end()
		}
	}
}

func sizeOf(msgs []dest.Message) (size int) {
	for i := range msgs {
		size += len(msgs[i].Data)
	}
	return size
}

// A parcel is the part of a batch that one loop must fan out.
type parcel struct {
	lease
	batch  *batch
	runs   []run
	size   int
	cost   int
	arrive Mail
}

var parcels sync.Pool

func (d *Dispatcher) parcelFor(loop int, b *batch) *parcel {
	p := d.parcels.byLoop[loop]
	if p != nil {
		return p
	}
	if p, _ = parcels.Get().(*parcel); p == nil {
		p = new(parcel)
		p.end, p.arrive = p.recycle, func(d *Dispatcher) { d.fanOut(p) }
	}
	p.batch, p.users = b, 1
	b.users.Add(1)
	if b.flight != nil {
		b.flight.debts.Add(1)
	}
	d.parcels.set(loop, p)
	return p
}

func (p *parcel) add(r run) {
	r.size, r.lease = sizeOf(r.msgs), &p.lease
	p.runs = append(p.runs, r)
	p.size += r.size
}

func (d *Dispatcher) sendParcels() {
	d.parcels.drain(func(loop int, p *parcel) {
		p.cost = int(unsafe.Sizeof(*p)) + cap(p.runs)*int(unsafe.Sizeof(run{}))
		d.group.Memory.Add(limits.Working, p.cost)
		d.post(loop, p.arrive)
	})
}

func (p *parcel) recycle() {
	p.batch.memory.Add(limits.Working, -p.cost)
	p.batch.release()
	clear(p.runs)
	p.batch, p.runs, p.size = nil, p.runs[:0], 0
	if cap(p.runs) <= 4096 {
		parcels.Put(p)
	}
}

// copyOut returns a run with memory of its own, leased to the caller.
func (r *run) copyOut(memory *limits.Budget) *run {
	own := &run{size: r.size, msgs: make([]dest.Message, len(r.msgs))}
	for i, m := range r.msgs {
		m.Data = bytes.Clone(m.Data)
		own.msgs[i] = m
	}
	cost := 2*int(unsafe.Sizeof(*own)) + r.size + len(r.msgs)*2*int(unsafe.Sizeof(dest.Message{}))
	memory.Add(limits.Working, cost)
	own.lease = &lease{users: 1, end: func() { memory.Add(limits.Working, -cost) }}
	return own
}
