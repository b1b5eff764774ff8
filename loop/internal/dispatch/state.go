package dispatch

import (
	"xtomp/loop/internal/owner"
	"xtomp/loop/internal/route"
	"xtomp/loop/internal/statefile"
)

// The cluster's table is not saved: NATS keeps the shared queues, and a shared
// topic misses messages meanwhile.

// Save returns what a later group needs to carry on from this one. It must follow [Group.Settle].
func (g *Group) Save() (statefile.Header, statefile.Records) {
	header := statefile.Header{
		Stopped: g.loops[0].host.Now(), Epoch: g.epoch, ReplyKey: g.replyKey,
		NextMessage: g.messageIDs.Load(), LastSession: g.layout.Session(g.connectionIDs.Load(), g.layout.Loops()-1),
	}
	return header, func(write func([]byte) error) error { return owner.Save(g.localOwners(), write) }
}

// Restore makes a new group carry on from one that was saved, which may have had
// another number of loops. After an error the group must not be used.
func (g *Group) Restore(r *statefile.Reader) error {
	g.epoch, g.replyKey = r.Epoch, r.ReplyKey
	g.messageIDs.Store(r.NextMessage)
	// No session id is used again, or a stored reply-to could reach a stranger.
	g.connectionIDs.Store(r.LastSession / uint64(g.layout.Loops()))
	for _, d := range g.loops {
		*d.intent.Replies = *route.NewReplies(g.layout, g.epoch, g.replyKey)
		d.Owner().Tick(d.readClock())
	}
	if g.layout.Clustered {
		// An id that no message has stands for those that the shared topics missed.
		g.loops[g.layout.Local].Owner().Table.Forget(g.messageIDs.Add(1))
	}
	return owner.Restore(g.localOwners(), max(0, g.start.Sub(r.Stopped)), r.Each)
}

func (g *Group) localLoops() []*Dispatcher { return g.loops[:g.layout.Local] }

func (g *Group) localOwners() (owners []*owner.Owner) {
	for _, d := range g.localLoops() {
		owners = append(owners, d.Owner())
	}
	return owners
}
