package bench

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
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
	// Addresses and SubscriberAddresses are further ones. Clients take all that there are in turn.
	Addresses, SubscriberAddresses []string
	// Sources are IP addresses of this machine, which clients connect from in turn.
	Sources []string
	// TLS is for tls and wss addresses. Nil trusts the system's roots.
	TLS *tls.Config
	// PIDs are the running broker's processes, whose CPU and memory are then reported.
	PIDs []int

	// Start is the broker to start if there is no address: xtomp, bare, uws, redis, nats, rabbitmq or activemq.
	Start string
	// Binary is its program, if not the usual one.
	Binary string
	// Transport is how to reach it: tcp, tls, ws or wss, as far as it has them.
	Transport string
	// Loops, Config and History set up a child xtomp. Config is a file, and
	// History is the messages that each topic keeps.
	Loops   int
	Config  string
	History int

	// Login, Passcode and Host go in CONNECT. The host is "/" unless set.
	Login, Passcode, Host string
	// Logins are pairs of login and passcode, which clients take in turn in place of those.
	Logins [][2]string
	// Timeout is how long the broker may owe something and send nothing: 10 s unless set.
	Timeout time.Duration
	// Threads read the subscribers' sockets: half the cores unless set.
	Threads int
}

// A setup is all that decides how a child broker is started.
type setup struct {
	name, binary string
	peer.Options
}

func (b Broker) setup() setup {
	return setup{cmp.Or(b.Start, peer.Xtomp), b.Binary, peer.Options{Transport: b.Transport, Loops: b.Loops, Config: b.Config, History: b.History}}
}

func (s setup) kind() (peer.Kind, error) {
	kind, err := peer.Lookup(s.name)
	if s.binary != "" {
		kind = kind.Using(s.binary)
	}
	return kind, err
}

// start starts the broker with room for these scenarios.
func (s setup) start(ctx context.Context, scenarios ...Scenario) (*peer.Peer, error) {
	kind, err := s.kind()
	if err != nil {
		return nil, err
	}
	options := s.Options
	for _, scenario := range scenarios {
		options.Compress = options.Compress || scenario.Compress
		switch scenario.Kind {
		case load.Resume:
			options.History = cmp.Or(s.History, max(options.History, scenario.Messages+1))
		case load.Depth:
			options.Depth = max(options.Depth, scenario.Messages)
		}
	}
	return kind.Start(ctx, options)
}

func listed(first string, rest []string) []string {
	return slices.DeleteFunc(append([]string{first}, rest...), func(s string) bool { return s == "" })
}

func (b Broker) addresses() []string { return listed(b.Address, b.Addresses) }

func (b Broker) subscriberAddresses() []string {
	return listed(b.SubscriberAddress, b.SubscriberAddresses)
}

func (b Broker) isRunning() bool { return len(b.addresses()) > 0 }

func (b Broker) name() string { return cmp.Or(strings.Join(b.addresses(), ", "), b.setup().name) }

func (b Broker) check(s Scenario) error {
	const mostThreads = 1024
	for _, g := range b.greetings() {
		if err := (client.Options{Login: g.Login, Passcode: g.Passcode, Host: g.Host}).Check(); err != nil {
			return err
		}
	}
	switch {
	case b.Timeout < 0 || b.Loops < 0 || b.History < 0:
		return errors.New("timeout, loops and history cannot be negative")
	case b.Threads < 0 || b.Threads > mostThreads:
		return errors.New("threads must be from 1 to 1024")
	case !b.isRunning():
		return b.checkChild(s)
	case b.Start != "" || b.setup() != (Broker{}).setup():
		return errors.New("broker, binary, transport, loops, config and history set up a child broker, so they do not go with addr")
	}
	_, err := b.target(nil)
	return err
}

func (b Broker) checkChild(s Scenario) error {
	kind, err := b.setup().kind()
	switch {
	case err != nil:
		return err
	case len(b.subscriberAddresses()) > 0 || len(b.PIDs) > 0 || s.PublishOnly || s.SubscribeOnly:
		return errors.New("subscriber-addr, pid, publish-only and subscribe-only need addr")
	case (b.Loops != 0 || b.Config != "" || b.History != 0) && kind.Name != peer.Xtomp:
		return errors.New("loops, config and history apply only to xtomp")
	case b.Transport != "" && !slices.Contains(kind.Transports, b.Transport):
		return fmt.Errorf("unknown transport %q: with %s, use %s", b.Transport, kind.Name, strings.Join(kind.Transports, ", "))
	case b.Config != "" && b.History > 0:
		return errors.New("with a config file, history belongs in that file")
	case b.Start == peer.Bare && (s.Kind != load.Fanout || s.Publishers != 1 || s.QuietRate > 0 || s.DistinctIDs):
		return errors.New("the bare write loop runs only fanout, with one publisher, one topic and one subscription id")
	}
	_, err = b.spread(nil, nil)
	return cmp.Or(err, kind.Missing())
}

