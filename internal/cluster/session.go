package cluster

import (
	"context"
	"crypto/tls"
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
	names     namespace
	server    string
	tlsName   string
	// batches is set if the server can stop a run of messages at its first refusal.
	batches bool
	alive   context.Context
	// arrivals has every subscription's messages, in the order they came.
	arrivals chan *nats.Msg

	complaints complaints
	answers    answers

	// These are the keeper's own, by subject.
	subscriptions map[string]*nats.Subscription
	refused       map[string]*refusedWatch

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

// A discovery is what the last session learned of the NATS cluster.
type discovery struct {
	urls []string
	// tlsName is the name that the last server's certificate was checked against.
	tlsName string
}

// connectToAny tries every known server. NATS announces the others by their
// addresses, which their certificates seldom name, so those get a second try
// under the name that the last server had.
func (l *link) connectToAny(known discovery) (*session, error) {
	s, err := l.connect(slices.Concat(l.cfg.URL, known.urls))
	if err == nil || known.tlsName == "" || len(known.urls) == 0 {
		return s, err
	}
	return l.connect(known.urls, nats.Secure(&tls.Config{MinVersion: tls.VersionTLS12, ServerName: known.tlsName}))
}

func (l *link) connect(urls []string, more ...nats.Option) (*session, error) {
	alive, end := context.WithCancel(context.Background())
	s := &session{alive: alive, names: l.names}
	conn, err := nats.Connect(strings.Join(urls, ","), slices.Concat(l.options, more, []nats.Option{
		nats.ClosedHandler(func(*nats.Conn) { end() }),
		nats.ErrorHandler(func(conn *nats.Conn, sub *nats.Subscription, err error) { l.hear(s, conn, sub, err) }),
	})...)
	if err != nil {
		end()
		return nil, err
	}
	s.conn, s.server, s.arrivals = conn, conn.ConnectedAddr(), make(chan *nats.Msg, 1<<16)
	s.subscriptions, s.refused = map[string]*nats.Subscription{}, map[string]*refusedWatch{}
	if state, err := conn.TLSConnectionState(); err == nil {
		s.tlsName = state.ServerName
	}
	s.jetStream, _ = jetstream.New(conn) // only its options can fail
	var major, minor int
	_, _ = fmt.Sscanf(conn.ConnectedServerVersion(), "%d.%d", &major, &minor)
	s.batches = major > 2 || major == 2 && minor >= 14
	return s, nil
}

// discovery returns the other servers of the NATS cluster. Like the client
// library, it gives them the scheme and the login of a configured one.
func (s *session) discovery(configured []string) discovery {
	known := discovery{tlsName: s.tlsName}
	like, err := url.Parse(configured[0])
	for _, found := range s.conn.DiscoveredServers() {
		if err == nil && like.Host != "" {
			_, like.Host, _ = strings.Cut(found, "://")
			found = like.String()
		}
		known.urls = append(known.urls, found)
	}
	return known
}

// flush returns once the server has all that was written, and its complaints
// about that have been heard. If it does not answer, the session ends, lest it
// later deliver what has been refused.
func (s *session) flush() error {
	err := s.conn.FlushTimeout(patience)
	if err == nil {
		err = s.awaitComplaints()
	}
	if err != nil {
		s.conn.Close()
	}
	return err
}

// subscribe returns a subscription that the server is known to have.
func (s *session) subscribe(subject string, arrivals chan *nats.Msg) (*nats.Subscription, error) {
	return s.confirmed(func() (*nats.Subscription, error) { return s.conn.ChanSubscribe(subject, arrivals) })
}

func (s *session) confirmed(subscribe func() (*nats.Subscription, error)) (*nats.Subscription, error) {
	mark := s.complaints.mark()
	sub, err := subscribe()
	if err != nil {
		return nil, err
	}
	if err = s.flush(); err == nil {
		err = s.complaints.ofSubscription(sub.Subject, mark)
	}
	if err != nil {
		_ = sub.Unsubscribe() // it fails only with the connection
		return nil, err
	}
	return sub, nil
}

// openInboxes makes the two subscriptions that JetStream's answers come to.
func (s *session) openInboxes() error {
	// The client library makes its own at the first request, and never again.
	_, _ = s.conn.Request(s.names.nowhere(), nil, time.Nanosecond)
	inbox := s.conn.NewInbox() + "."
	s.answers.inbox.Store(&inbox)
	_, err := s.confirmed(func() (*nats.Subscription, error) { return s.conn.Subscribe(inbox+">", s.answers.route) })
	return err
}

// cause prefers what broke the connection to the mere news that it is closed.
func (s *session) cause(err error) error {
	if last := s.conn.LastError(); last != nil && errors.Is(err, nats.ErrConnectionClosed) {
		return fmt.Errorf("the connection to %s was lost: %w", s.server, last)
	}
	return err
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
