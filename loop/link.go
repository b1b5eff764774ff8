package loop

import (
	"errors"
	"time"

	"github.com/rs/zerolog"

	"xtomp/conf"
	"xtomp/internal/uplink"
	"xtomp/loop/internal/dispatch"
)

// A LinkStatus describes a broker's connection to the rest of its cluster.
type LinkStatus struct {
	// Connected is set while shared destinations can be reached.
	Connected bool
	// Server is the address of the NATS server in use, without credentials.
	Server string
	// Reconnects counts the times that the connection was made again.
	Reconnects uint64
	// Error says why it is not connected.
	Error string
}

// Link describes the connection to the cluster, if the broker is part of one.
func (b *Broker) Link() (status LinkStatus, clustered bool) {
	if b.link == nil {
		return LinkStatus{}, false
	}
	return LinkStatus(b.link.Status()), true
}

// WithLink is how the xtomp command gives a broker the means to serve a
// cluster block. It keeps NATS out of programs that embed a lone broker.
func WithLink(newLink func(*conf.Cluster, zerolog.Logger) (uplink.Link, error)) Option {
	return func(b *Broker) { b.newLink = newLink }
}

func (b *Broker) prepareLink(cfg *conf.Config) (err error) {
	switch {
	case cfg.Cluster == nil:
	case b.newLink == nil:
		err = errors.New("this program embeds a lone broker, and cannot serve a cluster block; the xtomp command can")
	default:
		b.link, err = b.newLink(cfg.Cluster, b.log)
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
