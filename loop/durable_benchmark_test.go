package loop_test

import (
	"bufio"
	"bytes"
	"strings"
	"testing"
	"time"

	"xtomp/internal/stomptest"
)

// All have one publisher, and one consumer that acknowledges every message of 128 bytes.
func BenchmarkAcknowledged(b *testing.B) {
	for _, c := range []struct {
		name, directives, destination string
		headers                       []string
	}{
		{"queue", "", "/queue/a", nil},
		{"durable", "", "/topic/a", []string{namedDurable}},
		{"faults", "faults on;" + otherFaults, "/queue/a", nil},
	} {
		b.Run(c.name, func(b *testing.B) {
			const batch = 1000
			broker := stomptest.Start(b, compatTopicsAndQueues+c.directives)
			publisher, consumer := broker.Connect(), broker.Connect("client-id:c").Subscribe("0", c.destination, append(c.headers, individually)...)
			frames := strings.Repeat(stomptest.Send(c.destination, strings.Repeat("x", 128)), batch)
			// The consumer reads no more than the ids, so that the time is the broker's.
			acks, in := make([]byte, 0, 32*batch), bufio.NewReaderSize(consumer.Conn, 1<<20)
			stomptest.Must(b, consumer.Conn.SetDeadline(time.Now().Add(time.Hour)))
			publisher.Write(frames)
			for b.Loop() {
				publisher.Write(frames)
				for range batch {
					message, err := in.ReadSlice(0)
					if err != nil {
						b.Fatal(err)
					}
					_, id, _ := bytes.Cut(message, []byte("\nack:"))
					acks = append(append(append(acks, "ACK\nid:"...), id[:bytes.IndexByte(id, '\n')]...), "\n\n\x00"...)
				}
				_, err := consumer.Conn.Write(acks)
				stomptest.Must(b, err)
				acks = acks[:0]
			}
			b.ReportMetric(float64(b.N*batch)/b.Elapsed().Seconds(), "messages/s")
		})
	}
}
