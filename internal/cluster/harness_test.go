package cluster

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"xtomp/conf"
	"xtomp/internal/stomptest"
)

const (
	topics = "destination { name /topic/*; shared on; }"
	queues = "destination { name /queue/*; min_delivery 1; shared on; }"
	local  = "destination { name /local/*; }"

	// testAckWait is how long a killed broker's messages take to come back.
	testAckWait = 4 * time.Second
)

var must = stomptest.Must

// eventually is for the state of NATS and of links, which has no event to wait on.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(stomptest.Patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// A natsNode is a real NATS server. Brokers and other servers reach it through
// cables, whose addresses stay the same when it is started again.
type natsNode struct {
	*server.Server
	t               *testing.T
	options         *server.Options
	clients, routes *stomptest.Cable
}

func newNATS(t *testing.T, name string) *natsNode {
	n := &natsNode{t: t, clients: stomptest.NewCable(t), routes: stomptest.NewCable(t), options: &server.Options{
		ServerName: name, Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true,
		JetStream: true, StoreDir: t.TempDir(),
	}}
	t.Cleanup(n.kill)
	return n
}

func startNATS(t *testing.T, change ...func(*server.Options)) *natsNode {
	n := newNATS(t, "alone")
	for _, apply := range change {
		apply(n.options)
	}
	n.start()
	return n
}

func startNATSCluster(t *testing.T) (nodes []*natsNode) {
	var routes []*url.URL
	for i := range 3 {
		nodes = append(nodes, newNATS(t, "n"+strconv.Itoa(i)))
		routes = append(routes, &url.URL{Scheme: "nats", Host: nodes[i].routes.Addr()})
	}
	for _, n := range nodes {
		n.options.Routes = routes
		n.options.Cluster = server.ClusterOpts{
			Name: "test", Host: "127.0.0.1", Port: server.RANDOM_PORT, Advertise: n.routes.Addr(), NoAdvertise: true, PoolSize: -1,
		}
		n.start()
	}
	awaitJetStream(t, nodes)
	return nodes
}

func awaitJetStream(t *testing.T, nodes []*natsNode) {
	t.Helper()
	eventually(t, "JetStream has a leader that knows every server", func() bool {
		led := false
		for _, n := range nodes {
			if n.NumRoutes() < len(nodes)-1 || !n.JetStreamIsCurrent() {
				return false
			}
			led = led || len(n.JetStreamClusterPeers()) == len(nodes)
		}
		return led
	})
}

func (n *natsNode) start() {
	n.t.Helper()
	var err error
	n.Server, err = server.NewServer(n.options.Clone())
	must(n.t, err)
	n.Start()
	if !n.ReadyForConnections(stomptest.Patience) {
		n.t.Fatal("NATS did not start")
	}
	n.clients.Plug(n.Addr().String())
	if addr := n.ClusterAddr(); addr != nil {
		n.routes.Plug(addr.String())
	}
}

// kill cuts the server's clients off before it can say goodbye.
func (n *natsNode) kill() {
	n.clients.Cut()
	n.routes.Cut()
	if n.Server != nil {
		n.Shutdown()
		n.WaitForShutdown()
	}
}

// restart does something while these brokers know the server to be away.
func (n *natsNode) restart(meanwhile func(), brokers ...broker) {
	n.t.Helper()
	n.kill()
	for _, b := range brokers {
		b.await(false)
	}
	meanwhile()
	n.start()
	for _, b := range brokers {
		b.await(true)
	}
}

// admin returns a client of the server that is no broker.
func (n *natsNode) admin() (*nats.Conn, jetstream.JetStream) {
	n.t.Helper()
	conn, err := nats.Connect(n.ClientURL(), nats.NoReconnect())
	must(n.t, err)
	n.t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	must(n.t, err)
	return conn, js
}

// depth returns how many messages a queue's stream holds.
func depth(t *testing.T, js jetstream.JetStream, queue string) int {
	t.Helper()
	stream, err := js.Stream(t.Context(), namespace("xtomp").stream(queue))
	must(t, err)
	return int(stream.CachedInfo().State.Msgs)
}

type broker struct {
	*stomptest.Broker
	*Member
	t *testing.T
}

// startBroker returns once the broker has tried to connect.
func startBroker(t *testing.T, cluster, directives string) broker {
	t.Helper()
	cfg := stomptest.Config(t, fmt.Sprintf("cluster { %s } %s", cluster, directives))
	return serveMember(t, cfg, testAckWait)
}

func serveMember(t *testing.T, cfg *conf.Config, ackWait time.Duration) broker {
	t.Helper()
	m := &Member{ackWait: ackWait}
	return broker{stomptest.Serve(t, cfg, m.Join()), m, t}
}

func urls(cables ...*stomptest.Cable) string {
	var all []string
	for _, c := range cables {
		all = append(all, "nats://"+c.Addr())
	}
	return "url " + strings.Join(all, " ") + ";"
}

// broker starts a broker that is connected to this server.
func (n *natsNode) broker(directives string) broker {
	n.t.Helper()
	b := startBroker(n.t, urls(n.clients), directives)
	b.await(true)
	return b
}

// pair starts a server with two brokers.
func pair(t *testing.T, directives string) (a, b broker, n *natsNode) {
	t.Parallel()
	n = startNATS(t)
	return n.broker(directives), n.broker(directives), n
}

func (b broker) await(connected bool) {
	b.t.Helper()
	eventually(b.t, fmt.Sprint("the link's Connected is ", connected), func() bool {
		status, _ := b.Link()
		return status.Connected == connected
	})
}

// numbered returns the SENDs of the bodies from first to last.
func numbered(destination string, first, last int) (frames []string) {
	for i := first; i <= last; i++ {
		frames = append(frames, stomptest.Send(destination, strconv.Itoa(i), "receipt:"+strconv.Itoa(i)))
	}
	return frames
}

func ack(f stomptest.Frame) string { return "id:" + f.Get("ack") }
