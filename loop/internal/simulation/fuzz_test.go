package simulation

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/gobwas/ws"

	"xtomp/dest"
	"xtomp/frame"
)

// FuzzConnection gives arbitrary bytes to one connection. Whatever they are,
// its output is well formed, a bystander is served, and nothing is left behind.
func FuzzConnection(f *testing.F) {
	const (
		connect = "CONNECT\naccept-version:1.1,1.2\nheart-beat:500,500\n\n\x00"
		work    = "SUBSCRIBE\ndestination:/fragile/a\nid:0\nack:client\n\n\x00" +
			"SEND\ndestination:/fragile/a\nexpiration:50\nreceipt:1\n\nwork\x00NACK\nid:0\n\n\x00UNSUBSCRIBE\nid:0\n\n\x00"
	)
	for i, input := range []string{
		connect + work,
		connect + "SUBSCRIBE\ndestination:/topic/#\n\n\x00SEND\ndestination:/topic/a.x\ncontent-length:1\na\\cb:\\n\n\n\x00\x00DISCONNECT\nreceipt:2\n\n\x00",
		connect + "BEGIN\ntransaction:t\n\n\x00SEND\ndestination:/once/a\ndedup-id:1\ntransaction:t\n\n\x00COMMIT\ntransaction:t\n\n\x00",
		connect + "SEND\ndestination:/log/a\ncolour:red\n\n\x00SUBSCRIBE\ndestination:/log/a\nfilter:colour=red\nlast:1\nepoch:1\n\n\x00",
		"STOMP\r\n\r\n\x00SUBSCRIBE\ndestination:/temp-queue/x\n\n\x00SEND\ndestination:/temp-queue/x\nreply-to:/temp-queue/y\n\n\x00SEND\ndestination:/held/a\n\n\x00",
		upgradeRequest + string(masked(ws.OpText, []byte(connect+work))) + string(masked(ws.OpPing, nil)) + string(masked(ws.OpClose, nil)),
		"GET /health_check HTTP/1.1\r\n\r\n",
	} {
		f.Add(uint64(i), []byte(input))
	}
	f.Fuzz(func(t *testing.T, seed uint64, input []byte) {
		random := rand.New(rand.NewPCG(seed, 0))
		p := plan{loops: 1 + random.IntN(3), maxPending: 4 << 10, maxDestinations: 100, compat: seed%4 != 3}
		cfg := p.config(p.maxPending, true)
		for i := range cfg.Destinations {
			cfg.Destinations[i].Expiry = time.Minute // so that what is stored goes by itself
		}
		w := newWorld(random, p, cfg, func(*world, *dest.Message) {})
		w.stormy, w.compressing = true, true

		bystander, stranger := w.connect(1<<20, false, "0,0"), w.join(pick(w, 100, 1<<20))
		stranger.wire.handle, stranger.done = func(*frame.Frame) {}, true
		stranger.excuse(anything)
		stranger.socket.send(input)
		w.rest(time.Second)
		if w.probe(time.Second); !bystander.alive() {
			bystander.failf("was ended by another's input")
		}
		w.hangUp()
		if w.checkNothingKept(); !stranger.wire.whole() {
			stranger.failf("got output that ends in the middle of a frame")
		}
		if w.fault != "" {
			t.Fatal(w.fault)
		}
	})
}
