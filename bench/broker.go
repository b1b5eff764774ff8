package bench

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"xtomp/bench/internal/link"
	"xtomp/bench/internal/load"
	"xtomp/bench/internal/peer"
	"xtomp/bench/internal/report"
	"xtomp/bench/internal/wire"
	"xtomp/internal/client"
)

// A Broker says what to measure. The zero value is an xtomp of the harness's own.
type Broker struct {
	// Address is a running broker: HOST:PORT, unix:PATH, or a tcp, tls, ws, wss or nats URL.
	Address string
	// SubscriberAddress is where subscribers go, if not to Address.
	SubscriberAddress string
	// TLS is for tls and wss addresses. Nil trusts the system's roots.
	TLS *tls.Config
	// PIDs are the running broker's processes, whose CPU and memory are then reported.
	PIDs []int

	// Start is the broker to start if there is no address: xtomp, bare, nats, rabbitmq or activemq.
	Start string
	// Transport, Loops, Config and History set up a child xtomp. Transport is
	// tcp, tls, ws or wss; Config is a file; History is the messages that each topic keeps.
	Transport string
	Loops     int
	Config    string
	History   int

	// Login, Passcode and Host go in CONNECT. The host is "/" unless set.
	Login, Passcode, Host string
	// Timeout is how long the broker may owe something and send nothing: 10 s unless set.
	Timeout time.Duration
	// Threads read the subscribers' sockets: half the cores unless set.
	Threads int
}

func (b Broker) name() string { return cmp.Or(b.Address, b.Start, peer.Xtomp) }

func (b Broker) check(s Scenario) error {
	const mostThreads = 1024
	ownSetup := b.Transport != "" || b.Loops != 0 || b.Config != "" || b.History != 0
	badLogin := client.Options{Login: b.Login, Passcode: b.Passcode, Host: b.Host}.Check()
	switch {
	case b.Timeout < 0 || b.Loops < 0 || b.History < 0:
		return errors.New("timeout, loops and history cannot be negative")
	case b.Threads < 0 || b.Threads > mostThreads:
		return errors.New("threads must be from 1 to 1024")
	case badLogin != nil:
		return badLogin
	case b.Address != "" && (ownSetup || b.Start != ""):
		return errors.New("broker, transport, loops, config and history set up a child broker, so they do not go with addr")
	case b.Address != "":
		_, err := b.remote()
		return err
	case b.SubscriberAddress != "" || len(b.PIDs) > 0:
		return errors.New("subscriber-addr and pid need addr")
	case ownSetup && b.name() != peer.Xtomp:
		return errors.New("transport, loops, config and history apply only to xtomp")
	case !slices.Contains([]string{"", "tcp", "tls", "ws", "wss"}, b.Transport):
		return fmt.Errorf("unknown transport %q: use tcp, tls, ws or wss", b.Transport)
	case b.Config != "" && b.History > 0:
		return errors.New("with a config file, history belongs in that file")
	case b.Start == peer.Bare && (s.Kind != load.Fanout || s.Publishers != 1 || s.QuietRate > 0 || s.DistinctIDs):
		return errors.New("the bare write loop runs only fanout, with one publisher, one topic and one subscription id")
	}
	kind, err := peer.Lookup(b.name())
	if err != nil {
		return err
	}
	return kind.Missing()
}

// A running broker is ready for scenarios.
type running struct {
	target load.Target
	child  *peer.Peer // nil if it is not ours
}

// open finds the broker, or starts it with room for s.
func (b Broker) open(ctx context.Context, s Scenario) (*running, error) {
	if b.Address != "" {
		target, err := b.remote()
		return &running{target: target}, err
	}
	kind, err := peer.Lookup(b.name())
	if err != nil {
		return nil, err
	}
	options := peer.Options{Transport: b.Transport, Loops: b.Loops, Config: b.Config, History: b.History, Login: b.stomp()}
	switch s.Kind {
	case load.Resume:
		options.History = cmp.Or(b.History, s.Messages+1)
	case load.Depth:
		options.Depth = s.Messages
	}
	child, err := kind.Start(ctx, options)
	if err != nil {
		return nil, err
	}
	e := b.endpoint(child.Address, child.TLS, child.Protocol)
	target := load.Target{Broker: kind.Name, Publish: e, Subscribe: e, PIDs: []int{child.PID()}, Threads: b.threads()}
	if child.Address.Scheme != "tcp" {
		target.Broker += " over " + child.Address.Scheme
	}
	return &running{target: target, child: child}, nil
}

func (b Broker) remote() (load.Target, error) {
	publish, err := b.parse(b.Address)
	if err != nil {
		return load.Target{}, err
	}
	subscribe, err := b.parse(cmp.Or(b.SubscriberAddress, b.Address))
	if err == nil && publish.Protocol != subscribe.Protocol {
		err = errors.New("addr and subscriber-addr must both be STOMP or both be NATS")
	}
	return load.Target{Broker: b.Address, Publish: publish, Subscribe: subscribe, PIDs: b.PIDs, Threads: b.threads()}, err
}

func (b Broker) parse(text string) (link.Endpoint, error) {
	var protocol wire.Protocol = b.stomp()
	if host, ok := strings.CutPrefix(text, "nats://"); ok {
		if protocol, text = (wire.NATS{Login: b.Login, Passcode: b.Passcode}), host; !strings.Contains(host, ":") {
			text += ":4222"
		}
	}
	address, err := client.ParseAddress(text)
	return b.endpoint(address, b.TLS, protocol), err
}

func (b Broker) endpoint(a client.Address, config *tls.Config, p wire.Protocol) link.Endpoint {
	return link.Endpoint{Address: a, TLS: config, Protocol: p, Timeout: cmp.Or(b.Timeout, 10*time.Second)}
}

func (b Broker) stomp() wire.STOMP {
	return wire.STOMP{Host: cmp.Or(b.Host, "/"), Login: b.Login, Passcode: b.Passcode}
}

func (b Broker) threads() int { return cmp.Or(b.Threads, max(1, runtime.NumCPU()/2)) }

func (r *running) run(ctx context.Context, s Scenario, label string, out Output) *load.Result {
	show, wipe := report.Progress(out.terminal(), label, s)
	defer wipe()
	target := r.target
	target.Progress = show
	result := load.Run(ctx, s, target)
	if result.Error != "" && r.child != nil {
		if death := r.child.Death(); death != nil {
			result.Error += "\nThe broker is gone: " + death.Error()
		}
	}
	return result
}

func (r *running) close() {
	if r.child != nil {
		r.child.Stop()
	}
}
