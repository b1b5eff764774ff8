package loop

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"xtomp/conf"
	"xtomp/dest"
	"xtomp/frame"
	"xtomp/loop/internal/dispatch"
	"xtomp/loop/internal/owner"
	"xtomp/loop/internal/route"
)

// stats is the state of the reports to /xtomp/stat.
type stats struct {
	reloaded chan struct{}
}

// The reports keep the original's field names.
type (
	destinationReport struct {
		Name        string `json:"dest"`
		Subscribers int    `json:"sz"`
		Depth       int    `json:"q"`
		Recent      uint64 `json:"Δ"`
		Messages    uint64 `json:"Σ"`
	}
	brokerReport struct {
		Connections int    `json:"sz"`
		Started     int64  `json:"up"`
		Opened      uint64 `json:"Σ"`
		Messages    uint64 `json:"Σµ"`
		Zero        int    `json:"m"`
	}
)

// startStats needs no hold on running: the loops outlive the workers.
func (b *Broker) startStats() {
	b.stats.reloaded = make(chan struct{}, 1)
	b.workers.Go(func() {
		last := time.Now()
		for {
			var due <-chan time.Time // nil unless someone wants reports, so that an idle broker sleeps
			if s := b.settings.Load(); slices.ContainsFunc(s.Destinations, func(d conf.Destination) bool { return d.Stats }) {
				due = time.After(s.StatsInterval - time.Since(last))
			}
			select {
			case last = <-due:
				b.reportStats()
			case <-b.stats.reloaded:
			case <-b.stopping.Done():
				return
			}
		}
	})
}

// reload must follow a change of the settings.
func (s *stats) reload() {
	select {
	case s.reloaded <- struct{}{}:
	default:
	}
}

func (b *Broker) reportStats() {
	found := slices.Concat(surveyLoops(b, func(d *dispatch.Dispatcher, done func([]owner.Stat)) { d.Owner().SurveyStats(done) })...)
	slices.SortFunc(found, func(a, b owner.Stat) int { return strings.Compare(a.Name, b.Name) })
	totals := b.totals()

	for some := range slices.Chunk(found, 256) {
		reports := make([]any, len(some))
		for i, s := range some {
			reports[i] = destinationReport{s.Name, s.Subscribers, s.Depth, s.Recent, s.Accepted}
		}
		if b.publishStats(reports...); b.stopping.Err() != nil {
			return
		}
	}
	b.publishStats(map[string]brokerReport{"cc": {
		Connections: totals.Connections, Started: totals.Started.Unix(), Opened: totals.Opened, Messages: totals.Accepted,
	}})
}

// publishStats waits for every loop, since no credit holds back the broker's own messages.
func (b *Broker) publishStats(reports ...any) {
	toLog := b.settings.Load().Kind(route.StatTopic) == ""
	var msgs []dest.Message
	for _, report := range reports {
		f := &frame.Frame{Command: frame.Send}
		f.Body, _ = json.Marshal(report) // numbers and strings cannot fail
		if toLog {
			b.log.Info().RawJSON("stat", f.Body).Msg("stats")
			continue
		}
		m := dest.Encode([]byte(route.StatTopic), f.Add("content-type", "application/json"))
		msgs = append(msgs, m)
	}
	b.tellLoops(func(d *dispatch.Dispatcher) {
		if d == b.group.Loops()[0] {
			for _, m := range msgs {
				d.Owner().Inject(route.StatTopic, m)
			}
		}
	})
}
