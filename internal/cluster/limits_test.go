package cluster

import (
	"crypto/ecdsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"xtomp/internal/stomptest"
)

const inbox = "destination { name inbox; min_delivery 1; shared on; filter on; filter_header to; }"

// limited starts a server and a broker, whose account has these limits.
func limited(t *testing.T, limits server.JetStreamAccountLimits, directives string) (broker, *natsNode) {
	t.Parallel()
	n := startNATS(t)
	must(t, n.GlobalAccount().UpdateJetStreamLimits(map[string]server.JetStreamAccountLimits{"": limits}))
	return n.broker(directives), n
}

func subscribe(id, destination string, headers ...string) string {
	return stomptest.Encode("SUBSCRIBE", "", append(headers, "id:"+id, "destination:"+destination, "receipt:"+id)...)
}

func (b broker) refuses(word, cause string, frames ...string) {
	b.t.Helper()
	c := b.Connect()
	c.Write(frames...)
	if f := c.Refused(word); !strings.Contains(f.Body, cause) {
		b.t.Errorf("the ERROR does not say %q: %s", cause, f.Body)
	}
}

// awaitTrouble waits for a trouble with this text, or for there to be none.
func (b broker) awaitTrouble(text string) {
	b.t.Helper()
	eventually(b.t, fmt.Sprintf("the link's trouble is %q", text), func() bool {
		status, _ := b.Link()
		all := strings.Join(status.Troubles, " ")
		return status.Connected && strings.Contains(all, text) && (text != "" || all == "")
	})
}

func TestAtMaxSubscriptionsOnlyNewOnesAreRefused(t *testing.T) {
	t.Parallel()
	n := startNATS(t, func(o *server.Options) { o.MaxSubs = 6 }) // a node keeps three for itself
	a, b := n.broker(topics+queues), n.broker(topics+queues)
	c := a.Connect().Subscribe("1", "/topic/1").Subscribe("2", "/topic/2").Subscribe("3", "/topic/3")
	for range 2 {
		a.refuses("subs flup", "max_subscriptions in NATS", subscribe("0", "/topic/4"), stomptest.Send("/topic/1", "behind a refusal"))
		a.refuses("subs flup", "max_subscriptions in NATS", subscribe("0", "/queue/q"))
	}
	publisher := a.Connect().Subscribe("again", "/topic/2")
	publisher.Write(numbered("/queue/q", 1, 3)...)
	for range 3 {
		publisher.Next("RECEIPT")
	}
	b.Connect().Send("/topic/1", "still served")
	c.Message("still served")

	c.Do("UNSUBSCRIBE", "id:3")
	c.Subscribe("4", "/topic/4")
	b.Connect().Send("/topic/4", "there is room")
	c.Message("there is room")
}

func TestASubscriptionThatIsRefusedAfterItsReceiptRecovers(t *testing.T) {
	t.Parallel()
	n := newNATS(t, "late")
	n.options.MaxSubs = 5
	a := startBroker(t, urls(n.clients), topics)
	var subscribers []*stomptest.Client
	for i := range 3 {
		subscribers = append(subscribers, a.Connect().Subscribe("0", "/topic/"+strconv.Itoa(i)))
	}
	n.start()
	a.awaitTrouble("maximum subscriptions")
	a.Log.Await("misses the messages of")

	status, _ := a.Link()
	dead := slices.IndexFunc([]string{".0,", ".1,", ".2,"}, func(end string) bool { return strings.Contains(status.Troubles[0], end) })
	subscribers[(dead+1)%3].Do("DISCONNECT")
	a.awaitTrouble("")
	n.broker(topics).Connect().Send("/topic/"+strconv.Itoa(dead), "at last")
	subscribers[dead].Message("at last", "gap:true")
}

func TestEveryDenialReachesItsClient(t *testing.T) {
	t.Parallel()
	user := func(deny ...string) []*server.User {
		return []*server.User{{Username: "u", Password: "p", Permissions: &server.Permissions{
			Publish:   &server.SubjectPermission{Deny: []string{"xtomp.*.t.*.*.mute.*", "xtomp.*.q./queue/mute.*", "$JS.ACK.>"}},
			Subscribe: &server.SubjectPermission{Deny: deny},
		}}}
	}
	n := startNATS(t, func(o *server.Options) { o.Users = user("xtomp.*.t.*.*.secret") })
	b := startBroker(t, urls(n.clients)+"user u; password p;", topics+queues)
	b.await(true)
	b.refuses("blocked", "Permissions Violation", subscribe("0", "/topic/secret"))
	b.refuses("general", "mute.1", stomptest.Send("/topic/mute.1", "", "receipt:1"), stomptest.Send("/topic/mute.2", "", "receipt:2"))
	b.refuses("general", "Permissions Violation", stomptest.Send("/queue/mute", ""))
	b.awaitTrouble("")

	c := b.Connect().Subscribe("t", "/topic/open")
	c.Send("/queue/q", "job")
	c.Write(subscribe("q", "/queue/q"))
	b.awaitTrouble("$JS.ACK")

	reloaded := n.options.Clone()
	reloaded.Users = user("xtomp.*.t.*.*.open")
	must(t, n.ReloadOptions(reloaded))
	b.awaitTrouble("misses the messages of")
}

