package stomptest

import (
	"cmp"
	"encoding/json"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"xtomp/conf"
	"xtomp/loop"
)

// A Broker serves one test on a free loopback port, and stops when it ends.
type Broker struct {
	*loop.Broker
	Config *conf.Config // as it was started
	Log    *Log
	t      testing.TB
}

// Config returns a configuration with two loops and these directives in its
// server block. A plain listener on a free port comes before any they add.
func Config(t testing.TB, directives string) *conf.Config {
	t.Helper()
	cfg, err := conf.Parse("loops 2; xtomp { server { listen 127.0.0.1:0; " + directives + " } }")
	Must(t, err)
	return cfg
}

// Start serves the [Config] with these directives.
func Start(t testing.TB, directives string) *Broker {
	t.Helper()
	return Serve(t, Config(t, directives))
}

// Serve starts a broker.
func Serve(t testing.TB, cfg *conf.Config, opts ...loop.Option) *Broker {
	t.Helper()
	log := &Log{t: t, grew: make(chan struct{})}
	logger := loop.WithLogger(zerolog.New(log).Level(zerolog.InfoLevel))
	broker, err := loop.Start(cfg, append([]loop.Option{logger}, opts...)...)
	Must(t, err)
	t.Cleanup(func() {
		broker.Stop()
		if strings.Contains(log.String(), "a fault in the broker") {
			t.Error("the broker contained a panic")
		}
		if t.Failed() {
			t.Logf("the broker's log:\n%s", log)
		}
	})
	return &Broker{Broker: broker, Config: cfg, Log: log, t: t}
}

// Dial opens a connection to the first listener and sends nothing.
func (b *Broker) Dial() *Client {
	b.t.Helper()
	return Dial(b.t, b.Addr())
}

// Connect returns a client that has logged in.
func (b *Broker) Connect(headers ...string) *Client {
	b.t.Helper()
	return b.Dial().Connect(headers...)
}

// A Log collects a broker's log, one JSON object a line.
type Log struct {
	t     testing.TB
	mu    sync.Mutex
	lines []string
	grew  chan struct{} // closed and replaced at each line
}

// Write takes one line.
func (l *Log) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, string(line))
	close(l.grew)
	l.grew = make(chan struct{})
	return len(line), nil
}

func (l *Log) snapshot() ([]string, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines, l.grew
}

// String returns all that has been logged.
func (l *Log) String() string {
	lines, _ := l.snapshot()
	return strings.Join(lines, "")
}

// Await returns the fields of the first line that contains text, once there is one.
func (l *Log) Await(text string) (fields map[string]any) {
	l.t.Helper()
	for timeout := time.After(Patience); ; {
		lines, grew := l.snapshot()
		for _, line := range lines {
			if strings.Contains(line, text) {
				Must(l.t, json.Unmarshal([]byte(line), &fields))
				return fields
			}
		}
		select {
		case <-grew:
		case <-timeout:
			l.t.Fatalf("%q is not in the log:\n%s", text, cmp.Or(l.String(), "it is empty"))
		}
	}
}
