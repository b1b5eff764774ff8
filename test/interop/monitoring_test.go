//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"xtomp/internal/admin"
	"xtomp/internal/stomptest"
	"xtomp/internal/uplink"
)

const monitoring = "../../deploy/monitoring/"

func promtool(t *testing.T, input []byte, args ...string) {
	t.Helper()
	cmd := exec.Command("promtool", args...)
	cmd.Stdin = bytes.NewReader(input)
	if said, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, said)
	}
}

func TestAlertRulesFire(t *testing.T) {
	t.Parallel()
	promtool(t, nil, "test", "rules", monitoring+"alerts_test.yml")
}

// Grafana is not run. Its queries are checked as if they were recording rules.
func TestDashboardQueriesParse(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(monitoring + "dashboard.json")
	must(t, err)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal(text, &dashboard))
	var rules []any
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			expr := strings.ReplaceAll(target.Expr, "$__rate_interval", "1m")
			rules = append(rules, map[string]string{"record": "query", "expr": expr})
		}
	}
	if len(rules) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	text, err = json.Marshal(map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}})
	must(t, err)
	file := filepath.Join(t.TempDir(), "rules.yml")
	must(t, os.WriteFile(file, text, 0o600))
	promtool(t, nil, "check", "rules", "--lint=none", file)
}

func TestMonitoringUsesMetricsThatExist(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "destination { name jobs; min_delivery 1; stats on; }")
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	clustered := func() (uplink.Status, bool) { return uplink.Status{}, true }
	defer admin.Serve(l, b.Broker, clustered, b.Config, zerolog.Nop()).Close()
	response, err := http.Get("http://" + l.Addr().String() + "/metrics")
	must(t, err)
	defer response.Body.Close()
	scrape, err := io.ReadAll(response.Body)
	must(t, err)
	promtool(t, scrape, "check", "metrics")

	for _, file := range []string{"alerts.yml", "dashboard.json"} {
		text, err := os.ReadFile(monitoring + file)
		must(t, err)
		for _, name := range regexp.MustCompile(`xtomp_\w+`).FindAllString(string(text), -1) {
			if !bytes.Contains(scrape, []byte("# TYPE "+name+" ")) {
				t.Errorf("%s uses %s, which the broker does not export", file, name)
			}
		}
	}
}
