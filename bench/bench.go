// Package bench is the load generator behind "xtomp bench". It measures any
// STOMP broker, or NATS, and checks every delivery while it does.
//
// [Run] runs scenarios, and [Compare] runs a fixed suite on several brokers
// side by side. To start xtomp or the bare write loop, both run the xtomp
// command, which any other program must have on its PATH.
package bench

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"xtomp/bench/internal/load"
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
}

// Run runs jobs one after another. It returns an error if any could not
// finish, or saw a message lost, repeated, reordered or damaged.
func Run(ctx context.Context, out Output, jobs ...Job) error {
	for _, job := range jobs {
		if err := job.check(); err != nil {
			return fmt.Errorf("%s: %w", job.Scenario.Name, err)
		}
	}
	if err := out.check(); err != nil {
		return err
	}
	defer reserveThreads()()

	all := report.New()
	var failures []error
	for _, job := range jobs {
		result := job.run(ctx, out)
		all.Results = append(all.Results, result)
		if result.Measured > 0 || result.Delivered > 0 || len(jobs) > 1 {
			report.WriteResult(out.table(), result)
		}
		if failure := result.Failure(); failure != "" {
			failures = append(failures, fmt.Errorf("%s: %s", job.Scenario.Name, failure))
		}
		if ctx.Err() != nil {
			break
		}
	}
	if len(jobs) > 1 {
		all.WriteSummary(out.table())
	}
	return errors.Join(append(failures, out.save(all))...)
}

func (j Job) check() error {
	if err := load.Validate(j.Scenario); err != nil {
		return err
	}
	if err := j.Broker.check(j.Scenario); err != nil {
		return err
	}
	return proc.NeedDescriptors(load.Connections(j.Scenario))
}

// run gives each job a fresh child, if it needs one, so that memory starts from nothing.
func (j Job) run(ctx context.Context, out Output) *load.Result {
	running, err := j.Broker.open(ctx, j.Scenario)
	if err != nil {
		return &load.Result{Scenario: j.Scenario, Broker: j.Broker.name(), Error: err.Error()}
	}
	defer running.close()
	return running.run(ctx, j.Scenario, j.Scenario.Name, out)
}

// reserveThreads lets publishers run while the reading loops sit in system
// calls, without waiting for the runtime to notice. It returns the undoing.
func reserveThreads() func() {
	before := runtime.GOMAXPROCS(0)
	runtime.GOMAXPROCS(before + 4)
	return func() { runtime.GOMAXPROCS(before) }
}
