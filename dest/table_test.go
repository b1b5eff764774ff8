package dest_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/names"
	"xtomp/limits"
)

func TestATemplatesDestinationExistsWhileItIsUsed(t *testing.T) {
	play(t, topic, `
		send a
		exists -> false
		join X
		exists -> true
		leave X
		exists -> false`)
	play(t, queue, `
		send a
		consume X ack=each -> X:a
		cancel X
		exists    -> true
		consume Y -> Y:a#2
		cancel Y
		exists    -> false`)
}

func TestPublishingNothingDoesNothing(t *testing.T) {
	for _, rule := range []dest.Rule{topic, queue} {
		play(t, rule, `
			send
			exists -> false`)
	}
}

func TestOnlyConfiguredNamesExist(t *testing.T) {
	s := newStage(t, queue)
	s.rules = names.Templates[dest.Rule]{}
	s.rules.Add("d", &queue)
	s.table.Declare("d")
	s.play(`
		consume X
		cancel X
		exists          -> true
		send a to=other -> a:destination unknown
		join Y to=other -> destination unknown`)
}

func TestMaxDestinations(t *testing.T) {
	s := newStage(t, queue)
	s.table.Destinations.SetLimit(1)
	s.play(`
		send a
		send b to=other    -> b:dest flup
		consume X to=other -> dest flup
		reserve b to=other -> dest flup
		purge              -> 1
		send c to=other`).end()
}

func TestManyMessagesGoALittleAtATime(t *testing.T) {
	const messages = 10_000
	for name, rule := range map[string]dest.Rule{
		"expired queue":      {Queue: true, Expiry: time.Minute},
		"idle queue":         {Queue: true, IdleExpiry: time.Minute},
		"expired held topic": {Hold: 1, Expiry: time.Minute},
	} {
		s := newStage(t, rule).play("send" + strings.Repeat(" a", messages))
		s.now += time.Minute
		turns := 0
		for ; s.table.Due() != 0; turns++ {
			s.table.Advance(s.now)
		}
		if counts := s.table.Counts; turns != 3 || counts.Discarded != messages {
			t.Errorf("%s: %d turns left %+v", name, turns, counts)
		}
		s.play("exists -> false").end()
	}
}

func TestABatchIsTakenAsFarAsMemoryAllows(t *testing.T) {
	for _, rule := range []dest.Rule{queue, {Hold: 1}} {
		s := newStage(t, rule).play("send a")
		one := s.table.Memory.Used()
		s.play("send b")
		each := s.table.Memory.Used() - one
		s.table.Memory.SetLimit((one + 3*each + each/2) * 4 / 3)
		s.play(`
			send c d e f -> e:q flup
			peek         -> waiting:a waiting:b waiting:c waiting:d`).end()
	}
}

func TestIDsAreSpelledRightAcrossEveryCarry(t *testing.T) {
	for _, first := range []uint64{0, 7, 95, 999_990, 1e19 - 12, math.MaxUint64 - 24} {
		msgs := make([]dest.Message, 25)
		for i := range msgs {
			msgs[i] = dest.Encode([]byte("a:b"), &frame.Frame{Body: []byte("x")})
		}
		dest.Number(msgs, first)
		for i, m := range msgs {
			id := first + uint64(i)
			if want := fmt.Sprintf("message-id:%d\ndestination:a\\cb\ncontent-length:1\n\nx\x00", id); m.ID != id || string(m.Data) != want {
				t.Errorf("message %d is %q, want %q", m.ID, m.Data, want)
			}
		}
	}
}

func TestMaxSubscribersCountsEveryFilter(t *testing.T) {
	play(t, dest.Rule{MaxSubscribers: 1, FilterHeader: "k"}, `
		join X filter=1
		join Y filter=2 -> dest flup
		leave X
		join Y filter=2`)
}

func TestADedupIDKeepsRepeatsOutForItsWindow(t *testing.T) {
	play(t, dest.Rule{DedupWindow: time.Minute}, `
		join X
		send a b dedup-id=1 -> X:a
		send c e            -> X:c X:e
		send f dedup-id=1 to=other
		wait 59s
		send g dedup-id=1
		wait 1s
		send h dedup-id=1   -> X:h
		wait 59s
		send i dedup-id=1`)
}

func TestARefusedMessageDoesNotUseUpItsDedupID(t *testing.T) {
	play(t, dest.Rule{Queue: true, MaxMessages: 1, DedupWindow: time.Minute}, `
		send a dedup-id=1
		send a dedup-id=1
		send b dedup-id=2 -> b:q flup
		consume X         -> X:a
		send b dedup-id=2 -> X:b`)
}

func Example() {
	jobs := &dest.Rule{Queue: true, Template: true}
	table := dest.Table{Rule: func([]byte) *dest.Rule { return jobs }, Memory: new(limits.Budget), Destinations: new(limits.Quota)}
	table.Memory.SetLimit(1 << 20)
	table.Destinations.SetLimit(10)

	name := []byte("/queue/jobs")
	msgs := []dest.Message{dest.Encode(name, &frame.Frame{Command: frame.Send, Body: []byte("resize")})}
	dest.Number(msgs, 7)
	if _, err := table.Publish(name, msgs); err != nil {
		panic(err)
	}

	worker := &dest.Consumer{Connection: 1, Ack: dest.AckIndividual, Prefetch: 1, Window: 4096}
	if err := table.Consume(string(name), "", worker); err != nil {
		panic(err)
	}
	for _, consumer := range table.Effects.Served {
		for _, m := range consumer.Take() {
			fmt.Printf("message %d: %s\n", m.ID, m.Frame().Body)
		}
	}
	table.Effects = dest.Effects{}

	fmt.Println("depth:", table.Counts.Depth)
	table.Ack(worker.Connection, 7)
	fmt.Println("depth:", table.Counts.Depth)
	// Output:
	// message 7: resize
	// depth: 1
	// depth: 0
}

// Patterns that a topic does not match should not slow a publish to it.
func BenchmarkPublishBesidePatterns(b *testing.B) {
	for _, subscribed := range []bool{true, false} {
		for _, patterns := range []int{0, 1, 10_000} {
			b.Run(fmt.Sprintf("subscribed=%v/patterns=%d", subscribed, patterns), func(b *testing.B) {
				const name = "/topic/prices.eur"
				s := newStage(b, topic)
				for i := range patterns {
					s.table.JoinPattern(fmt.Sprintf("/topic/orders%d.*", i), 0, nil)
				}
				if subscribed {
					s.play("join X to=" + name)
				}
				to, msgs, effects := []byte(name), s.messages(parseArguments([]string{"a"})), &s.table.Effects
				for b.ReportAllocs(); b.Loop(); effects.Broadcasts = effects.Broadcasts[:0] {
					if _, err := s.table.Publish(to, msgs); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

// Stored messages should cost a loop's turn nothing while none is due.
func BenchmarkAdvanceBesideStoredMessages(b *testing.B) {
	for _, stored := range []int{1, 1_000_000} {
		b.Run(fmt.Sprint("stored=", stored), func(b *testing.B) {
			s := newStage(b, dest.Rule{Queue: true, Expiry: time.Hour})
			one := parseArguments([]string{"a"})
			for range stored {
				if _, err := s.table.Publish([]byte("d"), s.messages(one)); err != nil {
					b.Fatal(err)
				}
			}
			for b.ReportAllocs(); b.Loop(); s.now++ {
				if s.table.Advance(s.now); s.table.Due() <= s.now {
					b.Fatal("something is due")
				}
			}
		})
	}
}