func TestUnusedFilterValuesMakeRoomForNewOnes(t *testing.T) {
	t.Parallel()
	n := startNATS(t, func(o *server.Options) { o.JetStreamLimits.DefaultMaxConsumers = 2 })
	b := n.broker(inbox)
	c := b.Connect().Subscribe("stays", "inbox", "filter:to=stays")
	for i := range 5 {
		id := strconv.Itoa(i)
		b.Connect().Send("inbox", id, "to:"+id)
		c.Subscribe(id, "inbox", "filter:to="+id).Message(id)
		b.refuses("dest flup", "default_max_consumers", subscribe("0", "inbox", "filter:to=third"))
		c.Do("UNSUBSCRIBE", "id:"+id)
	}
	b.Connect().Send("inbox", "kept", "to:stays")
	c.Message("kept")
}

func TestPullsStayWithinTheServersLimits(t *testing.T) {
	t.Parallel()
	n := startNATS(t, func(o *server.Options) { o.JetStreamLimits.MaxRequestBatch, o.JetStreamLimits.MaxAckPending = 2, 100 })
	b := n.broker(queues)
	b.Connect().SendEach("/queue/q", "1", "2", "3", "4", "5")
	b.Connect().Subscribe("0", "/queue/q").Messages("1", "2", "3", "4", "5")
}

func TestAFullAccountStoresOnlyWhatItReceipts(t *testing.T) {
	// Which check meets the limit, and whether a ping still fits, depends on the room that is left.
	for _, room := range []int64{4000, 4060, 4120, 4180} {
		t.Run(fmt.Sprint(room), func(t *testing.T) {
			b, n := limited(t, server.JetStreamAccountLimits{MaxStore: room, MaxStreams: -1, MaxConsumers: -1}, queues)
			c := b.Connect()
			for i := range 100 {
				c.Write(stomptest.Send("/queue/q", strings.Repeat("x", 150), "receipt:"+strconv.Itoa(i)))
			}
			receipts := 0
			f, err := c.Read()
			for ; err == nil && f.Command == "RECEIPT"; f, err = c.Read() {
				receipts++
			}
			_, js := n.admin()
			if stored := depth(t, js, "/queue/q"); stored != receipts || stored == 0 || f.Get("message") != "q flup" {
				t.Errorf("%d were stored, and the client got %d receipts and %v", stored, receipts, f)
			}
		})
	}
}

func TestAnAccountThatRequiresSizesAndLimitsStreams(t *testing.T) {
	b, _ := limited(t, server.JetStreamAccountLimits{MaxStore: 16 << 10, MaxBytesRequired: true, MaxStreams: 1, MaxConsumers: -1}, queues)
	b.Connect().Send("/queue/q", "fits")
	b.refuses("q flup", "max_bytes", stomptest.Send("/queue/q", strings.Repeat("x", 1000)))
	b.refuses("dest flup", "no stream", subscribe("0", "/queue/second"))
	b.Connect().Subscribe("0", "/queue/q").Message("fits")
}

func TestAConsumerWaitsForJetStreamAndSaysSo(t *testing.T) {
	t.Parallel()
	n := startNATS(t, func(o *server.Options) { o.JetStream = false })
	b := n.broker(queues)
	c := b.Connect().Subscribe("0", "/queue/q")
	b.awaitTrouble("JetStream is not running")
	n.restart(func() { n.options.JetStream = true }, b)
	b.Connect().Send("/queue/q", "at last")
	c.Message("at last")
	b.awaitTrouble("")
}

