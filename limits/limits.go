// Package limits says how much a client may ask of the broker: the compiled
// ceilings, the configurable limits beneath them, the error word that each
// refusal carries, and the counters that keep memory and other totals in bounds.
package limits

import "time"

// The ceilings that no configuration can raise.
const (
	// HeadersCeiling is the most headers that a frame can have.
	HeadersCeiling = 1024
	// HeaderSizeCeiling is the most bytes that a frame's headers can take together.
	HeaderSizeCeiling = 1 << 20
	// MessageSizeCeiling is the largest body, in bytes.
	MessageSizeCeiling = 256 << 20
	// NameCeiling is the longest destination name or id, in bytes.
	NameCeiling = 256
)

// Limits are the bounds that apply to a whole broker. Each field is named
// after its directive. Sizes are in bytes.
type Limits struct {
	// Timeout bounds the wait for CONNECT and for the rest of a started frame.
	Timeout time.Duration
	// MaxHeaders bounds the number of headers in a frame.
	MaxHeaders int
	// MaxHeaderSize bounds a frame's headers together.
	MaxHeaderSize int
	// MaxSubscriptions bounds the subscriptions of one connection.
	MaxSubscriptions int
	// MaxDestinations bounds the destinations that exist at one time.
	MaxDestinations int
	// MaxPending bounds the unwritten output of one connection.
	MaxPending int
	// MaxMemory bounds all that clients can make the broker keep.
	MaxMemory int64
	// PaceTimeout bounds how long a slow subscriber can hold up publishers.
	PaceTimeout time.Duration
}
