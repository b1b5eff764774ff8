// Package startup is what an option of loop.Start can set. It is apart from
// loop so that this module can have options that are no promise to others.
package startup

import (
	"net"
	"time"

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
	// Rig, if set, is given the broker's rig, and Skew is how far ahead its clock starts.
	Rig  *Rig
	Skew time.Duration
}

// A Rig is what package looptest can do to a broker with faults on, and others cannot.
type Rig interface {
	// Dial makes a connection that no fault hits and that is not recorded.
	Dial() (net.Conn, error)
	// Recorded returns a channel that is closed when the next frame is recorded.
	Recorded() <-chan struct{}
	// Settle returns once the loops have done what they were given.
	Settle()
	// Advance moves the clock forward.
	Advance(time.Duration)
	// ResetAll resets every connection.
	ResetAll()
}
