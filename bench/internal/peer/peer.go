// Package peer starts brokers as child processes, on loopback and in scratch
// directories. On Linux no child outlives the harness, however that ends.
package peer

import (
	"cmp"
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
	UWS      = "uws"
	Redis    = "redis"
	NATS     = "nats"
	RabbitMQ = "rabbitmq"
	ActiveMQ = "activemq"
)

// A Kind is a broker that can be started.
type Kind struct {
	Name string
	// Setup says how it is configured, for readers who want to know if that is fair.
	Setup string
	// Warmup is the load that it needs once, on topics and again on queues, to
	// reach its speed. On two cores, the JVM keeps getting faster for over twenty seconds.
	Warmup time.Duration
	// Transports are those that it can be reached over, the default first.
	Transports []string
	// Variants are setups of which none is the fastest at everything, the default first.
	Variants []string

	find  func() (program string, err error)
	start func(ctx context.Context, p *Peer, program string, o Options) error
}

var onlyTCP = []string{"tcp"}

// Kinds lists them all.
var Kinds = []Kind{
	{Xtomp, "default configuration", time.Second, []string{"tcp", "tls", "ws", "wss"}, nil, findXtomp, startXtomp},
	{Bare, "one thread writes ready-made frames to every subscriber, parsing nothing", time.Second, onlyTCP, nil, findXtomp, startBare},
	{UWS, "uWebSockets in Bun, relaying bare bodies as binary messages", 2 * time.Second, []string{"ws", "wss"}, nil, findBun, startUWS},
	{Redis, "pub/sub with replies turned off, no limit on output buffers", time.Second, onlyTCP, nil, findRedis, startRedis},
	{NATS, "default configuration, its own protocol", time.Second, onlyTCP, nil, findNATS, startNATS},
	{RabbitMQ, "STOMP plugin, transient messages, no management plugin", 3 * time.Second, onlyTCP, nil, findRabbitMQ, startRabbitMQ},
	{ActiveMQ, "no persistence, advisories or JMX, 2 GB heap", 30 * time.Second, onlyTCP, []string{"stomp+nio", "stomp"}, findActiveMQ, startActiveMQ},
}

// Lookup returns the kind with this name.
func Lookup(name string) (Kind, error) {
	i := slices.IndexFunc(Kinds, func(k Kind) bool { return k.Name == name })
	if i < 0 {
		return Kind{}, fmt.Errorf("unknown broker %q: use xtomp, bare, uws, redis, nats, rabbitmq or activemq", name)
	}
	return Kinds[i], nil
}

// Using returns the kind with the program in this file in place of the installed one.
func (k Kind) Using(program string) Kind {
	k.find = func() (string, error) {
		path, err := filepath.Abs(program) // as it may be started in the scratch directory
		if err != nil {
			return "", err
		}
		return exec.LookPath(path)
	}
	return k
}

// install returns a finder for a program on PATH, which gives advice if it is not there.
func install(program, advice string) func() (string, error) {
	return func() (string, error) {
		path, err := exec.LookPath(program)
		if err != nil {
			return "", fmt.Errorf("%s is not on PATH: %s", program, advice)
		}
		return path, nil
	}
}

// Options adjust a child.
type Options struct {
	// Transport and Variant are among the kind's, or empty for its default.
	Transport, Variant string

	// Only xtomp heeds the rest.
	Loops    int
	Compress bool
	// Config is a file. Without one, History and Depth are the messages that a topic
	// and a queue must be able to keep, and Batch is the topics' batch_interval.
	Config         string
	History, Depth int
	Batch          time.Duration
}

// A Peer is a running child broker.
type Peer struct {
	Address  client.Address
	TLS      *tls.Config
	Protocol wire.Protocol
	// Guest is the one user of a broker that will have no other.
	Guest *wire.Greeting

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
	p := &Peer{Address: client.Address{Scheme: cmp.Or(o.Transport, k.Transports[0])}, Protocol: wire.STOMP{}}
	if p.Address.WebSocket() {
		p.Address.Path = "/"
	}
	if o.Variant == "" && k.Variants != nil {
		o.Variant = k.Variants[0]
	}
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