// target says how to reach the child, or the running broker if that is nil.
func (b Broker) target(child *peer.Peer) (t load.Target, err error) {
	t = load.Target{
		Broker: b.name(), Greetings: b.greetings(), PIDs: b.PIDs,
		Timeout: cmp.Or(b.Timeout, 10*time.Second), Threads: cmp.Or(b.Threads, max(1, runtime.NumCPU()/2)),
	}
	if child != nil {
		if child.Address.Scheme != "tcp" {
			t.Broker += " over " + child.Address.Scheme
		}
		if child.Guest != nil {
			t.Greetings = []wire.Greeting{*child.Guest}
		}
		t.Protocol, t.PIDs = child.Protocol, []int{child.PID()}
		t.Publish, err = b.spread([]client.Address{child.Address}, child.TLS)
		t.Subscribe = t.Publish
		return t, err
	}

	var all []client.Address
	for _, text := range slices.Concat(b.addresses(), b.subscriberAddresses()) {
		address, protocol, err := parseAddress(text)
		if err != nil {
			return t, err
		}
		if t.Protocol != nil && t.Protocol != protocol {
			return t, errors.New("every addr and subscriber-addr must be STOMP, or every one NATS")
		}
		all, t.Protocol = append(all, address), protocol
	}
	publish, subscribe := all[:len(b.addresses())], all[len(b.addresses()):]
	if len(subscribe) == 0 {
		subscribe = publish
	}
	if t.Publish, err = b.spread(publish, b.TLS); err == nil {
		t.Subscribe, err = b.spread(subscribe, b.TLS)
	}
	return t, err
}

func parseAddress(text string) (client.Address, wire.Protocol, error) {
	var protocol wire.Protocol = wire.STOMP{}
	if host, ok := strings.CutPrefix(text, "nats://"); ok {
		if protocol, text = (wire.NATS{}), host; !strings.Contains(host, ":") {
			text += ":4222"
		}
	}
	address, err := client.ParseAddress(text)
	return address, protocol, err
}

// spread pairs every address with every source, since each pair has its own range of ports.
func (b Broker) spread(addresses []client.Address, config *tls.Config) ([]link.Endpoint, error) {
	var sources []net.Addr
	for _, text := range b.Sources {
		ip, err := netip.ParseAddr(text)
		if err != nil {
			return nil, fmt.Errorf("source %q is not an IP address", text)
		}
		sources = append(sources, net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, 0)))
	}
	if sources == nil {
		sources = []net.Addr{nil}
	}
	var endpoints []link.Endpoint
	for _, source := range sources {
		for _, a := range addresses {
			if source != nil && a.Scheme == "unix" {
				return nil, errors.New("a unix socket has no source address")
			}
			endpoints = append(endpoints, link.Endpoint{Address: a, Dialer: client.RawDialer{TLS: config, Source: source}})
		}
	}
	return endpoints, nil
}

func (b Broker) greetings() (all []wire.Greeting) {
	if len(b.Logins) == 0 {
		b.Logins = [][2]string{{b.Login, b.Passcode}}
	}
	for _, pair := range b.Logins {
		all = append(all, wire.Greeting{Host: cmp.Or(b.Host, "/"), Login: pair[0], Passcode: pair[1]})
	}
	return all
}

// A trial is one run of a scenario.
type trial struct {
	Job
	child  *peer.Peer // nil if the broker is not ours
	label  string     // for the progress bar
	gather func()     // set if other trials run at the same time
}

func (t trial) run(ctx context.Context, out Output) *load.Result {
	target, err := t.Broker.target(t.child)
	if err != nil {
		return t.failed(err)
	}
	show, wipe := report.Progress(out.terminal(), t.label, t.Scenario)
	defer wipe()
	target.Progress, target.Gather = show, t.gather
	result := load.Run(ctx, t.Scenario, target)
	if result.Error != "" && t.child != nil {
		if death := t.child.Death(); death != nil {
			result.Error += "\nThe broker is gone: " + death.Error()
		}
	}
	return result
}
