package dispatch_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"xtomp/internal/stomptest"
	"xtomp/loop/internal/dispatch"
	"xtomp/loop/internal/route"
)

// A valve is a socket that takes only as much as it has been given room for.
type valve struct {
	bottomless
	conn *dispatch.Conn
	room int
	got  []byte
}

func (v *valve) LimitUnsent(int) {}

func (v *valve) Write(pieces [][]byte) (int, error) {
	text := bytes.Join(pieces, nil)
	text = text[:min(len(text), v.room)]
	v.room, v.got = v.room-len(text), append(v.got, text...)
	return len(text), nil
}

func (r *rig) valve(frames string) *valve {
	v := &valve{room: 1000}
	v.conn = r.loop.Open(v, false)
	r.feed(v.conn, []byte("CONNECT\n\n\x00"+frames))
	v.room, v.got = 0, nil
	return v
}

func (r *rig) open(v *valve, room int) {
	v.room = room
	v.conn.Writable()
	r.settle()
}

// bodies returns those of the whole frames so far.
func (v *valve) bodies() (all []string) {
	frames := strings.Split(string(v.got), "\x00")
	for _, f := range frames[:len(frames)-1] {
		_, body, _ := strings.Cut(f, "\n\n")
		all = append(all, body)
	}
	return all
}

const conflated = "destination { name /topic/*; slow_consumer conflate; last_value_header k; }"

func TestConflatedReadersEndOnTheNewestInOrder(t *testing.T) {
	for seed := range uint64(9) {
		random, r := rand.New(rand.NewPCG(seed, 0)), newRigWith(t, conflated)
		keys := []int{3, 40, 5000}[seed%3]
		readers := make([]*valve, 4)
		for i := range readers {
			readers[i] = r.valve("SUBSCRIBE\nid:0\ndestination:/topic/a\n\n\x00")
		}
		publisher, newest, sent := r.client(""), map[string]int{}, 0
		for range 150 {
			var in []byte
			for range 1 + random.IntN(60) {
				key := strconv.Itoa(random.IntN(keys))
				sent++
				newest[key], in = sent, fmt.Appendf(in, "SEND\ndestination:/topic/a\nk:%s\n\n%s %d\x00", key, key, sent)
			}
			r.feed(publisher, in)
			r.open(readers[random.IntN(len(readers))], random.IntN(1<<random.IntN(18)))
		}
		for i, v := range readers {
			r.open(v, 1<<30)
			last, got := 0, map[string]int{}
			for _, body := range v.bodies() {
				key, text, _ := strings.Cut(body, " ")
				n, _ := strconv.Atoi(text)
				if n <= last {
					t.Fatalf("seed %d: reader %d got %d after %d", seed, i, n, last)
				}
				last, got[key] = n, n
			}
			for key, n := range newest {
				if got[key] != n {
					t.Fatalf("seed %d: reader %d ended on %d for key %s, not %d", seed, i, got[key], key, n)
				}
			}
		}
	}
}

func TestAReaderThatKeepsUpSkipsNothingAtAReloadOrItsEnd(t *testing.T) {
	const sends = "SEND\ndestination:/topic/a\n\n1\x00SEND\ndestination:/topic/a\n\n2\x00"
	for name, interrupt := range map[string]func(*rig, *valve){
		"reload": func(r *rig, _ *valve) {
			settings := route.NewSettings(stomptest.Config(t, conflated))
			r.loop.Post(func(d *dispatch.Dispatcher) { d.Configure(settings, func() {}) })
		},
		"end": func(_ *rig, v *valve) { v.conn.Received([]byte("DISCONNECT\n\n\x00")) },
	} {
		r := newRigWith(t, conflated)
		reader := r.valve("SUBSCRIBE\nid:0\ndestination:/topic/a\n\n\x00")
		reader.room = 1 << 20
		reader.conn.Received([]byte(sends))
		interrupt(r, reader)
		if r.settle(); fmt.Sprint(reader.bodies()) != "[1 2]" {
			t.Errorf("%s: got %v", name, reader.bodies())
		}
	}
}

