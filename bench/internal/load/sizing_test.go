package load

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"xtomp/bench/internal/wire"
)

func TestClientsSayWhatTheyAreGiven(t *testing.T) {
	a, address := startArchive(t)
	s := small(t, Queue)
	s.Publishers, s.Subscribers, s.Rate, s.HeartBeat, s.Duration = 1, 1, 10, time.Millisecond, 300*time.Millisecond
	s.Headers, s.SubscribeHeaders, s.Body = "persistent: true\nat:12:30", "prefetch-count:7", "a\x00file"
	to := target(address, wire.STOMP{}, patient)
	to.Greetings = []wire.Greeting{{Login: "ann"}, {Login: "bob"}}
	if r := Run(t.Context(), s, to); r.Failure() != "" || r.Delivered == 0 {
		t.Fatalf("got %+v", r)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, want := range []string{
		"heart-beat:1,1\nlogin:ann", "login:bob", "SUBSCRIBE\nprefetch-count:7\n",
		"persistent:true\nat:12\\c30\ncontent-length:30\n", "a\x00file\x00", "\x00\n",
	} {
		if !strings.Contains(a.heard.String(), want) {
			t.Errorf("%q is not in %q", want, &a.heard)
		}
	}
}

func TestASlowConsumerFallsBehindAndMissesItsObjective(t *testing.T) {
	s := small(t, Fanout)
	s.Subscribers, s.Rate, s.Think, s.Duration = 1, 1000, 50*time.Millisecond, 400*time.Millisecond
	r := Run(t.Context(), s, target(startNATS(t, server.Options{}), wire.NATS{}, patient))
	if r.Failure() != "" || r.Behind == 0 || r.Rate > 100 || !strings.Contains(strings.Join(r.Warnings, ""), "behind") {
		t.Fatalf("got %+v", r)
	}
	for text, met := range map[string]bool{"p99.5=50ms": false, "MAX = 1h": true, "rate=1000": false} {
		o, err := ParseObjective(text, s)
		if r.Judge([]Objective{o}); err != nil || r.SLOs[0].Met != met {
			t.Errorf("%s: got %+v, %v", text, r.SLOs, err)
		}
	}
}

func TestFaultyObjectivesAreRefused(t *testing.T) {
	for _, text := range []string{"", "p99", "p99=50", "p0=1s", "p101=1s", "pnan=1s", "p99=-1s", "rate=1s", "rate=inf", "mean=1s"} {
		if o, err := ParseObjective(text, small(t, Fanout)); err == nil {
			t.Errorf("%q gave %+v", text, o)
		}
	}
}

func TestRunsShareATopic(t *testing.T) {
	nats := target(startNATS(t, server.Options{}), wire.NATS{}, patient)
	s := small(t, Fanout)
	s.Destination, s.Rate, s.Duration = "shared", 200, 300*time.Millisecond

	ctx, stop := context.WithCancel(t.Context())
	var publishing sync.WaitGroup
	defer publishing.Wait()
	defer stop()
	other := s
	other.PublishOnly, other.Duration = true, time.Hour
	for range 2 {
		publishing.Go(func() { Run(ctx, other, nats) })
	}

	listening, to := s, nats
	listening.SubscribeOnly = true
	to.Progress = func(sample Sample) {
		if sample.Phase != "drain" || ctx.Err() != nil {
			return
		}
		defer stop()
		if r := Run(t.Context(), s, nats); r.Failure() != "" || r.Foreign == 0 || r.Delivered != 3*r.Sent {
			t.Errorf("a run with both sides got %+v", r)
		}
	}
	if r := Run(t.Context(), listening, to); r.Failure() != "" || r.Delivered == 0 || r.Sent != 0 || r.Latency.Max > patient {
		t.Errorf("a run that only subscribes got %+v", r)
	}
}

func TestARunThatOnlySubscribesSaysWhatIsAmiss(t *testing.T) {
	nats := target(startNATS(t, server.Options{}), wire.NATS{}, time.Hour) // which no run may wait out
	for want, change := range map[string]func(publishing, listening *Scenario){
		"behind the publishers":  func(_, l *Scenario) { l.Think = 50 * time.Millisecond },
		"let the publishers run": func(p, l *Scenario) { p.Rate, l.Duration = 0.001, time.Second },
		"what this run expects":  func(p, _ *Scenario) { p.Size++ },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			s := small(t, Fanout)
			s.Destination, s.Publishers, s.Rate, s.Duration = strings.Fields(want)[0], 1, 200, 400*time.Millisecond
			publishing, listening := s, s
			publishing.PublishOnly, publishing.Duration, listening.SubscribeOnly = true, time.Hour, true
			change(&publishing, &listening)

			ctx, stop := context.WithCancel(t.Context())
			var publisher sync.WaitGroup
			start := sync.OnceFunc(func() { publisher.Go(func() { Run(ctx, publishing, nats) }) })
			to := nats
			to.Progress = func(sample Sample) {
				if sample.Phase == "waiting for publishers" {
					start()
				}
			}
			r := Run(ctx, listening, to)
			stop()
			publisher.Wait()
			if !strings.Contains(r.Error+strings.Join(r.Warnings, ""), want) || r.Faults != (Faults{}) {
				t.Errorf("got %+v", r)
			}
		})
	}
}

func TestGapsInAnotherRunsStreamAreLosses(t *testing.T) {
	r := &run{}
	s := &subscriber{caller: caller{run: r}, flow: &flow{}, heard: map[[2]uint32]*track{}}
	for _, arrival := range [][2]int{{50, 3}, {56, 2}, {54, 1}, {57, 3}} {
		s.overhear(wire.Stamp{Run: 1, Sequence: uint64(arrival[0])}, arrival[1])
	}
	s.overhear(wire.Stamp{Run: 2, Sequence: 9}, 1)
	if got := [4]int64{s.count, r.skipped.Load(), int64(r.reordered.Load()), int64(r.repeated.Load())}; got != [4]int64{9, 2, 1, 1} {
		t.Errorf("new, lost, reordered and repeated are %v", got)
	}
}

func TestAThinkerAcknowledgesBeforeItLeaves(t *testing.T) {
	a, address := startArchive(t)
	s := small(t, Queue)
	s.Publishers, s.Subscribers, s.Rate, s.Think = 1, 1, 0.001, 3*s.Duration
	r := Run(t.Context(), s, target(address, wire.STOMP{}, patient))
	a.mu.Lock()
	defer a.mu.Unlock()
	if r.Failure() != "" || uint64(len(a.acks)) != r.Sent {
		t.Errorf("%d were acknowledged, with %+v", len(a.acks), r)
	}
}
