// Package startup is what an option of loop.Start can set. It is apart from
// loop so that this module can have options that are no promise to others.
package startup

import (
	"github.com/rs/zerolog"

	"xtomp/conf"
	"xtomp/internal/uplink"
)

// Options are what a broker is given beside its configuration.
type Options struct {
	Log zerolog.Logger
	// NewLink serves a cluster block. Leaving it to the xtomp command keeps
	// NATS out of programs that embed a lone broker.
	NewLink func(*conf.Cluster, zerolog.Logger) (uplink.Link, error)
}