func TestStalledReadersShareOneValueForEachKey(t *testing.T) {
	r := newRigWith(t, conflated)
	var stalled *valve
	for range 100 {
		stalled = r.valve("SUBSCRIBE\nid:0\ndestination:/topic/a\n\n\x00")
	}
	publisher := r.client("")
	publish := func(from int) int64 {
		for i := from; i < from+1000; i++ {
			r.feed(publisher, fmt.Appendf(nil, "SEND\ndestination:/topic/a\nk:%d\n\n%04d\x00", i%2, i))
		}
		return r.group.Memory.Used()
	}
	if first, second := publish(1000), publish(2000); second > first+first/10 {
		t.Errorf("memory grew with the messages, from %d to %d bytes", first, second)
	}
	r.open(stalled, 1<<20)
	if got := fmt.Sprint(stalled.bodies()); got != "[2998 2999]" {
		t.Errorf("got %s", got)
	}
}

func TestAReaderCatchesUpOnMoreKeysThanOneWriteTakes(t *testing.T) {
	const keys = 20_000
	r := newRigWith(t, conflated)
	stalled := r.valve("SUBSCRIBE\nid:0\ndestination:/topic/a\n\n\x00")
	publisher, want := r.client(""), make([]string, keys)
	for i := range want {
		want[i] = strconv.Itoa(i)
		r.feed(publisher, fmt.Appendf(nil, "SEND\ndestination:/topic/a\nk:%d\n\n%[1]d\x00", i))
	}
	r.open(stalled, 1<<30)
	if got := stalled.bodies(); !slices.Equal(got, want) {
		t.Errorf("got %d of %d values, or not in order", len(got), keys)
	}
}

func TestAReaderWithManyStoresPaysBeforeOneWithALargerStore(t *testing.T) {
	r := newRigWith(t, "max_memory 8m; destination { name /topic/*; slow_consumer conflate; last_value_header k; max_messages 1; }")
	modest, greedy := r.valve("SUBSCRIBE\nid:0\ndestination:/topic/a\n\n\x00"), r.valve("")
	publisher := r.client("")
	fill := func(topic string, keys int) {
		for key := range keys {
			r.feed(publisher, fmt.Appendf(nil, "SEND\ndestination:%s\nk:%d\n\n%s\x00", topic, key, strings.Repeat("x", 10_000)))
		}
	}
	fill("/topic/a", 100)
	for i := range 20 {
		r.feed(greedy.conn, fmt.Appendf(nil, "SUBSCRIBE\nid:%d\ndestination:/topic/%[1]d\n\n\x00", i))
		fill(fmt.Sprint("/topic/", i), 50)
	}
	r.open(modest, 1<<30)
	r.open(greedy, 1<<30)
	if got := len(modest.bodies()); got != 100 || !bytes.Contains(greedy.got, []byte("max_memory")) {
		t.Errorf("the modest reader got %d frames, and the greedy one %d", got, len(greedy.bodies()))
	}
}

// BenchmarkStalledConflatedReaders reports what each of 10,000 keeps, with 100 keys of 1 kB.
func BenchmarkStalledConflatedReaders(b *testing.B) {
	const readers = 10_000
	r := newRigWith(b, conflated)
	for range readers {
		r.valve("SUBSCRIBE\nid:0\ndestination:/topic/a\n\n\x00")
	}
	var in []byte
	for key := range 100 {
		in = fmt.Appendf(in, "SEND\ndestination:/topic/a\nk:%d\n\n%s\x00", key, strings.Repeat("x", 1000))
	}
	publisher, idle := r.client(""), r.group.Memory.Used()
	for b.Loop() {
		r.feed(publisher, in)
	}
	b.ReportMetric(float64(r.group.Memory.Used()-idle)/readers, "B/reader")
}
