// Package bench is the load generator behind "xtomp bench". It measures any
// STOMP broker, or NATS, and checks every delivery while it does.
//
// [Run] runs scenarios, and [Compare] runs a fixed suite on several brokers
// side by side. To start xtomp or the bare write loop, both run the xtomp
// command, which any other program must have on its PATH. [Diff] compares the
// results of two such runs.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"

	"xtomp/bench/internal/load"
	"xtomp/bench/internal/peer"
	"xtomp/bench/internal/proc"
	"xtomp/bench/internal/report"
)

// A Scenario is a workload. It has a field for each of the command's workload
// flags, under the same name: Subscribers, Size, Rate, Duration and so on.
type Scenario = load.Scenario

// NewScenario returns the defaults of a kind of scenario: fanout, fanin,
// topics, queue, request, idle, churn, stalled, depth or resume.
func NewScenario(kind string) (Scenario, error) { return load.NewScenario(kind) }

// A Job is a scenario and the broker to run it on.
type Job struct {
	Scenario Scenario
	Broker   Broker
	// SLOs are objectives that the run must meet, such as p99=50ms or rate=1000.
	SLOs []string
	// Ramp, if it is "rate" or "subscribers", repeats the scenario with more of that until it breaks.
	Ramp string
	// Together runs the job at the same time as the one before it, and on the same child broker.
	Together bool
}

// Run runs jobs one after another. It returns an error if any could not finish,
// missed an objective, or saw a message lost, repeated, reordered or damaged.
func Run(ctx context.Context, out Output, jobs ...Job) error {
	groups, err := plan(jobs)
	if err == nil {
		err = out.check()
	}
	if err != nil {
		return err
	}
	defer reserveThreads()()

	all := report.New()
	var failures []error
	for _, group := range groups {
		var results []*load.Result
		if group[0].Ramp == "" {
			results = runTogether(ctx, out, group...)
		} else {
			ramp, knee := group[0].ramp(ctx, orDiscard(out.Stderr), func(step Job) *load.Result { return runTogether(ctx, out, step)[0] })
			ramp.Write(out.table())
			all.Ramps, results = append(all.Ramps, ramp), append(results, knee)
		}
		for _, result := range results {
			if result.Measured > 0 || result.Delivered > 0 || len(jobs) > 1 {
				report.WriteResult(out.table(), result)
			}
			if shortfall := report.Shortfall(result); shortfall != "" {
				failures = append(failures, fmt.Errorf("%s: %s", result.Scenario.Name, shortfall))
			}
		}
		if all.Results = append(all.Results, results...); ctx.Err() != nil {
			break
		}
	}
	if len(jobs) > 1 {
		all.WriteSummary(out.table())
	}
	return errors.Join(append(failures, out.save(all))...)
}

// plan checks the jobs, and groups those that run at the same time.
func plan(jobs []Job) (groups [][]Job, err error) {
	for i, job := range jobs {
		if i == 0 || !job.Together {
			groups = append(groups, nil)
		}
		group := &groups[len(groups)-1]
		*group = append(*group, job)
		if err := cmp.Or(job.check(), checkTogether(*group)); err != nil {
			return nil, fmt.Errorf("%s: %w", job.Scenario.Name, err)
		}
	}
	return groups, nil
}

func (j Job) check() error {
	if err := cmp.Or(load.Validate(j.Scenario), j.Broker.check(j.Scenario), j.checkRamp()); err != nil {
		return err
	}
	for _, text := range j.SLOs {
		if _, err := load.ParseObjective(text, j.Scenario); err != nil {
			return err
		}
	}
	return proc.NeedDescriptors(load.Connections(j.Scenario))
}

func checkTogether(group []Job) error {
	connections, first := 0, group[0].Broker
	for _, job := range group {
		switch {
		case job.Ramp != "" && len(group) > 1:
			return errors.New("a ramp cannot run together with another scenario")
		case job.Broker.setup() != first.setup() || job.Broker.isRunning() != first.isRunning():
			return errors.New("scenarios that run together share one child broker, so they must set it up alike, or each have an addr")
		}
		connections += load.Connections(job.Scenario)
	}
	return proc.NeedDescriptors(connections)
}

// objectives returns the SLOs of a job that has been checked.
func (j Job) objectives() (all []load.Objective) {
	for _, text := range j.SLOs {
		o, _ := load.ParseObjective(text, j.Scenario)
		all = append(all, o)
	}
	return all
}

func (j Job) failed(err error) *load.Result {
	return &load.Result{Scenario: j.Scenario, Broker: j.Broker.name(), Error: err.Error()}
}

// runTogether runs jobs at the same time. If they need a child it is a fresh
// one, so that memory starts from nothing.
func runTogether(ctx context.Context, out Output, jobs ...Job) []*load.Result {
	var scenarios []Scenario
	for _, job := range jobs {
		scenarios = append(scenarios, job.Scenario)
	}
	var child *peer.Peer
	var err error
	if b := jobs[0].Broker; !b.isRunning() {
		if child, err = b.setup().start(ctx, scenarios...); err == nil {
			defer child.Stop()
		}
	}

	results := make([]*load.Result, len(jobs))
	var running, preparing sync.WaitGroup
	preparing.Add(len(jobs))
	for i, job := range jobs {
		if err != nil {
			results[i] = job.failed(err)
			continue
		}
		t, ready, out := trial{Job: job, child: child, label: job.Scenario.Name}, sync.OnceFunc(preparing.Done), out
		if out.Live = out.Live && i == 0; len(jobs) > 1 {
			t.gather = func() {
				ready()
				preparing.Wait()
			}
		}
		running.Go(func() {
			defer ready() // one that fails must not keep the others waiting
			if results[i] = t.run(ctx, out); results[i].Error == "" {
				results[i].Judge(job.objectives())
			}
		})
	}
	running.Wait()
	return results
}

// reserveThreads lets publishers run while the reading loops sit in system
// calls, without waiting for the runtime to notice. It returns the undoing.
func reserveThreads() func() {
	before := runtime.GOMAXPROCS(0)
	runtime.GOMAXPROCS(before + 4)
	return func() { runtime.GOMAXPROCS(before) }
}
