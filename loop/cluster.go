package loop

import (
	"errors"
	"time"

	"xtomp/conf"
	"xtomp/internal/startup"
	"xtomp/loop/internal/dispatch"
)

// prepareLink makes the link that a cluster block needs, without connecting.
func (b *Broker) prepareLink(cfg *conf.Config, o startup.Options) (err error) {
	switch {
	case cfg.Cluster == nil:
	case o.NewLink == nil:
		err = errors.New("this program embeds a lone broker, and cannot serve a cluster block; the xtomp command can")
	default:
		b.link, err = o.NewLink(cfg.Cluster, b.log)
	}
	return err
}

// A plainHost runs the dispatcher of shared destinations, which has no sockets
// and so needs only a goroutine.
type plainHost struct {
	wake       chan struct{}
	alarm      *time.Timer
	quit, gone chan struct{}
}

func newPlainHost() *plainHost {
	return &plainHost{wake: make(chan struct{}, 1), alarm: time.NewTimer(0), quit: make(chan struct{}), gone: make(chan struct{})}
}

func (h *plainHost) Now() time.Time { return time.Now() }

func (h *plainHost) Visit(func()) bool { return false }

func (h *plainHost) SetAlarm(after time.Duration) { h.alarm.Reset(after) }

func (h *plainHost) Wake() {
	select {
	case h.wake <- struct{}{}:
	default:
	}
}

func (h *plainHost) run(d *dispatch.Dispatcher) {
	defer close(h.gone)
	for {
		select {
		case <-h.wake:
		case <-h.alarm.C:
		case <-h.quit:
			d.Turn() // the last acknowledgements may be in the mail
			return
		}
		d.Turn()
	}
}

func (b *Broker) joinCluster(h *plainHost) {
	b.shared = h
	go h.run(b.group.Loops()[len(b.reactors)])
	b.link.Start(b.group.Node())
}

// leaveCluster must come before the reactors close, since the link wakes them.
func (b *Broker) leaveCluster() {
	if b.shared != nil {
		close(b.shared.quit)
		<-b.shared.gone
		b.link.Close()
	}
}
