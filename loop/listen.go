package loop

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"xtomp/conf"
	"xtomp/internal/certs"
)

// A listener is one listen directive, bound.
type listener struct {
	net.Listener
	conf    conf.Listener
	network string // as net.Listen took it
	web     bool
}

func (b *Broker) listen(configured []conf.Listener) error {
	// Keepalive is what finds a dead peer that promised no heart-beats.
	config := net.ListenConfig{KeepAliveConfig: net.KeepAliveConfig{
		Enable: true, Idle: time.Minute, Interval: 15 * time.Second, Count: 4,
	}}
	config.SetMultipathTCP(false) // it adds a layer to every write
	config.Control = limitUnsent
	for _, c := range configured {
		if c.Network == "unix" {
			removeStaleSocket(c.Address)
		}
		network := networkOf(c, configured)
		l, err := config.Listen(context.Background(), network, c.Address)
		if err != nil {
			return err
		}
		b.listeners = append(b.listeners, &listener{Listener: l, conf: c, network: network, web: c.Web || isWebPort(c.Address)})
		if c.Backlog > 0 {
			if err := setBacklog(l.(syscall.Conn), c.Backlog); err != nil {
				b.log.Warn().Err(err).Stringer("address", l.Addr()).Msg("going on with the system's backlog")
			}
		}
	}
	return nil
}

// networkOf chooses the network for a listener. Go has a wildcard address take
// both IPv4 and IPv6, however it is spelled. That stands, unless another
// listener has the same port in the other version.
func networkOf(l conf.Listener, all []conf.Listener) string {
	own, port := ipVersion(l)
	paired := slices.ContainsFunc(all, func(other conf.Listener) bool {
		version, otherPort := ipVersion(other)
		return port != 0 && port == otherPort && version != "" && version != own
	})
	if paired || l.IPv6Only {
		return l.Network + own
	}
	return l.Network
}

// ipVersion returns "4" or "6", or "" for a host name or a path. A bare port is IPv4, as in nginx.
func ipVersion(l conf.Listener) (version string, port int) {
	host, text, _ := net.SplitHostPort(l.Address)
	port, _ = strconv.Atoi(text)
	switch ip, err := netip.ParseAddr(cmp.Or(host, "0.0.0.0")); {
	case l.Network != "tcp" || err != nil:
		return "", port
	case ip.Unmap().Is4():
		return "4", port
	default:
		return "6", port
	}
}

// binds says in words which clients can reach the listener.
func (l *listener) binds() string {
	switch tcp, ok := l.Addr().(*net.TCPAddr); {
	case !ok:
		return "a unix socket"
	case tcp.IP.To4() != nil:
		return "IPv4"
	case tcp.IP.IsUnspecified() && l.network == "tcp":
		return "IPv4 and IPv6"
	default:
		return "IPv6"
	}
}

// isWebPort goes by the port that was asked for, so that a free one is never a web port by chance.
func isWebPort(address string) bool {
	_, text, _ := net.SplitHostPort(address)
	port, _ := strconv.Atoi(text)
	return port == 80 || port == 81 || port >= 8000 && port <= 8099
}

// removeStaleSocket clears away what a killed broker left, and nothing else.
func removeStaleSocket(path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	c, err := net.DialTimeout("unix", path, time.Second)
	if err == nil {
		_ = c.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path) // if this fails, listening says why
	}
}

// loadTLS returns nil if no listener needs it.
func loadTLS(cfg *conf.Config) (*tls.Config, error) {
	if !slices.ContainsFunc(cfg.Listen, func(l conf.Listener) bool { return l.SSL }) {
		return nil, nil
	}
	return certs.LoadServer(cfg.SSLCertificate, cfg.SSLCertificateKey, cfg.SSLClientCertificate)
}
