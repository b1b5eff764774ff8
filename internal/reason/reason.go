// Package reason names the ways in which a connection can end, as the log, the
// metrics and the API report them.
package reason

import "xtomp/limits"

// The reasons for a close that sends no ERROR. Any other has its ERROR's word.
const (
	Disconnect = "disconnect" // the client said DISCONNECT
	Closed     = "closed"     // it just went
	Truncated  = "truncated"  // it went in the middle of a frame
	HTTP       = "http"       // its HTTP request was refused
	WebSocket  = "websocket"  // it broke the WebSocket protocol
	TLS        = "tls"        // its TLS handshake failed
	Proxy      = "proxy"      // its PROXY header was faulty, or not believed
	Fault      = "fault"      // a fault for testing clients ended it
)

// All has every reason.
var All = []limits.Word{
	Disconnect, Closed, Truncated, HTTP, WebSocket, TLS, Proxy, Fault,

	limits.Syntax, limits.DestinationUnknown, limits.IDRequired, limits.BadLength, limits.BadHeartBeat,
	limits.BadLogin, limits.BadToken, limits.Blocked, limits.HeadersFull, limits.MessageFull, limits.QueueFull,
	limits.DestinationFull, limits.SubscriptionsFull, limits.ConnectionsFull, limits.SlowConsumer,
	limits.Timeout, limits.Shutdown, limits.General, limits.NotFound, limits.Mismatch, limits.Locked,
}
