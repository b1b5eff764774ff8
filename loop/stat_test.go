package loop_test

import (
	"fmt"
	"strings"
	"testing"

	"xtomp/internal/stomptest"
)

// statsEvery has stats on one name and one template. An hour means no report.
func statsEvery(interval string) string {
	return "stats_interval " + interval + `; destination { name /xtomp/stat; } destination { name silent; }
		destination { name news; stats on; } destination { name /queue/*; min_delivery 1; stats on; }`
}

func TestStatsReportDestinationsThenTheBroker(t *testing.T) {
	b := stomptest.Start(t, statsEvery("1h"))
	c := b.Connect().Subscribe("0", "/xtomp/stat")
	other := b.Connect().Subscribe("0", "news")
	other.SendEach(`/queue/"a"`, "1", "2")
	other.Send("silent", "3")
	totals, err := b.Totals()
	stomptest.Must(t, err)

	stomptest.Must(t, b.Reload(stomptest.Config(t, statsEvery("20ms"))))
	c.Message(`{"dest":"/queue/\"a\"","sz":0,"q":2,"Δ":2,"Σ":2}`, "content-type:application/json")
	c.Message(`{"dest":"news","sz":1,"q":0,"Δ":0,"Σ":0}`)
	c.Message(fmt.Sprintf(`{"cc":{"sz":2,"up":%d,"Σ":2,"Σµ":3,"m":0}}`, totals.Started.Unix()))
	c.Message(`{"dest":"/queue/\"a\"","sz":0,"q":2,"Δ":0,"Σ":2}`)

	other.Send(`/queue/"a"`, "4")
	for !strings.HasSuffix(c.Next("MESSAGE").Body, `"q":3,"Δ":1,"Σ":3}`) {
		continue
	}
}

func TestStatsGoToTheLogWithoutTheirTopic(t *testing.T) {
	const directives = "stats_interval 5ms; destination { name news; stats %s; }"
	b := stomptest.Start(t, fmt.Sprintf(directives, "off"))
	b.Connect().Send("news", "x")
	stomptest.Must(t, b.Reload(stomptest.Config(t, fmt.Sprintf(directives, "on"))))
	if first := b.Log.Await(`"stat":`)["stat"]; fmt.Sprint(first) != "map[dest:news q:0 sz:0 Δ:1 Σ:1]" {
		t.Errorf("the first report is %v", first)
	}
	b.Log.Await(`"stat":{"cc"`)
}
