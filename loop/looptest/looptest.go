// Package looptest gives a test a STOMP broker of its own, as net/http/httptest
// gives it a server. The test can publish, look at what its client sent, make
// the broker misbehave, and move the clock, all without a STOMP client.
//
//	broker := looptest.Start(t)
//	go runClient(broker.Addr)
//	broker.Await("SUBSCRIBE", "/queue/jobs", 1)
//	broker.Publish("/queue/jobs", "a job")
//	broker.Await("ACK", "/queue/jobs", 1)
//
// A method that fails ends the test, so call them from the test's own goroutine.
package looptest

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"xtomp/conf"
	"xtomp/internal/client"
	"xtomp/internal/startup"
	"xtomp/loop"
)

// A Broker serves one test on a free loopback port.
type Broker struct {
	// Addr is its HOST:PORT, and URL is the same for a WebSocket client.
	Addr, URL string
	// Patience bounds each wait. It starts as ten seconds.
	Patience time.Duration

	t         testing.TB
	config    *conf.Config
	publisher client.Options
	running   *loop.Broker
	rig       startup.Rig
	skew      time.Duration
	stopped   []*loop.Broker // by restarts, and kept for their records
}

// Start starts a broker that logs to the test and stops when it ends. The
// directives are those of xtomp.conf's server block, such as "dialect rabbitmq;".
// WebSocket, faults and the record are always on. Unless the directives have
// destination blocks, there are the topics /topic/* and the queues /queue/*.
func Start(t testing.TB, directives ...string) *Broker {
	t.Helper()
	cfg, err := conf.Parse("xtomp { server { listen 127.0.0.1:0; faults on; " + strings.Join(directives, "\n") + "\n} }")
	b := &Broker{Patience: 10 * time.Second, t: t, config: cfg}
	b.must(err)
	cfg.Loops, cfg.Websockets, cfg.Record = 1, true, cmp.Or(cfg.Record, 100_000)
	cfg.DrainTimeout = min(cfg.DrainTimeout, 100*time.Millisecond)
	b.admitPublisher()
	b.start()
	t.Cleanup(func() { b.running.Stop() })
	b.Addr, b.URL = b.running.Addr(), "ws://"+b.running.Addr()
	return b
}

func (b *Broker) start() {
	b.t.Helper()
	log := zerolog.New(zerolog.ConsoleWriter{Out: testLog{b.t}, NoColor: true, PartsExclude: []string{"time"}}).Level(zerolog.InfoLevel)
	running, err := loop.Start(b.config, loop.WithLogger(log), func(o *startup.Options) { o.Rig, o.Skew = &b.rig, b.skew })
	b.must(err)
	b.running = running
}

type testLog struct{ t testing.TB }

func (l testLog) Write(line []byte) (int, error) {
	l.t.Logf("xtomp: %s", line)
	return len(line), nil
}

func (b *Broker) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatalf("looptest: %v", err)
	}
}

// Loop returns the broker itself, for what this package leaves out. After
// [Broker.Restart] it is another.
func (b *Broker) Loop() *loop.Broker { return b.running }

// AddFault makes the broker misbehave from now on.
func (b *Broker) AddFault(rule conf.Fault) {
	b.t.Helper()
	_, err := b.running.AddFault(rule)
	b.must(err)
}

// ClearFaults removes all faults.
func (b *Broker) ClearFaults() {
	b.t.Helper()
	b.must(b.running.ClearFaults())
}

// DropConnections resets every connection, as a lost network would. What clients
// had not acknowledged goes back to its queues.
func (b *Broker) DropConnections() { b.rig.ResetAll() }

// Restart stops the broker, which sends its clients the ERROR shutdown, and
// starts another on the same ports. Messages are lost unless the directives name
// a state_file. The faults, the recorded frames and the clock carry on.
func (b *Broker) Restart() {
	b.t.Helper()
	for i, addr := range b.running.Addrs() {
		b.config.Listen[i].Address = addr.String()
	}
	b.running.Stop()
	b.stopped = append(b.stopped, b.running)
	active, err := b.running.Faults()
	b.must(err)
	b.config.FaultRules = nil
	for _, f := range active {
		rule := f.Rule
		rule.After = max(0, rule.After-int(f.Matched))
		if rule.Times > 0 {
			if rule.Times -= int(f.Hits); rule.Times == 0 {
				continue
			}
		}
		b.config.FaultRules = append(b.config.FaultRules, rule)
	}
	b.start()
}

// Advance moves the broker's clock forward, and returns once what that made due
// has happened: expiry, scheduled messages, back-off and the delays of faults,
// each at its own moment, so that one may lead to another.
// A frame that is still on its way arrives after the jump.
// Clients are not timed out by the jump. Their own clocks do not move, so a time
// of day that one sends afterwards, such as in expires, is that much older to the broker.
func (b *Broker) Advance(by time.Duration) {
	b.t.Helper()
	if by < 0 {
		b.t.Fatalf("looptest: the clock cannot go back, by %v or at all", -by)
	}
	b.skew += by
	b.rig.Advance(by)
}
