package dest_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/work"
)

// A bench runs a table as a loop would, with one consumer who keeps up, and times its turns.
type bench struct {
	*stage
	meter    work.Meter
	consumer dest.Consumer
	got      int
	longest  time.Duration
	ids      []uint64
}

func newBench(b *testing.B, rule dest.Rule) *bench {
	s := &bench{stage: newBroker(b, rule), consumer: dest.Consumer{Connection: 1, Ack: dest.AckIndividual, Prefetch: 1000, Window: 1 << 18}}
	s.table.Memory.SetLimit(math.MaxInt64 / 2)
	s.table.SetMeter(&s.meter)
	return s
}

func (s *bench) turn(event func()) {
	start := time.Now()
	s.meter.Allow(work.Slice)
	event()
	s.longest = max(s.longest, time.Since(start))
}

// keepUp takes turns until nothing is due and the consumer has acknowledged all that it is given.
func (s *bench) keepUp() {
	t, c := &s.table, &s.consumer
	for len(t.Effects.Served) > 0 || t.Due() != 0 && t.Due() <= s.now {
		s.turn(func() {
			t.Effects.Served, s.ids = t.Effects.Served[:0], s.ids[:0]
			bytes := 0
			for _, m := range c.Take() {
				bytes, s.ids = bytes+len(m.Data), append(s.ids, m.ID)
			}
			s.got += len(s.ids)
			t.Written(c, len(s.ids), bytes)
			t.Ack(c.Connection, s.ids...)
			t.Advance(s.now)
		})
	}
}

// send publishes so many messages of 128 bytes, a hundred at a time.
func (s *bench) send(to string, count int, headers ...frame.Header) {
	model := dest.Encode([]byte(to), &frame.Frame{Headers: headers, Body: make([]byte, 128)})
	model.Scheduled = len(headers) > 0 && string(headers[0].Name) == string(dest.Schedule{}.Header().Name)
	msgs, arena := make([]dest.Message, 100), make([]byte, 100*len(model.Data))
	for ; count > 0; count -= len(msgs) {
		for i := range msgs {
			msgs[i] = model
			msgs[i].Data = append(arena[i*len(model.Data):][:0], model.Data...)
		}
		dest.Number(msgs, s.nextID.Add(100)-100)
		s.meter.Allow(work.Slice)
		if _, err := s.table.Publish([]byte(to), msgs[:min(count, 100)]); err != nil {
			s.t.Fatal(err)
		}
		s.table.Effects.Broadcasts = s.table.Effects.Broadcasts[:0]
		s.keepUp()
	}
}

func (s *bench) consume(name string) {
	s.turn(func() {
		if err := s.table.Consume(name, "", &s.consumer); err != nil {
			s.t.Fatal(err)
		}
	})
	s.keepUp()
}

func (s *bench) mustHave(want int) {
	if s.got != want {
		s.t.Fatalf("the consumer got %d messages, want %d", s.got, want)
	}
}

// atTwoSizes times a job over N messages and over 10 N. The cost of each message,
// and the longest turn, should be about the same.
func atTwoSizes(b *testing.B, prepare func(s *bench, n int) (job func())) {
	for _, n := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint("messages=", n), func(b *testing.B) {
			var longest time.Duration
			for b.Loop() {
				b.StopTimer()
				s := newBench(b, topic)
				job := prepare(s, n)
				s.longest = 0
				b.StartTimer()
				job()
				longest = max(longest, s.longest)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/message")
			b.ReportMetric(float64(longest)/float64(time.Millisecond), "ms/longest-turn")
		})
	}
}

var wanted = frame.Header{Name: []byte("n"), Value: []byte("7")}

func BenchmarkSelectorBehindUnwantedMessages(b *testing.B) {
	atTwoSizes(b, func(s *bench, n int) func() {
		s.send("q", n)
		s.send("q", 1, wanted)
		s.consumer.Selector = s.selector(parseArguments([]string{"where=n>5"}))
		return func() { s.consume("q"); s.mustHave(1) }
	})
}

func BenchmarkBrowseADeepQueue(b *testing.B) {
	atTwoSizes(b, func(s *bench, n int) func() {
		s.send("q", n)
		s.consumer.Browse = true
		return func() { s.consume("q"); s.mustHave(n + 1) }
	})
}

func BenchmarkScheduledMessages(b *testing.B) {
	atTwoSizes(b, func(s *bench, n int) func() {
		s.consume("q")
		return func() {
			s.send("q", n, dest.Schedule{Delay: time.Minute}.Header())
			s.now += time.Minute
			s.keepUp()
			s.mustHave(n)
		}
	})
}

func BenchmarkCancelOfALargePrefetch(b *testing.B) {
	atTwoSizes(b, func(s *bench, n int) func() {
		s.consume("qother")
		s.send("q", n)
		dead := &dest.Consumer{Ack: dest.AckClient, Prefetch: n, Window: math.MaxInt}
		s.meter.Allow(math.MaxInt32)
		_ = s.table.Consume("q", "", dead)
		return func() {
			s.turn(func() { s.table.Cancel(dead, false, false) })
			s.keepUp()
		}
	})
}

// BenchmarkFlow is the table's part of publishing, delivering and acknowledging one message.
func BenchmarkFlow(b *testing.B) {
	b.Run("queue", func(b *testing.B) {
		s := newBench(b, topic)
		s.consume("q")
		s.send("q", b.N)
	})
	b.Run("subscription", func(b *testing.B) {
		s := newBench(b, topic)
		s.consumer.Declaration = &dest.Declaration{Name: "sub", Like: "d", Feed: &dest.Feed{Topic: "d"}}
		s.consume("sub")
		s.send("d", b.N)
	})
	for _, n := range []int{1000, 10_000} {
		b.Run(fmt.Sprint("equalities=", n), func(b *testing.B) {
			s := newBench(b, topic)
			for i := range n {
				s.event(fmt.Sprintf("join X%d where=n=%[1]d", i))
			}
			b.ResetTimer()
			s.send("d", b.N, wanted)
		})
	}
}