// The test plays a replicated stream of NATS 2.10, which has refused the id before.
func TestAnIDThatWasRefusedIsNoDuplicate(t *testing.T) {
	t.Parallel()
	conn, _ := startNATS(t).admin()
	var stored []string
	_, err := conn.Subscribe("stream", func(m *nats.Msg) {
		answer := `{"seq":0,"duplicate":true}`
		if id := m.Header.Get(jetstream.MsgIDHeader); slices.Contains(stored, id) {
			answer = `{"seq":1,"duplicate":true}`
		} else if id != "refused" {
			stored, answer = append(stored, id), `{"seq":1}`
		}
		_ = m.Respond([]byte(answer)) // the request would fail
	})
	must(t, err)
	for range 2 {
		must(t, storeOne(t.Context(), &session{conn: conn}, &nats.Msg{Subject: "stream", Header: nats.Header{jetstream.MsgIDHeader: {"refused"}}}))
	}
	done := make(chan []string)
	must(t, conn.Barrier(func() { go func() { done <- stored }() }))
	if stored := <-done; len(stored) != 1 {
		t.Errorf("stored %q", stored)
	}
}

func TestALongJobKeepsItsDurableActive(t *testing.T) {
	t.Parallel()
	n := startNATS(t)
	// With this wait, only the durable's other limit can bring a renewal in time.
	m := &Member{ackWait: time.Hour, idleLife: 2 * time.Second}
	b := broker{stomptest.Serve(t, stomptest.Config(t, "cluster {"+urls(n.clients)+"}"+inbox), m.Join()), m, t}
	b.await(true)
	conn, _ := n.admin()
	acks, err := conn.SubscribeSync("$JS.ACK.>")
	must(t, err)
	b.Connect().Send("inbox", "long job", "to:me")
	b.Connect().Subscribe("0", "inbox", "filter:to=me", "ack:client", "prefetch-count:1").Message("long job")
	renewal, err := acks.NextMsg(stomptest.Patience)
	if must(t, err); string(renewal.Data) != "+WPI" {
		t.Errorf("JetStream was told %q", renewal.Data)
	}
}

// namedCertificate returns a certificate that names localhost and no address, and its file.
func namedCertificate(t *testing.T) (tls.Certificate, string) {
	pair := stomptest.NewCertificate(t).Pair
	template, key := *pair.Leaf, pair.PrivateKey.(*ecdsa.PrivateKey)
	template.IPAddresses, template.DNSNames = nil, []string{"localhost"}
	der, err := x509.CreateCertificate(nil, &template, &template, key.Public(), key)
	must(t, err)
	file := filepath.Join(t.TempDir(), "named.pem")
	must(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, file
}

func TestFailoverToADiscoveredServerUnderTLS(t *testing.T) {
	t.Parallel()
	certificate, file := namedCertificate(t)
	start := func(name string, routes ...*url.URL) *natsNode {
		return startNATS(t, func(o *server.Options) {
			o.ServerName, o.JetStream, o.Routes, o.TLSTimeout = name, false, routes, 30
			o.Cluster = server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: server.RANDOM_PORT}
			o.TLSConfig = &tls.Config{Certificates: []tls.Certificate{certificate}}
		})
	}
	first := start("first")
	second := start("second", &url.URL{Scheme: "nats", Host: first.ClusterAddr().String()})
	eventually(t, "the servers know each other", func() bool { return first.NumRoutes() > 0 })
	named := strings.Replace(first.clients.Addr(), "127.0.0.1", "localhost", 1)
	b := startBroker(t, fmt.Sprintf("url tls://%s; ssl_trusted_certificate %q;", named, file), topics)
	b.await(true)
	first.kill()
	eventually(t, "the broker has moved", func() bool {
		status, _ := b.Link()
		return status.Server == second.Addr().String()
	})
	b.Connect().Send("/topic/t", "")
}

func TestOneClientsFilterValuesLeaveRoomForOthers(t *testing.T) {
	t.Parallel()
	b := startNATS(t).broker(inbox + "max_memory 8m;")
	greedy := b.Connect()
	for i := range 100 {
		greedy.Write(stomptest.Encode("SUBSCRIBE", "", "destination:inbox", fmt.Sprint("id:", i), fmt.Sprint("filter:to=", i)))
	}
	greedy.Refused("q flup")
	b.Connect().Send("inbox", "served", "to:other")
	b.Connect().Subscribe("0", "inbox", "filter:to=other").Message("served")
}

func TestConsumersOfSharedQueuesDrainAFullBroker(t *testing.T) {
	t.Parallel()
	b := startNATS(t).broker(queues + "max_memory 8m; destination { name here; min_delivery 1; }")
	b.Connect().SendEach("/queue/q", "1", "2", "3")
	for _, size := range []int{256 << 10, 8 << 10} {
		c := b.Connect()
		for f := (stomptest.Frame{}); f.Command != "ERROR"; {
			c.Write(stomptest.Send("here", strings.Repeat("x", size), "receipt:r"))
			var err error
			f, err = c.Read()
			must(t, err)
		}
	}
	b.Connect().Subscribe("0", "/queue/q", "ack:client").Messages("1", "2", "3")
}
