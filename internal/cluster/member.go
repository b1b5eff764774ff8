package cluster

import (
	"cmp"
	"time"

	"github.com/rs/zerolog"

	"xtomp/conf"
	"xtomp/internal/startup"
	"xtomp/internal/uplink"
	"xtomp/loop"
)

// A Member is one broker's place in its cluster, if it has one. The zero value
// is ready to use.
type Member struct {
	ackWait, idleLife time.Duration // in place of the defaults, for tests
	link              uplink.Link
}

// Join returns the option that lets a broker serve its cluster block.
func (m *Member) Join() loop.Option {
	return func(o *startup.Options) {
		o.NewLink = func(cfg *conf.Cluster, log zerolog.Logger) (_ uplink.Link, err error) {
			m.link, err = newLink(cfg, log, cmp.Or(m.ackWait, 10*time.Second), cmp.Or(m.idleLife, time.Hour))
			return m.link, err
		}
	}
}

// Link describes the connection to the cluster. The broker must have started.
func (m *Member) Link() (status uplink.Status, clustered bool) {
	if m.link == nil {
		return status, false
	}
	return m.link.Status(), true
}
