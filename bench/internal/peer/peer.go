// Package peer starts brokers as child processes, on loopback and in scratch
// directories. No child outlives the harness, however the harness ends.
package peer

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"xtomp/bench/internal/proc"
	"xtomp/bench/internal/wire"
	"xtomp/internal/client"
)

// The brokers that can be started.
const (
	Xtomp    = "xtomp"
	Bare     = "bare"
	NATS     = "nats"
	RabbitMQ = "rabbitmq"
	ActiveMQ = "activemq"
)

// A Kind is a broker that can be started.
type Kind struct {
	Name string
	// Setup says how it is configured, for readers who want to know if that is fair.
	Setup string
	// Warmup is the load that it needs once, after starting, to reach its speed.
	// On two cores, the JVM keeps getting faster for over twenty seconds.
	Warmup time.Duration

	find  func() (program string, err error)
	start func(ctx context.Context, p *Peer, program string, o Options) error
}

// Kinds lists them all.
var Kinds = []Kind{
	{Xtomp, "default configuration", time.Second, findXtomp, startXtomp},
	{Bare, "one thread writes ready-made frames to every subscriber, parsing nothing", time.Second, findXtomp, startBare},
	{NATS, "default configuration, its own protocol", time.Second, findNATS, startNATS},
	{RabbitMQ, "STOMP plugin, transient messages, no management plugin", 3 * time.Second, findRabbitMQ, startRabbitMQ},
	{ActiveMQ, "stomp+nio, no persistence, advisories or JMX, 2 GB heap", 40 * time.Second, findActiveMQ, startActiveMQ},
}

// Lookup returns the kind with this name.
func Lookup(name string) (Kind, error) {
	i := slices.IndexFunc(Kinds, func(k Kind) bool { return k.Name == name })
	if i < 0 {
		return Kind{}, fmt.Errorf("unknown broker %q: use xtomp, bare, nats, rabbitmq or activemq", name)
	}
	return Kinds[i], nil
}

// Options adjust a child. Only xtomp heeds them.
type Options struct {
	// Transport is tcp, tls, ws or wss.
	Transport string
	Loops     int
	// Config is a file. Without one, History and Depth are the messages that
	// a topic and a queue must be able to keep.
	Config         string
	History, Depth int
	// Login is what the config asks of clients.
	Login wire.STOMP
}

// A Peer is a running child broker.
type Peer struct {
	Address  client.Address
	TLS      *tls.Config
	Protocol wire.Protocol

	version atomic.Value
	dir     string
	// The last of these is the broker, and the rest help it.
	processes []*process
}

// Missing says how to install this kind, or is nil if it is there.
func (k Kind) Missing() error {
	_, err := k.find()
	return err
}

// Start starts a broker and waits until it listens.
func (k Kind) Start(ctx context.Context, o Options) (*Peer, error) {
	program, err := k.find()
	if err != nil {
		return nil, err
	}
	p := &Peer{Address: client.Address{Scheme: "tcp"}}
	if p.dir, err = os.MkdirTemp("", "xtomp-bench-"); err != nil {
		return nil, err
	}
	if err := k.start(ctx, p, program, o); err != nil {
		p.Stop()
		return nil, fmt.Errorf("cannot start %s: %w", k.Name, err)
	}
	return p, nil
}

// PID returns the id of the broker's process.
func (p *Peer) PID() int { return p.broker().cmd.Process.Pid }

// Version returns the broker's release, if it has told it.
func (p *Peer) Version() string {
	version, _ := p.version.Load().(string)
	return version
}

// Death describes how the broker ended, or is nil if it is running.
func (p *Peer) Death() error { return p.broker().death(100 * time.Millisecond) }

// Settle waits a few seconds at most for the broker to go quiet, so that its
// tidying up is not charged to whatever is measured next.
func (p *Peer) Settle(ctx context.Context) {
	const look = 50 * time.Millisecond
	for range 100 {
		before, _ := proc.Read(p.PID())
		time.Sleep(look)
		if after, _ := proc.Read(p.PID()); after.CPU-before.CPU < look/10 || ctx.Err() != nil {
			return
		}
	}
}

// Stop ends the broker and removes its files.
func (p *Peer) Stop() {
	for _, child := range slices.Backward(p.processes) {
		child.stop()
	}
	os.RemoveAll(p.dir)
}

func (p *Peer) broker() *process { return p.processes[len(p.processes)-1] }

// launch starts a process and waits until it is ready.
func (p *Peer) launch(ctx context.Context, cmd *exec.Cmd, watch func(line string), ready func() bool) error {
	child, err := spawn(cmd, watch)
	if err != nil {
		return err
	}
	p.processes = append(p.processes, child)
	return child.await(ctx, ready)
}

// write puts a file in the scratch directory and returns its path.
func (p *Peer) write(name, content string) (string, error) {
	path := filepath.Join(p.dir, name)
	return path, os.WriteFile(path, []byte(content), 0o600)
}
