package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"xtomp/conf"
)

// A session is one connection to NATS. It never reconnects, so a flush that
// succeeds speaks for everything written before it.
type session struct {
	conn      *nats.Conn
	jetStream jetstream.JetStream
	server    string
	// batches is set if the server can stop a run of messages at its first refusal.
	batches bool
	alive   context.Context
	// arrivals has every subscription's messages, in the order they came.
	arrivals chan *nats.Msg

	subscriptions map[string]*nats.Subscription // by subject; the keeper's own

	mu      sync.Mutex
	streams recent[string, *stream] // by queue
}

// connectOptions reads the files that a cluster block names, so that a mistake
// stops the start. They are read again for each connection.
func connectOptions(cfg *conf.Cluster) ([]nats.Option, error) {
	options := []nats.Option{
		nats.Name("xtomp " + cfg.Name), nats.NoReconnect(), nats.NoEcho(),
		nats.PingInterval(2 * time.Second), nats.MaxPingsOutstanding(2), nats.FlusherTimeout(patience),
		nats.ReconnectOnFlusherError(), // which, with no reconnecting, closes
		nats.UserInfo(cfg.User, cfg.Password), nats.Token(cfg.Token),
	}
	for _, file := range []struct {
		directive, path string
		option          nats.Option
	}{
		{"credentials", cfg.Credentials, nats.UserCredentials(cfg.Credentials)},
		{"ssl_trusted_certificate", cfg.SSLTrustedCertificate, nats.RootCAs(cfg.SSLTrustedCertificate)},
		{"ssl_certificate", cfg.SSLCertificate, nats.ClientCert(cfg.SSLCertificate, cfg.SSLCertificateKey)},
	} {
		if file.path == "" {
			continue
		}
		if err := file.option(new(nats.Options)); err != nil {
			return nil, fmt.Errorf("%s %s: %w", file.directive, file.path, err)
		}
		options = append(options, file.option)
	}
	return options, nil
}

func (l *link) connect(urls string) (*session, error) {
	alive, end := context.WithCancel(context.Background())
	conn, err := nats.Connect(urls, append(slices.Clone(l.options),
		nats.ClosedHandler(func(*nats.Conn) { end() }),
		nats.ErrorHandler(func(_ *nats.Conn, sub *nats.Subscription, err error) {
			if errors.Is(err, nats.ErrSlowConsumer) && !strings.HasPrefix(sub.Subject, nats.InboxPrefix) {
				l.node.Gap("")
			}
			l.trouble.Warn().Err(err).Msg("NATS reports a fault")
		}),
	)...)
	if err != nil {
		end()
		return nil, err
	}
	s := &session{
		conn: conn, alive: alive, server: conn.ConnectedAddr(),
		arrivals: make(chan *nats.Msg, 1<<16), subscriptions: map[string]*nats.Subscription{},
	}
	s.jetStream, _ = jetstream.New(conn) // only its options can fail
	var major, minor int
	_, _ = fmt.Sscanf(conn.ConnectedServerVersion(), "%d.%d", &major, &minor)
	s.batches = major > 2 || major == 2 && minor >= 14
	return s, nil
}

// discovered returns the other servers of the NATS cluster. Like the client
// library, it gives them the scheme and the login of a configured one.
func (s *session) discovered(configured []string) (urls []string) {
	like, err := url.Parse(configured[0])
	for _, found := range s.conn.DiscoveredServers() {
		if err == nil && like.Host != "" {
			_, like.Host, _ = strings.Cut(found, "://")
			found = like.String()
		}
		urls = append(urls, found)
	}
	return urls
}

// flush returns once the server has all that was written. If it does not
// answer, the session ends, lest it later deliver what has been refused.
func (s *session) flush() error {
	err := s.conn.FlushTimeout(patience)
	if err != nil {
		s.conn.Close()
	}
	return err
}

// cause prefers what broke the connection to the mere news that it is closed.
func (s *session) cause(err error) error {
	if last := s.conn.LastError(); last != nil && errors.Is(err, nats.ErrConnectionClosed) {
		return fmt.Errorf("the connection to %s was lost: %w", s.server, last)
	}
	return err
}

// forbidden returns the server's complaint, if it is new and about this subject.
// NATS drops a message that the account may not publish, and confirms the flush.
func (s *session) forbidden(subject string, before error) error {
	//nolint:errorlint // each complaint is a new value
	if err := s.conn.LastError(); err != before && errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), `"`+subject+`"`) {
		return err
	}
	return nil
}

// recent is a map that remembers at least the last recentSize keys that were
// set, and at most twice as many. The zero value is empty.
type recent[K comparable, V any] struct {
	young, old map[K]V
}

const recentSize = 1 << 15

func (r *recent[K, V]) get(key K) V {
	if v, ok := r.young[key]; ok {
		return v
	}
	return r.old[key]
}

func (r *recent[K, V]) set(key K, v V) {
	if r.young == nil || len(r.young) >= recentSize {
		r.young, r.old = map[K]V{}, r.young
	}
	r.young[key] = v
}
