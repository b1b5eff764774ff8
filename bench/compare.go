package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"xtomp/bench/internal/load"
	"xtomp/bench/internal/peer"
	"xtomp/bench/internal/proc"
	"xtomp/bench/internal/report"
)

// A Comparison says how much of the suite [Compare] runs.
type Comparison struct {
	// Peers and Workloads limit it, by name. Empty means all.
	Peers, Workloads []string
	// Rounds is how often each broker runs each workload.
	Rounds int
	// Warmup and Duration apply to each run.
	Warmup, Duration time.Duration
	// Window, if not zero, replaces the publisher's fitted one.
	Window int
}

// Compare runs xtomp, a bare write loop, NATS, RabbitMQ and ActiveMQ side by
// side on loopback, and reports xtomp's ratios against its targets. A peer
// that is not installed is skipped, unless it was asked for by name. Of the
// runs that fail, only xtomp's are an error; a missed target is not.
func Compare(ctx context.Context, out Output, c Comparison) error {
	t := &tournament{Comparison: c, out: out, report: report.New(), brokers: map[string]*running{}}
	t.report.Comparison = &report.Comparison{Rounds: c.Rounds, Warmup: c.Warmup, Duration: c.Duration}
	if err := errors.Join(t.plan(), out.check()); err != nil {
		return err
	}
	defer reserveThreads()()
	defer func() {
		for _, b := range t.brokers {
			b.close()
		}
	}()

	err := t.play(ctx)
	if len(t.report.Results) == 0 {
		return err
	}
	t.sumUp()
	t.report.WriteComparison(out.table())
	for _, result := range t.report.Results {
		if err == nil && result.Broker == peer.Xtomp && result.Failure() != "" {
			err = fmt.Errorf("%s: %s", result.Scenario.Name, result.Failure())
		}
	}
	return errors.Join(err, out.save(t.report))
}

// A tournament is a comparison in progress.
type tournament struct {
	Comparison
	out     Output
	report  *report.Report
	rows    []workload
	brokers map[string]*running // started when first needed
}

// plan picks the workloads and the peers.
func (t *tournament) plan() error {
	if t.Rounds < 1 {
		return errors.New("rounds must be at least 1")
	}
	var known []string
	for _, w := range workloads {
		if known = append(known, w.name); len(t.Workloads) == 0 || slices.Contains(t.Workloads, w.name) {
			t.rows = append(t.rows, w)
		}
	}
	for _, name := range t.Workloads {
		if !slices.Contains(known, name) {
			return fmt.Errorf("unknown workload %q: use %s", name, strings.Join(known, ", "))
		}
	}
	for _, w := range t.rows {
		s := t.scenario(w)
		if err := errors.Join(load.Validate(s), proc.NeedDescriptors(load.Connections(s))); err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
	}
	for _, name := range t.Peers {
		if err := (Broker{Start: name}).check(t.scenario(workloads[0])); err != nil {
			return err
		}
	}

	c := t.report.Comparison
	for _, kind := range peer.Kinds {
		needed := slices.ContainsFunc(t.rows, func(w workload) bool { return w.includes(kind.Name) })
		if !needed || len(t.Peers) > 0 && !slices.Contains(t.Peers, kind.Name) {
			continue
		}
		c.Peers = append(c.Peers, report.Peer{Name: kind.Name, Setup: kind.Setup, Warmup: kind.Warmup})
		if err := kind.Missing(); err != nil {
			t.skip(&c.Peers[len(c.Peers)-1], err)
		}
	}
	if len(c.Peers) == 0 {
		return errors.New("none of these peers takes part in these workloads")
	}
	return nil
}

func (w workload) includes(broker string) bool {
	return broker == peer.Xtomp || slices.Contains(w.peers, broker)
}

func (t *tournament) scenario(w workload) Scenario {
	s, _ := NewScenario(w.kind) // the suite's kinds exist
	s.Name, s.Warmup, s.Duration, s.Window = w.name, t.Warmup, t.Duration, t.Window
	if w.adjust != nil {
		w.adjust(&s)
	}
	return s
}

func (t *tournament) skip(p *report.Peer, why error) {
	p.Skipped, _, _ = strings.Cut(why.Error(), "\n")
	fmt.Fprintf(orDiscard(t.out.Stderr), "skipping %s: %v\n", p.Name, why)
}

// play interleaves the brokers, so that a machine's slow minutes fall on all of them.
func (t *tournament) play(ctx context.Context) error {
	peers := t.report.Comparison.Peers
	for round := range t.Rounds {
		for _, w := range t.rows {
			for turn := range peers {
				p := &peers[(turn+round)%len(peers)]
				if p.Skipped != "" || !w.includes(p.Name) {
					continue
				}
				err := t.turn(ctx, p, w, round)
				switch {
				case ctx.Err() != nil:
					return errors.New("interrupted")
				case err != nil && (p.Name == peer.Xtomp || len(t.Peers) > 0):
					return err
				case err != nil:
					t.skip(p, err)
				}
			}
		}
	}
	return nil
}

// turn runs one workload once. It fails only if the broker cannot be started.
func (t *tournament) turn(ctx context.Context, p *report.Peer, w workload, round int) error {
	b, err := t.broker(ctx, p)
	if err != nil {
		return err
	}
	label := fmt.Sprintf("round %d/%d, %s on %s", round+1, t.Rounds, w.name, p.Name)
	result := b.run(ctx, t.scenario(w), label, t.out)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	t.report.Results = append(t.report.Results, result)
	fmt.Fprintf(orDiscard(t.out.Stderr), "%s: %s\n", label, report.Outcome(result, w.metrics[0]))
	if result.Failure() == "" {
		b.child.Settle(ctx)
	} else { // it may be in no state for the next run
		b.close()
		delete(t.brokers, p.Name)
	}
	return nil
}

// broker returns p running and warm.
func (t *tournament) broker(ctx context.Context, p *report.Peer) (*running, error) {
	if b := t.brokers[p.Name]; b != nil {
		return b, nil
	}
	// Topics and queues take different paths, and a compiler that works at run time must see both.
	warmups := []workload{{kind: load.Fanout, adjust: func(s *Scenario) { s.Subscribers = 10 }}}
	if p.Name != peer.Bare && p.Name != peer.NATS {
		warmups = append(warmups, workload{kind: load.Queue})
	}
	// A slow broker can take a while over a thousand subscriptions.
	b, err := Broker{Start: p.Name, Timeout: 30 * time.Second}.open(ctx, Scenario{})
	if err != nil {
		return nil, err
	}
	t.brokers[p.Name] = b
	for _, w := range warmups {
		s := t.scenario(w)
		s.Warmup, s.Duration = 0, p.Warmup/time.Duration(len(warmups))
		if failure := b.run(ctx, s, "warming up "+p.Name, t.out).Failure(); failure != "" {
			return nil, fmt.Errorf("warming up %s: %s", p.Name, failure)
		}
	}
	p.Version = b.child.Version()
	b.child.Settle(ctx)
	return b, nil
}

func (t *tournament) sumUp() {
	c := t.report.Comparison
	for _, w := range t.rows {
		c.AddWorkload(t.scenario(w), w.metrics, t.report.Results)
		for _, target := range w.targets {
			target.Workload = w.name
			c.AddTarget(target)
		}
	}
}
