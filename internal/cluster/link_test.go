package cluster

import (
	"crypto/tls"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"go.uber.org/goleak"

	"xtomp/internal/stomptest"
	"xtomp/loop"
)

func refusedWith(t *testing.T, b broker, destination, cause string) {
	t.Helper()
	c := b.Connect()
	c.Write(stomptest.Send(destination, "", "receipt:r"))
	if f := c.Refused("general", "receipt-id:r"); !strings.Contains(f.Body, cause) {
		t.Errorf("the ERROR does not say %q: %s", cause, f.Body)
	}
}

func TestABrokerStartsWithoutNATS(t *testing.T) {
	t.Parallel()
	n := newNATS(t, "late")
	b := startBroker(t, urls(n.clients), topics+queues+local)
	if status, clustered := b.Link(); !clustered || status.Connected || status.Error == "" {
		t.Errorf("the link is %+v", status)
	}
	c := b.Connect().Subscribe("l", "/local/l").Subscribe("t", "/topic/t").Subscribe("q", "/queue/q")
	c.Send("/local/l", "local")
	c.Message("local")
	refusedWith(t, b, "/topic/t", "NATS")
	refusedWith(t, b, "/queue/q", "NATS")

	n.start()
	b.await(true)
	c.Send("/topic/t", "topic")
	c.Message("topic", "gap:true")
	c.Send("/queue/q", "queue")
	c.Message("queue", "gap")
}

func TestStoppingLeavesNoGoroutine(t *testing.T) {
	n := startNATS(t, func(o *server.Options) { o.JetStream = false })
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	b := n.broker(topics + queues)
	b.Connect().Subscribe("q", "/queue/q").Subscribe("t", "/topic/t").Send("/topic/t", "topics need no JetStream")
	refusedWith(t, b, "/queue/q", "JetStream")
	b.Stop()
}

func TestLoginTLSAndPermissions(t *testing.T) {
	t.Parallel()
	certificate := stomptest.NewCertificate(t)
	n := startNATS(t, func(o *server.Options) {
		o.Users = []*server.User{{Username: "broker", Password: "hush", Permissions: &server.Permissions{
			Publish: &server.SubjectPermission{Deny: []string{"xtomp.xtomp.t./.topic/.closed"}},
		}}}
		o.TLSVerify, o.TLSTimeout, o.AuthTimeout = true, 30, 30
		o.TLSConfig = &tls.Config{
			Certificates: []tls.Certificate{certificate.Pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: certificate.Trust().RootCAs,
		}
	})
	secure := fmt.Sprintf("ssl_trusted_certificate %q; ssl_certificate %[1]q; ssl_certificate_key %q;", certificate.File, certificate.KeyFile)
	for _, login := range []string{urls(n.clients) + "user broker; password hush;", "url tls://broker:hush@" + n.clients.Addr() + ";"} {
		b := startBroker(t, login+secure, topics)
		b.await(true)
		b.Connect().Send("/topic/open", "")
		refusedWith(t, b, "/topic/closed", "Permissions Violation")
		if status, _ := b.Link(); status.Server != n.clients.Addr() || strings.Contains(b.Log.String(), "hush") {
			t.Errorf("the link is %+v, and the log:\n%s", status, b.Log)
		}
	}
	b := startBroker(t, urls(n.clients)+"user broker; password wrong;"+secure, topics)
	b.Log.Await("Authorization Violation")
}

func TestStartFailsClearly(t *testing.T) {
	t.Parallel()
	nowhere := urls(stomptest.NewCable(t))
	for _, c := range []struct {
		block, want string
		options     []loop.Option
	}{
		{"", "cannot serve a cluster block", nil},
		{"credentials /no/such.creds;", "cluster: credentials /no/such.creds", []loop.Option{new(Member).Join()}},
		{"ssl_trusted_certificate /no/such.pem;", "cluster: ssl_trusted_certificate /no/such.pem", []loop.Option{new(Member).Join()}},
	} {
		if _, err := loop.Start(stomptest.Config(t, "cluster {"+nowhere+c.block+"}"+topics), c.options...); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("want %q, got %v", c.want, err)
		}
	}
}
