package mail

import (
	"sync"
	"unsafe"

	"xtomp/dest"
	"xtomp/internal/memory"
	"xtomp/limits"
	"xtomp/loop/internal/route"
)

// A Parcel is the part of a batch that one loop must fan out. It keeps the batch
// alive, and has a reference to the batch's flight for that loop to release.
type Parcel struct {
	Batch *Batch
	Casts []Cast
	// Local is for the receiving loop. It is recycled with the parcel, so that
	// what the loop makes of the casts need not be allocated again.
	Local any

	account memory.Account
}

func (*Parcel) message() {}

// A Cast is messages in a row for one audience. With no audience, they are
// replies for the connection that Topic, a private name, belongs to.
type Cast struct {
	Messages []dest.Message
	Audience *dest.Audience
	Topic    []byte
	Route    *route.Route
	// Untested says that the audience's selector, if it has one, may not want them all.
	Untested bool
}

var parcels sync.Pool

// NewParcel returns an empty parcel. The caller must be a user of the batch.
func NewParcel(b *Batch) *Parcel {
	p, _ := parcels.Get().(*Parcel)
	if p == nil {
		p = new(Parcel)
	}
	p.Batch = b
	b.users.Add(1)
	if b.Flight != nil {
		b.Flight.Retain()
	}
	return p
}

// Seal counts a finished parcel toward max_memory, and as much again for its Local.
func (p *Parcel) Seal(budget *limits.Budget) *Parcel {
	p.account = memory.Open(budget, limits.Working)
	p.account.Add(2 * (int(unsafe.Sizeof(*p)) + cap(p.Casts)*int(unsafe.Sizeof(Cast{}))))
	return p
}

// Release ends the parcel, and its use of the batch.
func (p *Parcel) Release() {
	p.account.Close()
	p.Batch.Release()
	clear(p.Casts)
	p.Batch, p.Casts = nil, p.Casts[:0]
	if cap(p.Casts) <= 4096 {
		parcels.Put(p)
	}
}
