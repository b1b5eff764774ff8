package conf

import (
	"strings"
	"testing"
)

// Each case's secret, if it has one, contains "hush".
func TestMistakesNameFileLineAndCause(t *testing.T) {
	in := func(text string) string { return "xtomp { server {\n" + text + "\n} }" }
	dest := func(text string) string { return in("destination { name a;\n" + text + " }") }
	for _, tc := range []struct{ text, want string }{
		{"\nloop 2;", `a.conf:2: unknown directive "loop"; did you mean "loops"?`},
		{in("max_mesages 2;"), `a.conf:2: unknown directive "max_mesages"; did you mean "max_messages", which belongs in xtomp > server > destination?`},
		{in("origin *;"), `a.conf:2: unknown directive "origin"; did you mean "websockets_origin"?`},
		{"listen 1;", "a.conf:1: listen belongs in xtomp > server, not at the top level"},
		{"loops 1;\nloops 1;", "a.conf:2: loops is already given on line 1"},
		{"xtomp { server {}\nserver {} }", "a.conf:2: server is already given on line 1"},
		{"\nxtomp { server { }", `a.conf:2: this block has no closing "}"`},
		{"events {}\n}", `a.conf:2: this "}" closes no block`},
		{"loops 1\n\n", `a.conf:1: a ";" is missing`},
		{"// note\nloops 1;", `a.conf:1: expected a directive's name; a comment begins with "#"`},
		{"# caf\xe9\npid caf\xe9;", "a.conf:2: this is not UTF-8"},
		{strings.Repeat("a {", 99), "a.conf:1: nested too deeply"},
		{"error_log stderr loud;", "a.conf:1: error_log level must be one of"},
		{"error_log debug;", "a.conf:1: error_log needs a target before the level"},
		{"error_log syslog:tag=a;", "a.conf:1: error_log needs a syslog server"},
		{in("account { name u; passcode p; read a write b; }"), `a.conf:2: read lacks its closing ";"`},
		{in("read a\nwrite b;"), `a.conf:2: read lacks its closing ";"`},
		{in("destination a { }"), "a.conf:2: destination must be a block, with its name inside"},
		{in("passcode hush hush;"), "a.conf:2: passcode takes one value"},
		{in("passcode a;hush;"), "a.conf:2: an unknown directive follows a secret"},
		{in("passcode=hush;"), `a.conf:2: passcode has "=" stuck to it`},
		{in("passcode \"hush;"), "a.conf:2: this quote is never closed"},
		{in("passcode “hush”;"), "a.conf:2: curly quotes"},
		{in("passcode '';"), "a.conf:2: passcode needs a value"},
		{in("passcode hush;"), "a.conf:2: passcode needs login"},
		{in("max_headers 1025;"), "a.conf:2: max_headers must be at most 1024"},
		{in("max_headers 99999999999999999999;"), "a.conf:2: max_headers must be at most 1024"},
		{in("max_headers unlimited;"), "a.conf:2: max_headers must be a whole number"},
		{in("max_header_size 2m;"), "a.conf:2: max_header_size must be at most 1m"},
		{in("max_memory 1,5g;"), "a.conf:2: max_memory must be a size"},
		{in("timeout 0;"), "a.conf:2: timeout must be more than 0"},
		{in("timeout 1M;"), "a.conf:2: timeout ends in"},
		{in("heart_beat_grace NaN;"), "a.conf:2: heart_beat_grace must be from 1 to 100"},
		{in("heart_beat_write_max 1ms;"), "a.conf:2: heart_beat_write_max is below"},
		{in("compat maybe;"), "a.conf:2: compat must be on or off"},
		{in("listen 70000;"), "a.conf:2: listen needs a port from 0 to 65535"},
		{in("listen localhost;"), "a.conf:2: listen must be an address"},
		{in("listen 1;\nlisten *:1;"), "a.conf:3: listen 1 is given twice"},
		{in("listen 1 ssl;\nlisten 2;"), "a.conf:2: listen 1 ssl needs ssl_certificate"},
		{in("admin_listen 0.0.0.0:1;"), "a.conf:2: admin_listen 0.0.0.0:1 is beyond loopback"},
		{in("websockets_origin a.example;"), "a.conf:2: websockets_origin must list origins"},
		{in("account { name a; }"), "a.conf:2: an account needs a name and a passcode"},
		{in("cluster { }"), "a.conf:2: a cluster needs a url"},
		{in("cluster { url nats://a:hush/x@b; }"), "a.conf:2: url must be like"},
		{in("destination { }"), "a.conf:2: a destination needs a name"},
		{in("destination { name a.*.b; }"), "a.conf:2: name may have only one wildcard"},
		{in("destination { name " + strings.Repeat("a", 257) + "; }"), "a.conf:2: name must be at most 256"},
		{dest("} destination { name a;"), `a.conf:3: name "a" belongs to an earlier destination`},
		{dest("max_message_size 257m;"), "a.conf:3: max_message_size must be at most 256m"},
		{dest("slow_consumer wait;"), `a.conf:3: slow_consumer must be one of pace, disconnect, drop, conflate, not "wait"`},
		{dest("min_delivery 1; history 1;"), "a.conf:3: history is for topics"},
		{dest("filter on;"), "a.conf:3: filter needs filter_header"},
		{dest("filter_user on;"), "a.conf:3: filter_user needs filter on"},
		{dest("dead_letter b;"), `a.conf:3: dead_letter "b" matches no destination`},
		{dest("dead_letter a.>;"), "a.conf:3: dead_letter must name one destination"},
		{dest("shared on;"), "a.conf:3: shared needs a cluster block"},

		{"pid: a\nloops: abc", "a.yaml:2: loops must be a whole number"},
		{"loops: 1\nLoops: 2", "a.yaml:2: loops is already given on line 1"},
		{"xtomp:\n\tserver:", "a.yaml:2: invalid YAML"},
		{"login: a\npasscode: *hush", "a.yaml:2: unknown YAML alias"},
		{"login: a\npasscode: !hush x", "a.yaml:2: YAML tags"},
		{"login: a\npasscode: #hush", "a.yaml:2: passcode needs a value"},
		{"loops:\u00a01", `a.yaml:1: expected lines of the form "key: value"; note the no-break space on line 1`},
		{"login: ' a'", "a.yaml:1: login must not begin or end with a space"},
		{"read: []", "a.yaml:1: read needs a value"},
		{"loops: 1\n---\npid: a", "a.yaml:2: a second YAML document"},
		{"xtomp: &a {server: *a}", "a.yaml:1: nested too deeply"},
		{"destination:\n- name: a\n- name: b\n  filter: on", "a.yaml:4: filter needs filter_header"},

		{"\n[server]\ntimeout = 60s", "a.toml:3: invalid TOML"},
		{"\npasscode = hush", "a.toml:2: invalid TOML"},
		{"\nloops = 010", "a.toml:2: invalid TOML"},
		{"[[destination]]\nname = 'a'\nloops = 1", "a.toml:3: loops belongs at the top level"},
		{"listen = [\n1,\n'x']", "a.toml:3: listen must be an address"},

		{"{\n\"loops\": 1,\n}", "a.json:3: invalid JSON"},
		{"{\n\"passcode\": hush}", "a.json:2: invalid JSON"},
		{"{\"loops\": 1,\n\"loops\": 2}", "a.json:2: loops is already given on line 1"},
		{"{\n\"loops\": {}}", "a.json:2: loops takes a value, not a block"},
		{"[]", "a.json:1: expected one JSON object"},
	} {
		name, _, _ := strings.Cut(tc.want, ":")
		_, _, err := Load(write(t, name, tc.text), nil)
		if err == nil || !strings.Contains(err.Error(), "/"+tc.want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s\n got: %v\nwant: %s", tc.text, err, tc.want)
		}
	}
}

