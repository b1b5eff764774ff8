package loop_test

import (
	"bufio"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/golang-jwt/jwt/v5"

	"xtomp/internal/stomptest"
	"xtomp/loop"
)

// orderBook returns about 1 kB of JSON, whose numbers differ for each n.
func orderBook(n int) string {
	levels := make([]string, 14)
	for i := range levels {
		levels[i] = fmt.Sprintf(`{"side":%q,"price":%d.%02d,"quantity":%d,"orders":%d,"venue":"XLON"}`,
			[]string{"bid", "ask"}[i%2], 180+i, (n+i)*37%100, (n+3)*(i+7)*131%9000, n*i%40)
	}
	return fmt.Sprintf(`{"symbol":"COCOA","sequence":%d,"levels":[%s]}`, n, strings.Join(levels, ","))
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// Each subscriber has an id of its own. They read their bytes and do not inflate
// them, so that the rate is the broker's. idle-B includes their side too.
func BenchmarkCompressedFanOut(b *testing.B) {
	for _, setting := range []string{"off", "on"} {
		b.Run("websockets_compress="+setting, func(b *testing.B) {
			const subscribers, batch = 1000, 200
			broker, heap := stomptest.Start(b, "websockets on; websockets_compress "+setting+";"), liveHeap()
			for i := range subscribers {
				c := broker.Dial()
				hello := stomptest.Encode("CONNECT", "") + stomptest.Subscribe(fmt.Sprint("sub-", i), "memtop", "receipt:$")
				c.Write("GET / HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n",
					"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Extensions: permessage-deflate\r\n\r\n",
					string(ws.MustCompileFrame(ws.MaskFrame(ws.NewTextFrame([]byte(hello))))))
				_, err := bufio.NewReader(c.Conn).ReadString('$')
				stomptest.Must(b, err)
				go func() {
					_, _ = io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{c.Conn}, make([]byte, 64<<10))
				}()
			}
			totals := awaitTotals(b, broker, func(loop.Totals) bool { return true })
			heap = liveHeap() - heap - subscribers*64<<10

			publisher, before, sent := broker.Connect(), totals.BytesOut, 0
			for b.Loop() {
				frames := make([]string, batch)
				for i := range frames {
					frames[i] = stomptest.Send("memtop", orderBook(sent+i), "content-type:application/json")
				}
				publisher.Write(frames...)
				sent += batch
				totals = awaitTotals(b, broker, func(t loop.Totals) bool { return t.Delivered == uint64(sent*subscribers) })
			}
			b.ReportMetric(float64(totals.Delivered)/b.Elapsed().Seconds(), "deliveries/s")
			b.ReportMetric(float64(totals.BytesOut-before)/float64(totals.Delivered), "wire-B/delivery")
			b.ReportMetric(heap/subscribers, "idle-B/conn")
		})
	}
}

// Each round has 10,000 open connections send CONNECT at once, and times one
// message after another until all are answered. With plain passcodes there is
// nothing to verify, which shows what the frames alone cost.
func BenchmarkDeliveryDuringTenThousandLogins(b *testing.B) {
	if address, passcode, ok := strings.Cut(os.Getenv(crowdVariable), " "); ok {
		beTheCrowd(b, address, passcode)
	}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	stomptest.Must(b, err)
	file := filepath.Join(b.TempDir(), "key.pem")
	stomptest.Must(b, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "RSA PUBLIC KEY", Bytes: x509.MarshalPKCS1PublicKey(&key.PublicKey)}), 0o600))
	token, err := jwt.NewWithClaims(jwt.SigningMethodRS256, claims{"sub": "bob", "exp": time.Now().Add(time.Hour).Unix()}).SignedString(key)
	stomptest.Must(b, err)

	for _, method := range []struct{ name, passcode string }{{"plain", "pw"}, {"RS256", token}} {
		b.Run(method.name, func(b *testing.B) {
			broker := stomptest.Start(b, fmt.Sprintf("jwt { key %q; } account { name ann; passcode pw; }", file))
			publisher, subscriber := broker.Connect(as("ann")...), broker.Connect(as("ann")...).Subscribe("0", "memtop")
			var took []time.Duration
			for b.Loop() {
				b.StopTimer()
				logIn, leave := startCrowd(b, broker.Addr(), method.passcode)
				awaitTotals(b, broker, func(t loop.Totals) bool { return t.Connections == crowdSize+2 })
				b.StartTimer()

				done := make(chan error, 1)
				go func() { done <- logIn() }()
				for len(done) == 0 {
					start := time.Now()
					publisher.Write(stomptest.Send("memtop", "x"))
					subscriber.Message("x")
					took = append(took, time.Since(start))
					time.Sleep(time.Millisecond)
				}
				b.StopTimer()
				stomptest.Must(b, <-done)
				leave()
				awaitTotals(b, broker, func(t loop.Totals) bool { return t.Connections == 2 })
				b.StartTimer()
			}
			slices.Sort(took)
			for unit, i := range map[string]int{"p50-µs": len(took) / 2, "p99-µs": len(took) * 99 / 100, "max-µs": len(took) - 1} {
				b.ReportMetric(float64(took[i].Microseconds()), unit)
			}
		})
	}
}

// The crowd is a process of its own, so that it shares neither the broker's
// descriptors nor its scheduler. This variable gives it an address and a passcode.
const crowdVariable, crowdSize = "LOGIN_CROWD", 10_000

// startCrowd runs beTheCrowd, and returns the functions that have it log in, and leave.
func startCrowd(b *testing.B, address, passcode string) (logIn func() error, leave func()) {
	cmd := exec.CommandContext(b.Context(), os.Args[0], "-test.run=^$", "-test.bench=TenThousandLogins")
	cmd.Env, cmd.Stderr = append(os.Environ(), crowdVariable+"="+address+" "+passcode), os.Stderr
	orders, err := cmd.StdinPipe()
	stomptest.Must(b, err)
	answers, err := cmd.StdoutPipe()
	stomptest.Must(b, err)
	stomptest.Must(b, cmd.Start())
	logIn = func() error {
		_, _ = io.WriteString(orders, "\n")
		_, err := fmt.Fscanf(answers, "done")
		return err
	}
	return logIn, func() { _, _ = orders.Close(), cmd.Wait() }
}

func beTheCrowd(b *testing.B, address, passcode string) {
	crowd := make([]*stomptest.Client, crowdSize)
	for i := range crowd {
		crowd[i] = stomptest.Dial(b, address)
	}
	_, _ = fmt.Scanln()
	for _, c := range crowd {
		c.Write(stomptest.Encode("CONNECT", "", "login:ann", "passcode:"+passcode))
	}
	for _, c := range crowd {
		c.Next("CONNECTED")
	}
	fmt.Println("done")
	_, _ = fmt.Scanln()
	for _, c := range crowd {
		c.Reset()
	}
	os.Exit(0)
}
