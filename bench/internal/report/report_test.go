package report

import (
	"encoding/xml"
	"strings"
	"testing"
	"time"

	"xtomp/bench/internal/load"
)

func TestFiguresReadWell(t *testing.T) {
	for got, want := range map[string]string{
		quantity(0):                     "0",
		quantity(999.7):                 "1.00k",
		quantity(12_345_678):            "12.3M",
		span(999900 * time.Microsecond): "1.00 s",
		span(1500.0):                    "1.50 µs",
		size(-2048.0):                   "-2.05 kB",
		whole(1234567):                  "1,234,567",
		figure(0.0123):                  "0.0123",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func compared() *Report {
	s := load.Scenario{Kind: load.Fanout, Name: "wide", Publishers: 1, Subscribers: 1000, Size: 128}
	r := New()
	run := func(broker string, rate float64, p99 time.Duration, lost uint64) {
		r.Results = append(r.Results, &load.Result{Scenario: s, Broker: broker, Rate: rate, Latency: &load.Latency{P99: p99}, Faults: load.Faults{Lost: lost}})
	}
	run("xtomp", 900, 4, 0)
	run("xtomp", 100, 4, 0)
	run("xtomp", 800, 4, 0)
	run("nats", 70, 5, 0)
	run("nats", 90, 5, 0)
	run("nats", 5000, 5, 1)

	c := &Comparison{Rounds: 3, Peers: []Peer{{Name: "xtomp"}, {Name: "nats"}, {Name: "activemq", Skipped: "not installed"}}}
	c.AddWorkload(s, "", []Metric{Rate, P99}, r.Results)
	c.AddTarget(Target{Workload: "wide", Of: Measure{"xtomp", Rate}, To: Measure{"nats", Rate}, Bound: 10})
	c.AddTarget(Target{Workload: "wide", Of: Measure{"xtomp", P99}, To: Measure{"nats", P99}, Bound: 0.5})
	c.AddTarget(Target{Workload: "wide", Of: Measure{"xtomp", Rate}, To: Measure{"activemq", Rate}, Bound: 30})
	r.Comparison = c
	return r
}

func TestComparisonJudgesMediansOfSoundRuns(t *testing.T) {
	var out strings.Builder
	r := compared()
	r.WriteComparison(&out)
	text := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{
		"xtomp 800 deliveries/s 100 to 900",
		"nats 80.0 deliveries/s 70.0 to 90.0 (1 of 3 runs failed)",
		"xtomp's is 0.800 times this",
		"wide deliveries/s 800 nats 80.0 10.0 ahead",
		"activemq - skipped: not installed",
		"FAILED: wide on nats: the broker broke a promise: 1 lost",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in:\n%s", want, &out)
		}
	}
	if got := r.Comparison.Targets; len(got) != 2 || got[0].Ratio != 10 || !got[0].Met || got[1].Ratio != 0.8 || got[1].Met {
		t.Errorf("the targets are %+v", got)
	}
}

func TestSVGIsWellFormed(t *testing.T) {
	var out strings.Builder
	if err := compared().WriteSVG(&out); err != nil {
		t.Fatal(err)
	}
	var svg struct {
		Text []string `xml:"text"`
	}
	if err := xml.Unmarshal([]byte(out.String()), &svg); err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(svg.Text[3:], " "); got != "xtomp 800 NATS 80.0" {
		t.Errorf("the bars say %q", got)
	}
}

func TestHTMLKeepsTextAsText(t *testing.T) {
	const markup = "<script>alert(1)</script>"
	r := New()
	r.Results = append(r.Results, &load.Result{
		Scenario: load.Scenario{Name: markup}, Broker: markup, Unit: markup, Error: markup,
		Latency: &load.Latency{}, Cost: &load.Cost{}, Samples: []load.Sample{{At: 1}, {At: 2}},
	})
	var out strings.Builder
	if err := r.WriteHTML(&out); err != nil {
		t.Fatal(err)
	}
	if page := out.String(); strings.Contains(page, "<script") || strings.Contains(page, "NaN") || strings.Count(page, "<svg") != 3 {
		t.Errorf("got:\n%s", page)
	}
}

func TestComparisonGivesAPeerItsBestVariantAndNamesALoss(t *testing.T) {
	r := rounds(100, 90, 300, 900)
	for i, broker := range [][2]string{{"activemq", "stomp+nio"}, {"activemq", "stomp"}, {"bare"}} {
		r.Results[i+1].Broker, r.Results[i+1].Variant = broker[0], broker[1]
	}
	c := &Comparison{Peers: []Peer{{Name: "xtomp"}, {Name: "bare"}, {Name: "activemq"}}}
	c.AddWorkload(r.Results[0].Scenario, "", []Metric{Rate}, r.Results)
	if got := strings.Join(c.standings()[1], " "); got != "wide deliveries/s 100 activemq stomp 300 0.333 BEHIND" {
		t.Errorf("got %q", got)
	}
}

func TestRampIsDrawnEvenFromOneStep(t *testing.T) {
	r := New()
	r.Ramps = []*Ramp{{Name: "wide", Of: "rate", Knee: 100}}
	r.Ramps[0].Add(100, &load.Result{Latency: &load.Latency{P50: 1000, P99: 1000}})
	var out strings.Builder
	if err := r.WriteHTML(&out); err != nil {
		t.Fatal(err)
	}
	if page := out.String(); strings.Contains(page, "NaN") || strings.Count(page, "<polyline") != 2 {
		t.Errorf("got:\n%s", page)
	}
}
