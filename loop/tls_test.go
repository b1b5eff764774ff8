package loop_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"xtomp/internal/stomptest"
)

// dialTLS connects to the second listener. The handshake comes with the first write.
func dialTLS(t testing.TB, b *stomptest.Broker, config *tls.Config) *stomptest.Client {
	return stomptest.Wrap(t, tls.Client(stomptest.Dial(t, b.Addrs()[1].String()).Conn, config))
}

// withEachTLSVersion uses a unix socket, which a smaller backlog fills.
func withEachTLSVersion(t *testing.T, directives string, test func(*testing.T, *stomptest.Broker, func() *stomptest.Client)) {
	t.Parallel()
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		t.Run(tls.VersionName(version), func(t *testing.T) {
			certificate, path := stomptest.NewCertificate(t), socketPath(t)
			b, config := stomptest.Start(t, certificate.Listener()+"listen unix:"+path+" ssl;"+directives), certificate.Trust()
			config.MaxVersion = version
			test(t, b, func() *stomptest.Client { return stomptest.Wrap(t, tls.Client(dialUnix(t, path).Conn, config)) })
		})
	}
}

func TestTLSHalfCloseStillGetsReceipts(t *testing.T) {
	withEachTLSVersion(t, "", func(_ *testing.T, _ *stomptest.Broker, dial func() *stomptest.Client) {
		c := dial()
		c.Write("CONNECT\n\n\x00", receiptedSends(spread(), ""))
		c.CloseWrite()
		c.Next("CONNECTED")
		expectReceipts(c, spread())
		c.Closed()
	})
}

func TestTLSBacklogAndReadableError(t *testing.T) {
	withEachTLSVersion(t, "", func(t *testing.T, _ *stomptest.Broker, dial func() *stomptest.Client) {
		const total = 100
		subscriber, publisher := dial().Connect().Subscribe("0", "memtop"), dial().Connect()
		stomptest.Must(t, sendBulk(publisher, "memtop", total))
		publisher.Sync()
		stomptest.Must(t, readBulk(subscriber, total))

		publisher.Write(stomptest.Send("memtop", strings.Repeat(padding, 100)))
		publisher.Refused("msg flup")
	})
}

func TestPausedTLSPublisherLosesNothing(t *testing.T) {
	withEachTLSVersion(t, "max_pending 64k; pace_timeout 1m;", func(t *testing.T, b *stomptest.Broker, dial func() *stomptest.Client) {
		const total = 200
		subscriber, publisher := dial().Connect().Subscribe("0", "memtop"), dial().Connect()
		wait := inBackground(t, func() error { return sendBulk(publisher, "memtop", total) })
		outwait(b, 100*time.Millisecond)
		stomptest.Must(t, readBulk(subscriber, total))
		wait()
	})
}

// A dribbler cuts records into pieces of a few bytes.
type dribbler struct{ net.Conn }

func (d dribbler) Write(p []byte) (int, error) {
	for piece := range slices.Chunk(p, 3) {
		if _, err := d.Conn.Write(piece); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func TestTLSRecordsMayArriveInPieces(t *testing.T) {
	t.Parallel()
	certificate := stomptest.NewCertificate(t)
	b := stomptest.Start(t, certificate.Listener())
	c := stomptest.Wrap(t, tls.Client(dribbler{stomptest.Dial(t, b.Addrs()[1].String()).Conn}, certificate.Trust()))
	c.Connect().Subscribe("0", "memtop").Send("memtop", padding)
	c.Message(padding)
}

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	server, known, stranger := stomptest.NewCertificate(t), stomptest.NewCertificate(t), stomptest.NewCertificate(t)
	b := stomptest.Start(t, server.Listener()+fmt.Sprintf("ssl_client_certificate %q;", known.File))
	presenting := func(pair tls.Certificate) *stomptest.Client {
		config := server.Trust()
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
		return dialTLS(t, b, config)
	}
	for _, pair := range []tls.Certificate{{}, stranger.Pair} {
		expectNoSession(t, presenting(pair))
	}
	presenting(known.Pair).Connect().Sync()
	holdsOnly(b, "memq")
}

func expectNoSession(t *testing.T, c *stomptest.Client) {
	t.Helper()
	_ = c.TryWrite("CONNECT\n\n\x00", stomptest.Send("memq", "smuggled")) // the refusal may come first
	if f, err := c.Read(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("want a failed handshake, got %v (error: %v)", f, err)
	}
}

func TestFailedHandshakesGiveUpTheirPlace(t *testing.T) {
	t.Parallel()
	certificate := stomptest.NewCertificate(t)
	cfg := stomptest.Config(t, certificate.Listener())
	cfg.WorkerConnections = 2
	b := stomptest.Serve(t, cfg)
	old := certificate.Trust()
	old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	expectNoSession(t, dialTLS(t, b, old))
	b.Log.Await("unsupported versions")
	expectNoSession(t, stomptest.Dial(t, b.Addrs()[1].String()))
	b.Log.Await("does not look like a TLS handshake")

	dialTLS(t, b, certificate.Trust()).Connect()
	dialTLS(t, b, certificate.Trust()).Connect()
}

func TestSilentHandshakeTimesOut(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, stomptest.NewCertificate(t).Listener()+"timeout 100ms;")
	stomptest.Dial(t, b.Addrs()[1].String()).Closed()
	if entry := b.Log.Await("connection closed"); entry["reason"] != "timeout" || !strings.Contains(fmt.Sprint(entry["cause"]), "TLS handshake") {
		t.Errorf("the log says %v", entry)
	}
}

func TestSilentHandshakesHoldUpNobody(t *testing.T) {
	t.Parallel()
	certificate := stomptest.NewCertificate(t)
	b := stomptest.Start(t, certificate.Listener())
	var silent []*stomptest.Client
	for range 100 {
		silent = append(silent, dialTLS(t, b, certificate.Trust()))
	}
	dialTLS(t, b, certificate.Trust()).Connect()
	silent[0].Connect() // so the last did not have to wait for the first to time out
}
