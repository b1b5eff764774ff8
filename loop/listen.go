package loop

import (
	"context"
	"crypto/tls"
	"errors"
	"io/fs"
	"net"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"xtomp/conf"
	"xtomp/internal/certs"
)

// A listener is one listen directive, bound.
type listener struct {
	net.Listener
	web, ssl bool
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
		l, err := config.Listen(context.Background(), c.Network, c.Address)
		if err != nil {
			return err
		}
		b.listeners = append(b.listeners, &listener{Listener: l, web: c.Web || isWebPort(c.Address), ssl: c.SSL})
	}
	return nil
}

// limitUnsent keeps a slow reader's backlog out of the kernel, where each socket
// would hold megabytes of its own copy, uncounted. Accepted sockets inherit it.
func limitUnsent(network, _ string, c syscall.RawConn) error {
	if network == "unix" {
		return nil
	}
	return c.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 256<<10) // all still works without it
	})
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
	pair, err := certs.LoadPair(cfg.SSLCertificate, cfg.SSLCertificateKey)
	if err != nil {
		return nil, err
	}
	authorities, err := certs.LoadAuthorities("ssl_client_certificate", cfg.SSLClientCertificate)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	if authorities != nil {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, authorities
	}
	return config, nil
}
