package loop_test

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"xtomp/internal/stomptest"
	"xtomp/loop"
)

func TestStopFlushesAndSaysSo(t *testing.T) {
	t.Parallel()
	const total = 200
	b, dial := startWithUnix(t, "drain_timeout 1m;")
	behind, publisher := dial().Connect().Subscribe("0", "memtop"), b.Connect()
	stomptest.Must(t, sendBulk(publisher, "memtop", total))
	publisher.SendEach("memq", "a", "b", "c")

	wait := inBackground(t, func() error { b.Stop(); return nil })
	publisher.Refused("shutdown")
	if got, _ := bulkUntilError(t, behind, "shutdown"); got != total {
		t.Errorf("%d of %d messages were flushed", got, total)
	}
	wait()
	if entry := b.Log.Await(`"stopped"`); entry["discarded_messages"] != 3.0 {
		t.Errorf("the log says %v", entry)
	}
}

func TestStopDeliversWhatItReceipted(t *testing.T) {
	withEachLoopCount(t, "", func(t *testing.T, b *stomptest.Broker) {
		subscriber, publisher := b.Connect().Subscribe("0", "memtop"), b.Connect()
		wait := inBackground(t, func() error {
			for i := 0; i < 1000 && publisher.TryWrite(stomptest.Send("memtop", bulky(i), "receipt:r")) == nil; i++ {
				if i == 50 {
					go b.Stop()
				}
			}
			return nil
		})
		delivered, _ := bulkUntilError(t, subscriber, "shutdown")
		wait()
		receipted := 0
		for f, _ := publisher.Read(); f.Command == "RECEIPT"; f, _ = publisher.Read() {
			receipted++
		}
		if delivered < receipted {
			t.Errorf("%d messages were receipted and %d delivered", receipted, delivered)
		}
	})
}

func TestStopGivesUpAfterDrainTimeout(t *testing.T) {
	t.Parallel()
	b, dial := startWithUnix(t, "drain_timeout 50ms; timeout 1h;")
	dial().Connect().Subscribe("0", "memtop")
	publisher := b.Connect()
	stomptest.Must(t, sendBulk(publisher, "memtop", 100))
	publisher.Do("DISCONNECT")
	publisher.Closed()
	go b.Stop()
	if entry := b.Log.Await(`"stopped"`); entry["unflushed_connections"] == 0.0 {
		t.Errorf("the log says %v", entry)
	}
}

func openDescriptors(t *testing.T) int {
	open, err := os.ReadDir("/proc/self/fd")
	stomptest.Must(t, err)
	return len(open)
}

// This test counts what the whole process has, so it runs alone.
func TestManyBrokersLeaveNothingBehind(t *testing.T) {
	t.Run("first, to open what the runtime keeps", func(t *testing.T) { stomptest.Start(t, "").Connect() })
	goroutines, descriptors := goleak.IgnoreCurrent(), openDescriptors(t)

	t.Run("serve", func(t *testing.T) {
		certificate := stomptest.NewCertificate(t)
		var brokers []*stomptest.Broker
		for _, name := range series("broker", 8) {
			b := stomptest.Start(t, "drain_timeout 50ms;"+certificate.Listener())
			b.Connect().Send("memq", name)
			b.Dial().Write("CONN")
			stomptest.Dial(t, b.Addrs()[1].String())
			dialTLS(t, b, certificate.Trust()).Connect().Subscribe("0", "/topic/#")
			brokers = append(brokers, b)
		}
		for i, b := range brokers {
			holdsOnly(b, "memq", fmt.Sprint("broker", i))
		}
		if _, err := loop.Start(stomptest.Config(t, "listen "+brokers[0].Addr()+";")); !errors.Is(err, syscall.EADDRINUSE) {
			t.Errorf("starting on another broker's port: %v", err)
		}
		for _, b := range brokers {
			b.Stop() // with its clients still there
		}
	})

	goleak.VerifyNone(t, goroutines)
	if now := openDescriptors(t); now > descriptors {
		t.Errorf("%d descriptors are open, and %d were", now, descriptors)
	}
}

func TestStopWhileAPublisherIsPaced(t *testing.T) {
	t.Parallel()
	b, dial := startWithUnix(t, "max_pending 64k; pace_timeout 1m; drain_timeout 1m;")
	behind, publisher := dial().Connect().Subscribe("0", "memtop"), dial().Connect()
	sendUntilPaused(t, publisher, "memtop")
	go b.Stop()
	bulkUntilError(t, behind, "shutdown")
	publisher.Next("ERROR", "message:shutdown")
}
