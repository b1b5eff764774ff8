package dispatch

import (
	"bytes"

	"xtomp/internal/reason"
	"xtomp/internal/ws"
	"xtomp/limits"
	"xtomp/loop/internal/output"
)

// A webSocket is the extra state of a connection that began with HTTP.
type webSocket struct {
	upgrade   *ws.Upgrade // nil once it is accepted
	decoder   ws.Decoder
	closeCode uint16 // to answer with, if the client ended the stream
	gone      bool   // the TCP stream has ended too
	violation string
}

// unwrap returns the STOMP bytes in what was read.
func (c *Conn) unwrap(in []byte) []byte {
	if !c.spoke && c.d.settings.Websockets && ws.LooksLikeHTTP(in[0]) {
		c.ws, c.web, c.out.Framing = &webSocket{upgrade: new(ws.Upgrade)}, true, output.WebSocket
	}
	if !c.spoke && c.ws == nil && bytes.HasPrefix(in, []byte("GET /")) {
		c.fail(1, limits.Syntax.Errorf("this is an HTTP request, and websockets is off"))
	}
	c.spoke = true
	w := c.ws
	if w == nil {
		return in
	}
	if w.upgrade != nil {
		if in = c.upgrade(in); len(in) == 0 {
			return nil
		}
	}

	data, pongs, closed := w.decoder.Decode(in, c.d.scratch[:0])
	c.d.scratch = pongs
	if len(pongs) > 0 {
		c.replyRaw(pongs)
	}
	if closed != nil {
		c.eof, w.closeCode = true, closed.Code
		if !closed.ByPeer {
			w.violation = closed.Reason
		}
		c.poke()
	}
	return data
}

// upgrade reads the HTTP request, and returns what follows an accepted one.
func (c *Conn) upgrade(in []byte) []byte {
	u := c.ws.upgrade
	n, reply, outcome := u.Feed(in, c.d.settings.WebsocketsOrigin)
	if outcome == ws.More {
		return nil
	}
	c.replyRaw(reply)
	switch outcome {
	case ws.Accepted:
		c.ws.upgrade = nil
		return in[n:]
	case ws.Refused:
		c.finish(end{at: 1, reason: reason.HTTP, cause: u.Reason()})
	default:
		c.finish(end{at: 1, reason: reason.Closed})
	}
	return nil
}

// closeWebSocket adds the close frame, which nothing may follow.
func (c *Conn) closeWebSocket(err *limits.Error) {
	w := c.ws
	if w == nil || w.upgrade != nil {
		return
	}
	code, reason := ws.CloseNormal, ""
	switch {
	case err != nil && err.Word == limits.Shutdown:
		code, reason = ws.CloseGoingAway, string(err.Word)
	case err != nil:
		code, reason = ws.ClosePolicy, string(err.Word)
	case w.closeCode != 0:
		code, reason = w.closeCode, w.violation
	}
	// After a clean close frame nothing more is on its way, and it is for us to close first.
	w.gone = w.gone || w.closeCode != 0 && w.violation == ""
	c.replyRaw(ws.AppendClose(nil, code, reason))
}