func TestMistakesNameTheirVariableOrFlag(t *testing.T) {
	t.Setenv("XTOMP_LOOPS", "-1")
	_, _, err := Load("", nil)
	equal(t, err.Error(), "XTOMP_LOOPS: loops must be at least 0")

	_, _, err = Load("", map[string][]string{"loops": {"1"}, "listen": {"1", "99999"}})
	equal(t, err.Error(), "--listen: listen needs a port from 0 to 65535")
}

func TestValidateChecksWhatCodeSets(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		"error_log needs a target":                              func(c *Config) { *c = Config{} },
		"listen needs at least one address":                     func(c *Config) { c.Listen = nil },
		"max_headers must be at most 1024":                      func(c *Config) { c.MaxHeaders = 2000 },
		`destination "memtop": max_messages must be at least 1`: func(c *Config) { c.Destinations[0] = Destination{Name: "memtop"} },
	} {
		c := Embedded()
		spoil(c)
		if err := c.Validate(); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestSettingsThatCouldNeverWorkAreRefused(t *testing.T) {
	for directives, want := range map[string]string{
		`login a; passcode "$2a$10$short";`:                                   "not a whole one",
		`admin_login a; admin_passcode "$2a$10$short";`:                       "not a whole one",
		`account { name a; passcode "$2a$10$short"; }`:                        "not a whole one",
		"websockets_origin https://*.example.org;":                            "compared whole",
		"destination { name a; filter on; filter_header receipt; }":           "not passed on",
		"destination { name /temp-queue/a; }":                                 "are the broker's",
		"destination { name /*; min_delivery 1; dead_letter /temp-queue/a; }": "are the broker's",
	} {
		if _, err := Parse(server(directives)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", directives, err, want)
		}
	}
}
