// Package realip knows where each connection really comes from, which behind a
// proxy is not where its socket says, and counts the connections of each address.
package realip

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"xtomp/limits"
)

// Rules are the directives about addresses. A limit of 0 is none.
type Rules struct {
	// Proxies is set_real_ip_from.
	Proxies []netip.Prefix
	// Limit is max_address_connections.
	Limit int
}

// trusts reports whether an address is a proxy's. One with no IP address is on
// a unix socket, whose permissions say who may be there.
func (r *Rules) trusts(ip netip.Addr) bool {
	return slices.ContainsFunc(r.Proxies, func(p netip.Prefix) bool { return !ip.IsValid() || p.Contains(ip) })
}

// A Registry has a broker's rules and counts. It is safe for concurrent use.
type Registry struct {
	rules atomic.Pointer[Rules]

	mu     sync.Mutex
	counts map[netip.Prefix]int // by IPv4 address or IPv6 /64
}

// Configure sets the rules. Connections stay counted as they were.
func (r *Registry) Configure(rules Rules) { r.rules.Store(&rules) }

// Unused reports whether there are no rules, so that a connection needs no [Origin].
func (r *Registry) Unused() bool {
	rules := r.rules.Load()
	return rules.Limit == 0 && len(rules.Proxies) == 0
}

// Trusts reports whether set_real_ip_from names an address.
func (r *Registry) Trusts(remote net.Addr) bool { return r.rules.Load().trusts(ipOf(remote)) }

// Open counts a connection from an address, unless it has too many.
func (r *Registry) Open(remote net.Addr) (*Origin, *limits.Error) {
	o := &Origin{registry: r, remote: remote}
	if err := o.count(); err != nil {
		return nil, err
	}
	return o, nil
}

// An Origin is one connection's address, and its place in the counts. One
// goroutine at a time may use it.
type Origin struct {
	registry *Registry
	remote   net.Addr
	counted  netip.Prefix // zero if it is not
}

// Addr returns the client's address.
func (o *Origin) Addr() net.Addr { return o.remote }

// Forward takes the client's address from the value of X-Forwarded-For. Each
// proxy appends the address that it saw, and a client can forge what comes
// before, so the list is believed from its end up to the first stranger.
func (o *Origin) Forward(list string) *limits.Error {
	rules, before := o.registry.rules.Load(), o.remote
	for list != "" && rules.trusts(ipOf(o.remote)) {
		comma := strings.LastIndexByte(list, ',')
		hop, ok := parseHop(strings.TrimSpace(list[comma+1:]))
		if !ok {
			break
		}
		o.remote, list = tcpAddr(hop.Addr(), hop.Port()), list[:max(comma, 0)]
	}
	if o.remote == before {
		return nil
	}
	return o.count()
}

// parseHop reads an address, to which some proxies add the port.
func parseHop(text string) (netip.AddrPort, bool) {
	if ip, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil {
		return netip.AddrPortFrom(ip, 0), true
	}
	hop, err := netip.ParseAddrPort(text)
	return hop, err == nil
}

// count moves the connection to the count of its address. A proxy has no limit.
func (o *Origin) count() *limits.Error {
	o.Close()
	r, ip := o.registry, ipOf(o.remote)
	limit := r.rules.Load().Limit
	if limit == 0 || !ip.IsValid() || r.rules.Load().trusts(ip) {
		return nil
	}
	network, _ := ip.Prefix(min(ip.BitLen(), 64)) // the length is in range

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.counts[network] >= limit {
		return limits.ConnectionsFull.Errorf("%v has the %d connections of max_address_connections", network, limit)
	}
	if r.counts == nil {
		r.counts = map[netip.Prefix]int{}
	}
	r.counts[network]++
	o.counted = network
	return nil
}

// Close takes the connection out of the counts. A nil Origin is in none.
func (o *Origin) Close() {
	if o == nil || !o.counted.IsValid() {
		return
	}
	r := o.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.counts[o.counted]--; r.counts[o.counted] == 0 {
		delete(r.counts, o.counted)
	}
	o.counted = netip.Prefix{}
}

func ipOf(remote net.Addr) netip.Addr {
	tcp, _ := remote.(*net.TCPAddr)
	return tcp.AddrPort().Addr().Unmap().WithZone("")
}

// tcpAddr leaves out an IPv6 zone, which is any text that the sender likes.
func tcpAddr(ip netip.Addr, port uint16) net.Addr {
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip.Unmap().WithZone(""), port))
}
