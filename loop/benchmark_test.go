package loop_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"xtomp/conf"
	"xtomp/internal/stomptest"
	"xtomp/loop"
)

func BenchmarkStartToConnected(b *testing.B) {
	for b.Loop() {
		broker, err := loop.Start(conf.Embedded())
		stomptest.Must(b, err)
		c := stomptest.Dial(b, broker.Addr()).Connect()
		b.StopTimer()
		c.Close()
		broker.Stop()
		b.StartTimer()
	}
}

// The time is that of one message from its publisher to its subscriber. The
// flood's own clients run in this process, and compete for the same cores.
func BenchmarkDeliveryDuringAFlood(b *testing.B) {
	certificate := stomptest.NewCertificate(b)
	directives := certificate.Listener() + "account { name ann; passcode " + hashed(b, "pw", bcrypt.DefaultCost) + "; }"
	login := stomptest.Encode("CONNECT", "", as("ann")...)
	for _, flood := range []struct {
		name     string
		clients  int
		listener int
		visit    func(net.Conn) error
	}{
		{name: "none"},
		{"handshakes", 32, 1, func(c net.Conn) error { return tls.Client(c, certificate.Trust()).Handshake() }},
		{"logins", 32, 0, func(c net.Conn) error {
			_, _ = io.WriteString(c, login)
			_, err := c.Read(make([]byte, 256))
			return err
		}},
	} {
		b.Run(flood.name, func(b *testing.B) {
			broker := stomptest.Start(b, directives)
			publisher, subscriber := broker.Connect(as("ann")...), broker.Connect(as("ann")...).Subscribe("0", "memtop")
			var visits atomic.Int64
			var visitors sync.WaitGroup
			ctx, cancel := context.WithCancel(b.Context())
			for range flood.clients {
				visitors.Go(func() { keepVisiting(ctx, broker.Addrs()[flood.listener].String(), flood.visit, &visits) })
			}
			defer visitors.Wait()
			defer cancel()

			var took []time.Duration
			for b.Loop() {
				start := time.Now()
				publisher.Write(stomptest.Send("memtop", "x"))
				subscriber.Message("x")
				took = append(took, time.Since(start))
			}
			slices.Sort(took)
			b.ReportMetric(float64(took[len(took)/2].Microseconds()), "p50-µs")
			b.ReportMetric(float64(took[len(took)*99/100].Microseconds()), "p99-µs")
			b.ReportMetric(float64(visits.Load())/b.Elapsed().Seconds(), "visits/s")
		})
	}
}

func keepVisiting(ctx context.Context, address string, visit func(net.Conn) error, visits *atomic.Int64) {
	for ctx.Err() == nil {
		c, err := net.Dial("tcp", address)
		if err != nil {
			return
		}
		forget := context.AfterFunc(ctx, func() { _ = c.Close() })
		if visit(c) == nil {
			visits.Add(1)
		}
		forget()
		_ = c.Close()
	}
}

// A message costs one lookup, so the time must not grow with the subscriptions.
func BenchmarkFilteredTopic(b *testing.B) {
	for _, subscriptions := range []int{1, 10_000} {
		b.Run(fmt.Sprint("subscriptions=", subscriptions), func(b *testing.B) {
			const batch = 1000
			broker := stomptest.Start(b, "max_subscriptions 10000; destination { name t; filter on; filter_header to; }")
			publisher, subscriber := broker.Connect(), broker.Connect()
			users := series("user", subscriptions)
			for _, user := range users {
				subscriber.Write(stomptest.Subscribe(user, "t", "filter:to="+user))
			}
			subscriber.Sync()
			frames := make([]string, batch)
			for i := range frames {
				frames[i] = stomptest.Send("t", "x", "to:"+users[i*7%len(users)])
			}
			for b.Loop() {
				publisher.Write(frames...)
				for range batch {
					if f, err := subscriber.Read(); f.Body != "x" {
						b.Fatal(f, err)
					}
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*batch), "ns/message")
		})
	}
}

const otherFaults = `fault { on send; destination /other*; do drop; } fault { on deliver; destination /other*; do drop; }
	fault { on ack; destination /other*; do drop; }`

// One publisher and one subscriber are the worst case for faults, since nothing
// spreads the cost of judging a frame. The clients do as little as they can.
func BenchmarkFaultsThatDoNotMatch(b *testing.B) {
	for _, c := range [][2]string{{"off", ""}, {"on", "faults on;"}, {"rules", "faults on;" + otherFaults}, {"record", "faults on; record 1000;"}} {
		b.Run(c[0], func(b *testing.B) {
			const batch = 2000
			broker := stomptest.Start(b, c[1])
			publisher, subscriber := broker.Connect(), broker.Connect().Subscribe("0", "memtop")
			frames, buf := strings.Repeat(stomptest.Send("memtop", strings.Repeat("x", 128)), batch), make([]byte, 1<<20)
			stomptest.Must(b, subscriber.Conn.SetReadDeadline(time.Time{}))
			for b.Loop() {
				publisher.Write(frames)
				for left := batch; left > 0; {
					n, err := subscriber.Conn.Read(buf)
					stomptest.Must(b, err)
					left -= bytes.Count(buf[:n], []byte{0})
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*batch), "ns/message")
		})
	}
}
