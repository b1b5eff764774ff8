// Package web is the part of a connection that began with HTTP: its upgrade, the
// decoding of its WebSocket, and the control frames that answer those.
package web

import (
	"xtomp/internal/version"
	"xtomp/internal/ws"
	"xtomp/limits"
	"xtomp/loop/internal/fanout"
	"xtomp/loop/internal/output"
	"xtomp/loop/internal/route"
)

// A Stream is one client's WebSocket. Its methods write to the outlet that they are given.
type Stream struct {
	upgrade *ws.Upgrade // nil once it is accepted
	decoder ws.Decoder
	closed  *ws.Closed // set if the client ended the stream
	// Gone says that nothing more is on its way from the client.
	Gone bool
	// OwnBeats says that its heart-beats are SockJS's, since it asked for none of STOMP's.
	OwnBeats bool
}

// New returns a stream that is waiting for its HTTP request.
func New() *Stream { return &Stream{upgrade: new(ws.Upgrade)} }

// Upgraded reports whether the request has been accepted.
func (s *Stream) Upgraded() bool { return s.upgrade == nil }

// Upgrade reads the HTTP request and answers it. It returns the input that follows the request.
func (s *Stream) Upgrade(in []byte, settings *route.Settings, stopping bool, out *fanout.Outlet) ([]byte, ws.Answer) {
	n, answer := s.upgrade.Feed(in, &ws.Site{
		Origins: settings.WebsocketsOrigin, Compress: settings.WebsocketsCompress, SockJS: settings.SockJS,
		Server: "xtomp/" + version.String, Stopping: stopping,
	})
	if answer.Outcome != ws.More {
		out.ReplyRaw(answer.Reply)
	}
	if answer.Outcome == ws.Accepted {
		s.upgrade, s.decoder.Mode, out.Framing = nil, answer.Mode, output.WebSocket|output.Framing(answer.Mode)
	}
	return in[n:], answer
}

// Decode is [ws.Decoder.Decode], and answers pings.
func (s *Stream) Decode(in []byte, decoded *ws.Decoded, out *fanout.Outlet) {
	s.decoder.Decode(in, decoded)
	if len(decoded.Pongs) > 0 {
		out.ReplyRaw(decoded.Pongs)
	}
	if decoded.Closed != nil {
		s.closed = decoded.Closed
	}
}

// Behind reports whether the stream, which may be nil, has input that it has yet to inflate.
func (s *Stream) Behind() bool { return s != nil && s.decoder.Behind() }

// StopReading frees what the decoder keeps.
func (s *Stream) StopReading() { s.decoder.Close() }

// Violation returns the rule of WebSocket that the client broke, if any.
func (s *Stream) Violation() string {
	if s == nil || s.closed == nil || s.closed.ByPeer {
		return ""
	}
	return s.closed.Reason
}

// Retained returns the memory that the stream, which may be nil, keeps for unfinished input.
func (s *Stream) Retained() int {
	switch {
	case s == nil:
		return 0
	case s.upgrade != nil:
		return s.upgrade.Retained()
	default:
		return s.decoder.Retained()
	}
}

// Close adds the close frame, which nothing may follow. err is why, unless the end is orderly.
func (s *Stream) Close(err *limits.Error, out *fanout.Outlet) {
	if !s.Upgraded() {
		return
	}
	code, text := ws.CloseNormal, ""
	switch {
	case err != nil && err.Word == limits.Shutdown:
		code, text = ws.CloseGoingAway, string(err.Word)
	case err != nil:
		code, text = ws.ClosePolicy, string(err.Word)
	case s.closed != nil:
		code, text = s.closed.Code, s.Violation()
	}
	if s.closed != nil && s.closed.ByPeer {
		s.Gone = true // it is for us to close first
	} else if s.decoder.Mode&ws.SockJS != 0 {
		out.ReplyRaw(ws.AppendSockJSClose(nil, code, text))
	}
	out.ReplyRaw(ws.AppendClose(nil, code, text))
}
