package dispatch

import (
	"bytes"

	"xtomp/internal/reason"
	"xtomp/internal/version"
	"xtomp/internal/ws"
	"xtomp/limits"
	"xtomp/loop/internal/output"
)

// A webSocket is the extra state of a connection that began with HTTP.
type webSocket struct {
	upgrade  *ws.Upgrade // nil once it is accepted
	decoder  ws.Decoder
	closed   *ws.Closed // set if the client ended the stream
	gone     bool       // the TCP stream has ended too
	ownBeats bool       // its heart-beats are SockJS's, since it asked for none of STOMP's
}

// violation returns the rule of WebSocket that the client broke, if any.
func (w *webSocket) violation() string {
	if w.closed == nil || w.closed.ByPeer {
		return ""
	}
	return w.closed.Reason
}

func (w *webSocket) retained() int {
	switch {
	case w == nil:
		return 0
	case w.upgrade != nil:
		return w.upgrade.Retained()
	default:
		return w.decoder.Retained()
	}
}

// unwrap returns the STOMP bytes in what was read.
func (c *Conn) unwrap(in []byte) []byte {
	if !c.spoke && c.d.settings.Websockets && ws.LooksLikeHTTP(in[0]) {
		c.ws, c.out.Web = &webSocket{upgrade: new(ws.Upgrade)}, true
	}
	if !c.spoke && c.ws == nil && bytes.HasPrefix(in, []byte("GET /")) {
		c.fail(1, limits.Syntax.Errorf("this is an HTTP request, and websockets is off"))
	}
	c.spoke = true
	if c.ws == nil {
		return in
	}
	if c.ws.upgrade != nil {
		in = c.upgrade(in)
	}
	return c.decode(in)
}

// decode returns the next STOMP bytes of a WebSocket. Compressed input may have
// more than that, and then the connection is behind.
func (c *Conn) decode(in []byte) []byte {
	out := &c.d.decoded
	c.ws.decoder.Decode(in, out)
	c.d.meter.Spend(out.Work / 2)
	if len(out.Pongs) > 0 {
		c.out.ReplyRaw(out.Pongs)
	}
	if out.Closed != nil {
		c.eof, c.ws.closed = true, out.Closed
	}
	if c.eof || c.behind() {
		c.poke()
	}
	return out.Data
}

// behind reports whether the connection has input that it has yet to inflate.
// It takes that a step at a time, and only while it could be read from.
func (c *Conn) behind() bool { return c.ws != nil && c.ws.decoder.Behind() }

// upgrade reads the HTTP request, and returns what follows an accepted one.
func (c *Conn) upgrade(in []byte) []byte {
	s := c.d.settings
	n, answer := c.ws.upgrade.Feed(in, &ws.Site{
		Origins: s.WebsocketsOrigin, Compress: s.WebsocketsCompress, SockJS: s.SockJS,
		Server: "xtomp/" + version.String, Stopping: c.d.group.Unready.Load(),
	})
	if answer.Outcome == ws.More {
		return nil
	}
	c.out.ReplyRaw(answer.Reply)
	switch answer.Outcome {
	case ws.Accepted:
		c.ws.upgrade, c.ws.decoder.Mode, c.out.Framing = nil, answer.Mode, output.WebSocket|output.Framing(answer.Mode)
		err := c.forward(answer.ForwardedFor)
		if err == nil {
			return in[n:]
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
	if c.ws != nil && c.ws.ownBeats {
		c.out.ReplyRaw([]byte(ws.SockJSBeat))
	} else {
		c.out.Reply([]byte("\n"))
	}
}

// closeWebSocket adds the close frame, which nothing may follow.
func (c *Conn) closeWebSocket(err *limits.Error) {
	w := c.ws
	if w == nil || w.upgrade != nil {
		return
	}
	code, text := ws.CloseNormal, ""
	switch {
	case err != nil && err.Word == limits.Shutdown:
		code, text = ws.CloseGoingAway, string(err.Word)
	case err != nil:
		code, text = ws.ClosePolicy, string(err.Word)
	case w.closed != nil:
		code, text = w.closed.Code, w.violation()
	}
	if w.closed != nil && w.closed.ByPeer {
		w.gone = true // nothing more is on its way, and it is for us to close first
	} else if w.decoder.Mode&ws.SockJS != 0 {
		c.out.ReplyRaw(ws.AppendSockJSClose(nil, code, text))
	}
	c.out.ReplyRaw(ws.AppendClose(nil, code, text))
}
