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
	// Baseline is the program of another xtomp, which then takes its turns beside this one.
	Baseline string
}

// Compare runs xtomp, a bare write loop, uWebSockets, Redis, NATS, RabbitMQ and
// ActiveMQ side by side on loopback, and sets xtomp beside the best of them at
// each workload. A peer that is not installed is skipped, unless it was asked
// for by name. Of the runs that fail, only xtomp's are an error.
func Compare(ctx context.Context, out Output, c Comparison) error {
	t := &tournament{Comparison: c, out: out, report: report.New(), brokers: map[setup]*peer.Peer{}}
	t.report.Comparison = &report.Comparison{Rounds: c.Rounds, Warmup: c.Warmup, Duration: c.Duration}
	if err := errors.Join(t.plan(), out.check()); err != nil {
		return err
	}
	defer reserveThreads()()
	defer func() {
		for _, child := range t.brokers {
			child.Stop()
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
	brokers map[setup]*peer.Peer // started when first needed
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
	return t.invite()
}

// invite lists the peers that take part.
func (t *tournament) invite() error {
	c := t.report.Comparison
	for _, kind := range peer.Kinds {
		needed := slices.ContainsFunc(t.rows, func(w workload) bool { return w.includes(kind.Name) })
		if !needed || len(t.Peers) > 0 && !slices.Contains(t.Peers, kind.Name) {
			continue
		}
		if kind.Variants != nil {
			kind.Setup += ", the faster of " + strings.Join(kind.Variants, " and ")
		}
		c.Peers = append(c.Peers, report.Peer{Name: kind.Name, Setup: kind.Setup, Warmup: kind.Warmup})
		if err := kind.Missing(); err != nil {
			t.skip(&c.Peers[len(c.Peers)-1], err)
		}
	}
	if t.Baseline != "" {
		if err := (Broker{Binary: t.Baseline}).check(t.scenario(workloads[0])); err != nil {
			return fmt.Errorf("baseline: %w", err)
		}
		xtomp, _ := peer.Lookup(peer.Xtomp) // it exists
		c.Peers = append(c.Peers, report.Peer{Name: report.Baseline, Setup: "another xtomp, " + xtomp.Setup, Warmup: xtomp.Warmup})
	}
	if len(c.Peers) == 0 {
		return errors.New("none of these peers takes part in these workloads")
	}
	return nil
}

func (w workload) includes(broker string) bool {
	return broker == peer.Xtomp || broker == report.Baseline || slices.Contains(w.peers, broker)
}

func (t *tournament) scenario(w workload) Scenario {
	s, _ := NewScenario(w.kind) // the suite's kinds exist
	if w.kind == load.Idle {    // its own warm-up is the time that memory takes to settle
		s.Name, s.Duration = w.name, t.Duration/4
		return s
	}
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
				// Memory at rest hardly varies, and is slow to measure.
				if p.Skipped != "" || !w.includes(p.Name) || w.kind == load.Idle && round > 0 {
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

// setups returns each way in which p runs a workload.
func (t *tournament) setups(p *report.Peer, w workload) (all []setup) {
	s := setup{name: p.Name, Options: peer.Options{Transport: w.transport}}
	if p.Name == report.Baseline {
		s.name, s.binary = peer.Xtomp, t.Baseline
	}
	if s.name == peer.Xtomp {
		s.Batch = w.batch
	}
	kind, _ := s.kind() // it was invited
	for _, s.Variant = range kind.Variants {
		all = append(all, s)
	}
	if all == nil {
		all = append(all, s)
	}
	return all
}

// turn runs one workload once in each of p's setups. It fails only if the broker
// cannot be started, and an older xtomp may lack what just one workload needs.
func (t *tournament) turn(ctx context.Context, p *report.Peer, w workload, round int) error {
	for _, s := range t.setups(p, w) {
		job := patiently(t.scenario(w))
		label := strings.TrimSpace(fmt.Sprintf("round %d/%d, %s on %s %s", round+1, t.Rounds, w.name, p.Name, s.Variant))
		var result *load.Result
		switch child, err := t.broker(ctx, p, s, w); {
		case err != nil && s.Batch == 0:
			return err
		case err != nil:
			result = job.failed(err)
		default:
			result = trial{Job: job, child: child, label: label}.run(ctx, t.out)
			t.release(ctx, s, child, result)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		result.Broker, result.Variant = p.Name, s.Variant
		t.report.Results = append(t.report.Results, result)
		fmt.Fprintf(orDiscard(t.out.Stderr), "%s: %s\n", label, report.Outcome(result, w.metrics[0]))
	}
	return nil
}

// patiently returns a job for a broker that can take a while over a thousand subscriptions.
func patiently(s Scenario) Job { return Job{Scenario: s, Broker: Broker{Timeout: 30 * time.Second}} }

// broker returns p running and warm. For memory to start from nothing, it must be fresh and cold instead.
func (t *tournament) broker(ctx context.Context, p *report.Peer, s setup, w workload) (*peer.Peer, error) {
	if child := t.brokers[s]; child != nil && w.kind != load.Idle {
		return child, nil
	}
	child, err := s.start(ctx)
	if err != nil {
		return nil, err
	}
	if w.kind != load.Idle {
		if err := t.warm(ctx, p, child); err != nil {
			child.Stop()
			return nil, err
		}
		t.brokers[s] = child
	}
	child.Settle(ctx)
	p.Version = child.Version()
	return child, nil
}

// warm loads topics, queues or both, as the workloads need. They take different
// paths, and a compiler that works at run time must see each for long enough.
func (t *tournament) warm(ctx context.Context, p *report.Peer, child *peer.Peer) error {
	for _, kind := range []string{load.Fanout, load.Queue} {
		if !slices.ContainsFunc(t.rows, func(w workload) bool { return w.includes(p.Name) && (w.kind == load.Queue) == (kind == load.Queue) }) {
			continue
		}
		s := t.scenario(workload{kind: kind})
		s.Subscribers, s.Warmup, s.Duration = min(s.Subscribers, 10), 0, p.Warmup
		if failure := (trial{Job: patiently(s), child: child, label: "warming up " + p.Name}).run(ctx, t.out).Failure(); failure != "" {
			return fmt.Errorf("warming up %s: %s", p.Name, failure)
		}
	}
	return nil
}

// release leaves a broker for its next turn, unless it was for this one alone or may be in no state for another.
func (t *tournament) release(ctx context.Context, s setup, child *peer.Peer, result *load.Result) {
	switch {
	case t.brokers[s] != child:
		child.Stop()
	case result.Failure() != "":
		child.Stop()
		delete(t.brokers, s)
	default:
		child.Settle(ctx)
	}
}

func (t *tournament) sumUp() {
	c := t.report.Comparison
	for _, w := range t.rows {
		c.AddWorkload(t.scenario(w), w.conditions(), w.metrics, t.report.Results)
		for _, target := range w.targets {
			target.Workload = w.name
			c.AddTarget(target)
		}
	}
}
