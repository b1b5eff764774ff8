package cli

import (
	"crypto/tls"
	"fmt"
	"net"
	"sync/atomic"

	"xtomp/conf"
	"xtomp/internal/certs"
)

// An httpServer is the admin listener's, or the one that takes messages by HTTP.
type httpServer interface {
	Addr() net.Addr
	Reload(*conf.Config)
	Close()
}

// httpTLS is the certificate of the HTTP listeners, which a reload can replace.
type httpTLS struct{ atomic.Pointer[tls.Config] }

// loadHTTPTLS returns nil if neither listener needs it.
func loadHTTPTLS(cfg *conf.Config) (*tls.Config, error) {
	if !cfg.AdminSSL && !cfg.PublishSSL {
		return nil, nil
	}
	return certs.LoadServer(cfg.SSLCertificate, cfg.SSLCertificateKey, cfg.SSLClientCertificate)
}

// listen binds the address of a directive. With no address it returns nil.
func (t *httpTLS) listen(directive, address string, ssl bool) (net.Listener, error) {
	if address == "" {
		return nil, nil
	}
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", directive, err)
	}
	if ssl {
		l = tls.NewListener(l, &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return t.Load(), nil }})
	}
	return l, nil
}

func rootURL(l net.Listener, ssl bool) string {
	if ssl {
		return "https://" + l.Addr().String() + "/"
	}
	return "http://" + l.Addr().String() + "/"
}
