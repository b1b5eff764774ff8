package dispatch

import (
	"fmt"
	"time"

	"xtomp/dest"
	"xtomp/loop/internal/route"
	"xtomp/loop/internal/statefile"
)

// A group is saved after its loops have stopped, and restored before they start,
// so one goroutine may use every table. The cluster's table is left out: NATS
// keeps the shared queues, and a shared topic misses messages meanwhile.

func archive(stopped time.Duration) dest.Archive {
	return dest.Archive{
		Keep:         func(name string) bool { return !route.IsReply([]byte(name)) },
		EncodeViewer: func(viewer any) []byte { return viewer.(route.Viewer).Encode() },
		DecodeViewer: func(data []byte) (any, error) { return route.DecodeViewer(data) },
		Stopped:      stopped,
	}
}

// Save returns what a later group needs to carry on from this one. It must follow [Group.Settle].
func (g *Group) Save() (statefile.Header, statefile.Records) {
	header := statefile.Header{
		Stopped: g.loops[0].host.Now(), Epoch: g.epoch, ReplyKey: g.replyKey,
		NextMessage: g.messageIDs.Load(), LastSession: g.layout.Session(g.connectionIDs.Load(), g.layout.Loops()-1),
	}
	return header, func(write func([]byte) error) error {
		for _, d := range g.localLoops() {
			if err := d.Owner().Table.Save(archive(0), write); err != nil {
				return err
			}
		}
		return nil
	}
}

// Restore makes a new group carry on from one that was saved, which may have had
// another number of loops. After an error the group must not be used.
func (g *Group) Restore(r *statefile.Reader) error {
	g.epoch, g.replyKey = r.Epoch, r.ReplyKey
	g.messageIDs.Store(r.NextMessage)
	// No session id is used again, or a stored reply-to could reach a stranger.
	g.connectionIDs.Store(r.LastSession / uint64(g.layout.Loops()))
	for _, d := range g.loops {
		*d.replies = *route.NewReplies(g.layout, g.epoch, g.replyKey)
		d.Owner().Tick(d.readClock())
	}
	if g.layout.Clustered {
		// An id that no message has stands for those that the shared topics missed.
		g.loops[g.layout.Local].Owner().Table.Forget(g.messageIDs.Add(1))
	}

	a := archive(max(0, g.start.Sub(r.Stopped)))
	err := r.Each(func(record []byte) error {
		owners := g.localLoops()
		if name, queue := dest.RecordHome(record); name != "" {
			owners = owners[g.layout.LocalOwner([]byte(name), queue):][:1]
		}
		for _, d := range owners {
			if err := d.Owner().Table.Restore(a, record); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return g.checkReachable()
}

// checkReachable refuses a restored destination that the settings would never
// lead a client to. Its table cannot tell, since it knows nothing of the others.
func (g *Group) checkReachable() error {
	for _, d := range g.localLoops() {
		for s := range d.Owner().Table.All() {
			switch {
			case s.Feeds != "" && !d.settings.Compat:
				return fmt.Errorf("%q is a subscription queue, which needs compat on", s.Name)
			case s.Feeds == "" && s.Depth+s.Scheduled+s.Values+s.History == 0:
			case g.Owner(d.settings, s.Name) != d:
				return fmt.Errorf("%q has no place, since dialect or its shared directive has changed", s.Name)
			}
		}
	}
	return nil
}

func (g *Group) localLoops() []*Dispatcher { return g.loops[:g.layout.Local] }
