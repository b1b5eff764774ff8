// Package loop runs a broker: its listeners, and one event loop per core.
//
// [Start] returns once the broker is serving, and [Broker.Stop] leaves nothing
// behind, so any number can come and go in one process:
//
//	broker, err := loop.Start(conf.Embedded())
//	…
//	defer broker.Stop()
//	conn, err := net.Dial("tcp", broker.Addr())
package loop

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"xtomp/conf"
	"xtomp/internal/auth"
	"xtomp/internal/startup"
	"xtomp/internal/uplink"
	"xtomp/loop/internal/dispatch"
	"xtomp/loop/internal/faults"
	"xtomp/loop/internal/reactor"
	"xtomp/loop/internal/route"
)

// A Broker is a running STOMP broker. Its methods are safe for concurrent use.
type Broker struct {
	log      zerolog.Logger
	group    *dispatch.Group
	reactors []*reactor.Reactor // one for each of the group's loops
	journal  *journal
	logins   *pool
	tokens   *auth.Verifier
	audit    audit
	state    state
	stats    stats
	faults   *faults.Layer // nil unless they are on

	// These are nil for a lone broker.
	link   uplink.Link
	shared *plainHost

	settings  atomic.Pointer[route.Settings]
	tls       atomic.Pointer[tls.Config]
	listeners []*listener
	gate      gate

	// stopping ends the goroutines in workers, which feed the loops.
	stopping context.Context
	cancel   context.CancelFunc
	workers  sync.WaitGroup

	delaying sync.Once

	// running is held to read while the loops must stay, and to write by Reload and Stop.
	running sync.RWMutex
	stopped bool
}

// An Option changes how [Start] runs a broker.
type Option func(*startup.Options)

// WithLogger has the broker write its log there. By default it logs nothing.
func WithLogger(log zerolog.Logger) Option { return func(o *startup.Options) { o.Log = log } }

// Start checks the configuration and serves it until [Broker.Stop]. It leaves
// to its caller the directives that concern a whole process: error_log, pid,
// worker_rlimit_nofile, admin_listen and publish_listen.
func Start(cfg *conf.Config, opts ...Option) (*Broker, error) {
	options := startup.Options{Log: zerolog.Nop()}
	for _, opt := range opts {
		opt(&options)
	}
	b := &Broker{log: options.Log}
	cfg, tlsConfig, err := prepare(cfg)
	if err == nil {
		err = b.prepareLink(cfg, options)
	}
	if err != nil {
		return nil, err
	}
	b.settings.Store(route.NewSettings(cfg))
	b.tls.Store(tlsConfig)
	b.stopping, b.cancel = context.WithCancel(context.Background())
	b.journal, b.logins = startJournal(b.log), newPool(b.stopping, &b.workers)

	b.tokens = newVerifier(b.log)
	useKeys, err := b.prepareKeys(cfg)
	if err == nil {
		useKeys()
		b.state, err = claimState(cfg.StateFile)
	}
	if err == nil {
		err = b.listen(cfg.Listen)
	}
	if err == nil {
		err = b.startLoops(cmp.Or(cfg.Loops, runtime.GOMAXPROCS(0)), options)
	}
	if err == nil {
		// Last, so that a broker that cannot start leaves another's file alone.
		err = b.audit.configure(cfg, b.log)
	}
	if err == nil {
		err = b.retireState()
	}
	if err != nil {
		b.stopAccepting()
		b.stopLoops()
		b.free()
		return nil, err
	}
	if b.state.loaded {
		b.tellLoops(func(*dispatch.Dispatcher) {}) // a turn sets the alarms for what was loaded
	}
	b.openGate(cfg)
	b.startFaults(cfg)
	b.startStats()
	for _, l := range b.listeners {
		b.log.Info().Str("address", l.Addr().String()).Str("binds", l.binds()).Bool("ssl", l.conf.SSL).Bool("websockets", cfg.Websockets).Msg("listening")
		b.workers.Go(func() { b.accept(l) })
	}
	return b, nil
}

// prepare checks a configuration and returns a copy that its caller cannot change.
func prepare(cfg *conf.Config) (*conf.Config, *tls.Config, error) {
	if err := cfg.Validate(); err != nil {
		return nil, nil, err
	}
	own := *cfg
	own.Listen, own.Destinations = slices.Clone(cfg.Listen), slices.Clone(cfg.Destinations)
	own.WebsocketsOrigin, own.SockJS = slices.Clone(cfg.WebsocketsOrigin), slices.Clone(cfg.SockJS)
	own.SetRealIPFrom, own.Exchanges = slices.Clone(cfg.SetRealIPFrom), slices.Clone(cfg.Exchanges)
	own.FaultRules = slices.Clone(cfg.FaultRules)
	own.Compat = own.Compat || own.Dialect != ""
	for i := range own.Destinations {
		d := &own.Destinations[i]
		d.LastValue = d.LastValue || d.LastValueHeader != ""
	}
	tlsConfig, err := loadTLS(&own)
	return &own, tlsConfig, err
}

func (b *Broker) startLoops(n int, options startup.Options) error {
	reactors, hosts := make([]*reactor.Reactor, n), make([]dispatch.Host, n)
	for i := range n {
		reactors[i] = reactor.New()
		hosts[i] = reactors[i]
	}
	var shared *plainHost
	if b.link != nil {
		shared = newPlainHost()
		hosts = append(hosts, shared)
	}
	b.attachRig(options, hosts)
	b.group = dispatch.NewGroup(b.settings.Load(), hosts, dispatch.Hooks{
		Closed:   b.journal.closed,
		Panicked: b.journal.panicked,
		Ignored:  b.journal.ignored,
		Offload:  b.logins.submit,
		Tokens:   b.tokens,
		Audit:    b.audit.record,
		Link:     b.link,
	})
	if err := b.loadState(); err != nil {
		return err
	}
	for i, d := range b.group.Loops()[:n] {
		if err := reactors[i].Start(d.Turn, b.log); err != nil {
			return err
		}
		b.reactors = append(b.reactors, reactors[i])
	}
	if shared != nil {
		b.joinCluster(shared)
	}
	return nil
}

// MemoryUsed returns the bytes that count toward max_memory. Unlike
// [Broker.Totals], it wakes no loop.
func (b *Broker) MemoryUsed() int64 { return b.group.Memory.Used() }

// Addr returns the address of the first listener, as [net.Dial] takes it.
func (b *Broker) Addr() string { return b.listeners[0].Addr().String() }

// Addrs returns the address of each listener, in the order of the configuration.
func (b *Broker) Addrs() []net.Addr {
	addrs := make([]net.Addr, len(b.listeners))
	for i, l := range b.listeners {
		addrs[i] = l.Addr()
	}
	return addrs
}
