package owner

import (
	"maps"
	"strconv"
	"sync/atomic"
	"testing"

	"xtomp/conf"
	"xtomp/dest"
	"xtomp/frame"
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// A countedLoop is a lone owner whose templates have stats on.
type countedLoop struct {
	*Owner
	t *testing.T
}

func newCountedLoop(t *testing.T) countedLoop {
	cfg, err := conf.Parse(`xtomp { server {
		destination { name /queue/*; min_delivery 1; stats on; } destination { name /topic/*; stats on; }
		destination { name sorted; min_delivery 1; filter on; filter_header kind; } } }`)
	if err != nil {
		t.Fatal(err)
	}
	o := New(Loop{
		Layout: route.Layout{Local: 1}, Port: mail.Connect([]func(){func() {}})[0],
		Memory: new(limits.Budget), Destinations: new(limits.Quota), MessageIDs: new(atomic.Uint64),
		Recovered: func(value any) *limits.Error {
			if value != nil {
				t.Fatal(value)
			}
			return nil
		},
	})
	o.Memory.SetLimit(cfg.MaxMemory)
	o.Destinations.SetLimit(cfg.MaxDestinations)
	o.Work.Run(o.Configure(route.NewSettings(cfg)))
	return countedLoop{o, t}
}

func (l countedLoop) settle() {
	for l.Port.Waiting() {
		l.Receive(l.Port.Receive())
	}
}

func (l countedLoop) send(name string, n int) {
	for range n {
		m := dest.Encode([]byte(name), &frame.Frame{Command: frame.Send})
		l.Inject(name, m)
	}
	l.settle()
}

func (l countedLoop) forget(queue string) {
	l.Purge(queue, func(int) {})
	l.settle()
}

func (l countedLoop) expectRecent(want map[string]uint64) {
	l.t.Helper()
	got := map[string]uint64{}
	l.SurveyStats(func(stats []Stat) {
		for _, s := range stats {
			got[s.Name] = s.Recent
		}
	})
	if l.settle(); !maps.Equal(got, want) {
		l.t.Fatalf("the report has %v, want %v", got, want)
	}
}

func TestRecentMessagesOutliveAForgottenDestination(t *testing.T) {
	const q = "/queue/a"
	l := newCountedLoop(t)
	l.send(q, 2)
	l.expectRecent(map[string]uint64{q: 2})

	l.send(q, 1)
	l.forget(q)
	l.send(q, 4)
	l.expectRecent(map[string]uint64{q: 5})
	l.expectRecent(map[string]uint64{q: 0})

	l.send(q, 1)
	l.forget(q)
	l.expectRecent(nil)
	l.send(q, 3)
	l.expectRecent(map[string]uint64{q: 3})
}

func TestRecentMessagesIncludeThoseThatNobodyHeard(t *testing.T) {
	l := newCountedLoop(t)
	l.send("/topic/a", 2)
	if _, _, err := l.Table.Join(dest.Join{Name: "/topic/a"}); err != nil {
		t.Fatal(err)
	}
	l.send("/topic/a", 1)
	l.expectRecent(map[string]uint64{"/topic/a": 3})
}

func TestTalliesOfForgottenNamesAreBounded(t *testing.T) {
	l := newCountedLoop(t)
	for i := range maxUnseen + 10 {
		l.send("/topic/"+strconv.Itoa(i), 1)
	}
	if n := len(l.tallies.byName); n != maxUnseen {
		t.Errorf("%d names are remembered, want %d", n, maxUnseen)
	}
	if l.expectRecent(nil); len(l.tallies.byName) > 0 {
		t.Errorf("%d names outlived the report", len(l.tallies.byName))
	}
}
