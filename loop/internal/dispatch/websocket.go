package dispatch

import (
	"bytes"

	"xtomp/internal/reason"
	"xtomp/internal/ws"
	"xtomp/limits"
	"xtomp/loop/internal/web"
)

// unwrap returns the STOMP bytes in what was read.
func (c *Conn) unwrap(in []byte) []byte {
	if !c.spoke && c.d.settings.Websockets && ws.LooksLikeHTTP(in[0]) {
		c.ws, c.out.Web = web.New(), true
	}
	if !c.spoke && c.ws == nil && bytes.HasPrefix(in, []byte("GET /")) {
		c.fail(1, limits.Syntax.Errorf("this is an HTTP request, and websockets is off"))
	}
	c.spoke = true
	if c.ws == nil {
		return in
	}
	if !c.ws.Upgraded() {
		in = c.upgrade(in)
	}
	return c.decode(in)
}

// decode returns the next STOMP bytes of a WebSocket. Compressed input may have more than
// that. The rest is inflated a step at a time, and only while the connection could be read from.
func (c *Conn) decode(in []byte) []byte {
	decoded := &c.d.decoded
	c.ws.Decode(in, decoded, &c.out)
	c.d.meter.Spend(decoded.Work / 2)
	c.chargeWrapping(decoded.Inflated - len(decoded.Data))
	c.eof = c.eof || decoded.Closed != nil
	if c.eof || c.ws.Behind() {
		c.poke()
	}
	return decoded.Data
}

// upgrade reads the HTTP request, and returns what follows an accepted one.
func (c *Conn) upgrade(in []byte) []byte {
	rest, answer := c.ws.Upgrade(in, c.d.settings, c.d.group.Unready.Load(), &c.out)
	switch answer.Outcome {
	case ws.More:
	case ws.Accepted:
		err := c.forward(answer.ForwardedFor)
		if err == nil {
			return rest
		}
		c.fail(1, err)
	case ws.Refused:
		c.finish(end{at: 1, reason: reason.HTTP, cause: answer.Reason})
	default:
		c.finish(end{at: 1, reason: reason.Closed})
	}
	return nil
}

// beat adds a heart-beat to the output.
func (c *Conn) beat() {
	if c.ws != nil && c.ws.OwnBeats {
		c.out.ReplyRaw([]byte(ws.SockJSBeat))
	} else {
		c.out.Reply([]byte("\n"))
	}
}
