package conf

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// writeAll writes names and texts in turn, and returns the path of the first.
func writeAll(t *testing.T, files ...string) string {
	t.Helper()
	folder := filepath.Join(t.TempDir(), "not[a]glob*")
	for i := 0; i < len(files); i += 2 {
		file := filepath.Join(folder, files[i])
		if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(folder, files[0])
}

func TestIncludeFollowsNginx(t *testing.T) {
	c, warnings := load(t, writeAll(t,
		"main.conf", "include top; "+server("Include d/*; include none/*.conf;"),
		"top", "\ufeffloops 3;\r\ndaemon off;",
		"d/2.yaml", "destination: {name: b, include: queue.conf}",
		"d/1.conf", "destination { name a; include queue.conf; }",
		"d/.1.conf.swp", "\x00",
		"queue.conf", "min_delivery 1;",
	))
	a, b := NewDestination("a"), NewDestination("b")
	a.MinDelivery, b.MinDelivery = 1, 1
	equal(t, c.Destinations, []Destination{a, b})
	equal(t, c.Loops, 3)
	if len(warnings) != 1 || !strings.Contains(warnings[0], "/top:2)") {
		t.Errorf("the warnings are %q", warnings)
	}
}

func TestMistakesInAnIncludeNameTheirFile(t *testing.T) {
	for want, files := range map[string][]string{
		"/b:2: unknown directive":           {"a", "include b;", "b", "\nloop 2;"},
		"/b:1: this block has no closing":   {"a", "include b;", "b", "events {"},
		"/b:1: filter needs filter_header":  {"a", server("include b;"), "b", "destination { name a; filter on; }"},
		"/b:1: loops is already given at /": {"a", "loops 1; include b;", "b", "loops 2;"},
		"/a:2: include: stat ":              {"a", "\ninclude b;"},
		"/a:1: include has a malformed":     {"a", "include [;"},
		"/a:1: include needs a value":       {"a", "include;"},
		"/b is not a regular file":          {"a", "include b;", "b/c", ""},
		"/a includes itself":                {"a", "include *;"},
		"/b includes itself":                {"a", "include b;", "b", "include c;", "c", "include b;"},
		"with all that it includes":         {"a", strings.Repeat("include b;", 17), "b", "#" + strings.Repeat(" ", 1<<20)},
	} {
		if _, _, err := Load(writeAll(t, files...), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := Parse("include a;"); err == nil || err.Error() != "line 1: include works only in a file" {
		t.Errorf("got %v", err)
	}
}

func TestFormsOfTheOriginal(t *testing.T) {
	c, warnings := load(t, write(t, "a.conf", `error_log stderr warn; error_log a.log;
		events { use epoll; }
		xtomp {
			timeout 1s; max_headers 5; read a; destination { name a; }
			server { timeout 2s; read b; destination { name b; } listen [::1]:1 backlog=9 ipv6only=on reuseport; }
			max_subscriptions 6;
		}`))
	equal(t, []any{c.ErrorLog, c.LogLevel, c.MoreErrorLogs}, []any{"stderr", "warn", []Log{{"a.log", "info"}}})
	equal(t, []any{c.Timeout, c.MaxHeaders, c.MaxSubscriptions, c.Read, len(c.Destinations)}, []any{2 * time.Second, 5, 6, []string{"b"}, 2})
	equal(t, c.Listen, []Listener{{Network: "tcp", Address: "[::1]:1", Backlog: 9, IPv6Only: true}})
	if len(warnings) != 1 || !strings.HasSuffix(warnings[0], "use (line 2), listen's reuseport (line 5)") {
		t.Errorf("the warnings are %q", warnings)
	}
}
