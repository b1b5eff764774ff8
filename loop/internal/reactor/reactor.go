// Package reactor runs one event loop, and tells a [Peer] what happens to each
// of its sockets. A build has one of two implementations.
//
// On Linux it is gnet (the gnet*.go files). gnet waits on the sockets and reads
// them. It cannot pause a socket, say when one has room again, survive a
// half-close, keep a timer or take ordered work from other goroutines, so a
// [Reactor] adds those. Accepting is left to the caller, because gnet's own
// acceptor stops for good when descriptors run out.
//
// Elsewhere it is net.Conn and goroutines (the plain*.go files), which is slower
// and meant for development. The build tag xtomp_plain selects it on Linux. So
// does gnet's tag poll_opt, under which gnet's poller cannot be shared.
package reactor

// A Peer is told what happens to a socket. All calls are on the loop.
type Peer interface {
	// Received hands over input, which is valid and may be changed only during the call.
	Received(in []byte)
	// Ended says that no more input will come. The socket may still take output.
	Ended()
	// Writable says that a socket which took less than it was offered has room.
	Writable()
}

// readSize is the most that one read brings in.
const readSize = 64 << 10
