package dispatch_test

import (
	"bytes"
	"strings"
	"testing"

	"xtomp/conf"
	"xtomp/loop/internal/dispatch"
	"xtomp/loop/internal/route"
)

// A tripwire is a socket that keeps what it is written, and can be set to panic once.
type tripwire struct {
	bottomless
	armed bool
	got   string
}

func (s *tripwire) CloseWrite() bool { return true }

func (s *tripwire) Write(pieces [][]byte) (int, error) {
	if s.armed {
		s.armed = false
		panic("tripped")
	}
	text := bytes.Join(pieces, nil)
	s.got += string(text)
	return len(text), nil
}

func TestAPanicEndsOnlyItsConnection(t *testing.T) {
	var panics []any
	r := new(rig)
	r.group = dispatch.NewGroup(route.NewSettings(conf.Embedded()), []dispatch.Host{r}, dispatch.Hooks{
		Closed:   func(dispatch.Close) {},
		Panicked: func(value any, _ []byte) { panics = append(panics, value) },
	})
	r.loop = r.group.Loops()[0]
	var unlucky, bystander tripwire
	for _, s := range []*tripwire{&unlucky, &bystander} {
		r.feed(r.loop.Open(s, false), []byte("CONNECT\n\n\x00SUBSCRIBE\nid:0\ndestination:memtop\n\n\x00"))
	}

	unlucky.armed = true
	r.client("SEND\ndestination:memtop\n\nhello\x00")

	if len(panics) != 1 || !strings.Contains(unlucky.got, "ERROR\nmessage:general\n") {
		t.Errorf("after the panics %v, the client got %q", panics, unlucky.got)
	}
	if !strings.HasSuffix(bystander.got, "hello\x00") {
		t.Errorf("the other subscriber got %q", bystander.got)
	}
}
