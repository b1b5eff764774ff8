package conf

import (
	"encoding/json"
	"net/netip"
	"strings"
	"testing"
	"time"
)

func TestFeaturesThatCouldNotWorkAreRefused(t *testing.T) {
	destination := func(text string) string { return "cluster { url a; } destination { name a; " + text + " }" }
	fault := func(text string) string { return "faults on; fault { " + text + " }" }
	for directives, want := range map[string]string{
		destination("priority on;"):                             "priority is for a queue, and this is a topic",
		destination("priority on; min_delivery 1; shared on;"):  "priority does not work with shared on",
		destination("presence on; shared on;"):                  "presence does not work with shared on",
		destination("presence on; min_delivery 1;"):             "presence is for a topic, and this is a queue",
		destination("last_value on; no_subscribers buffer;"):    "this is a held topic",
		destination("last_value_header k; min_delivery 2;"):     "this is a held topic",
		destination("last_value_header receipt;"):               "not passed on",
		destination("slow_consumer conflate; min_delivery 1;"):  "slow_consumer conflate is for a topic",
		destination("batch_interval 1s; min_delivery 1;"):       "batch_interval is for a topic",
		destination("max_bytes 1m; min_delivery 1; shared on;"): "max_bytes does not work with shared on",
		"destination { name /temp-queue/*; max_bytes 1m; }":     "does not work on temporary queues",
		"destination { name /temp-queue/*; presence on; }":      "this is a temporary queue",

		"dialect kafka;":                                         "must be one of activemq, rabbitmq",
		"exchange a topic;":                                      "needs dialect rabbitmq",
		"dialect rabbitmq; exchange a headers;":                  "must be one of topic, direct, fanout",
		"dialect rabbitmq; exchange amq.topic topic;":            "built in",
		"dialect rabbitmq; exchange a topic; exchange a direct;": "given twice",

		"jwt { issuer a; }":              "exactly one of",
		"jwt { secret hush; key a; }":    "exactly one of",
		"jwt { jwks_url a:hush@b; }":     "must be like https://",
		"jwt { secret -----BEGINhush; }": "holds a PEM key",
		"sender_header destination;":     "a meaning of its own",
		"sockjs /app;":                   "needs websockets on",
		"websockets on; sockjs app;":     "paths such as /app",
		"websockets_compress on;":        "needs websockets on",
		"listen 1 proxy_protocol;":       "needs set_real_ip_from",
		"listen 1 ipv6only=on;":          "needs an IPv6 address",
		"listen 1 backlog=many;":         "whole number",
		"set_real_ip_from 10.0.0.0/33;":  "addresses or networks",
		"listen 1; publish_listen 1;":    "also the address of listen",
		"publish_listen 1 ssl;":          "needs ssl_certificate",
		"admin_listen 1 ssl;":            "needs ssl_certificate",
		"admin_listen 1 web;":            "then perhaps ssl",
		"read a record 5;":               `lacks its closing ";"`,

		"record 5;":                                  "needs faults on",
		"fault { on send; do drop; }":                "needs faults on",
		fault("on send;"):                            "needs on and do",
		fault("on send; do delay;"):                  "needs latency or jitter",
		fault("on send; do throttle;"):               "needs rate",
		fault("on send; do drop; latency 1s;"):       "for do delay",
		fault("on send; do drop; rate 1;"):           "for do throttle",
		fault("on send; do drop; word a;"):           "for do error",
		fault("on deliver; do lose_receipt;"):        "has no receipt",
		fault("on connect; do drop; destination a;"): "cannot narrow",
		fault("on send; do drop; probability 50;"):   "at most 1",
		fault("on send; do drop; probability 0;"):    "above 0",
	} {
		_, err := Parse(server(directives))
		if err == nil || !strings.HasPrefix(err.Error(), "line 1: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v, want %q", directives, err, want)
		}
	}
}

func TestAccountReplacesOnlyTheLimitsThatItSets(t *testing.T) {
	c := parse(t, server(`max_frame_rate 5; max_byte_rate 1k; temp_queues off;
		account { name a; passcode p; }
		account { name b; passcode p; max_frame_rate unlimited; max_user_connections 2; temp_queues on; }`))
	equal(t, c.Accounts[0].Limits(c.ClientLimits), ClientLimits{MaxFrameRate: 5, MaxByteRate: 1024, NoTempQueues: true})
	equal(t, c.Accounts[1].Limits(c.ClientLimits), ClientLimits{MaxByteRate: 1024, MaxUserConnections: 2})
}

func TestVariablesAloneSetUpTokensAndADialect(t *testing.T) {
	t.Setenv("XTOMP_JWT_JWKS_URL", "https://ann:hush@a.example/keys?key=hush")
	t.Setenv("XTOMP_EXCHANGE", "a topic, b Fanout")
	t.Setenv("XTOMP_SET_REAL_IP_FROM", "10.1.2.3/8, ::1")
	c, warnings, err := Load("", map[string][]string{"dialect": {"RabbitMQ"}})
	if err != nil {
		t.Fatal(err)
	}
	equal(t, len(warnings), 0)
	equal(t, []any{c.Dialect, c.Compat, c.Exchanges, c.JWT.UserClaim}, []any{"rabbitmq", true, []Exchange{{"a", "topic"}, {"b", "fanout"}}, "sub"})
	equal(t, c.SetRealIPFrom, []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("::1/128")})
	if printed := c.String(); !strings.Contains(printed, " jwks_url https://ann:********@a.example/keys?********;") {
		t.Errorf("it prints as\n%s", printed)
	}
}

func TestFaultReadsTheSameInEveryFormat(t *testing.T) {
	const object = `{"on": "send", "destination": "/queue/*", "do": "delay", "latency": "200ms", "probability": 0.5}`
	want := Fault{On: "send", Destination: "/queue/*", Do: "delay", Latency: 200 * time.Millisecond, Probability: 0.5}
	for name, text := range map[string]string{
		"a.json": `{"faults": true, "fault": [` + object + `]}`,
		"a.yaml": "faults: on\nfault:\n- {on: send, destination: /queue/*, do: delay, latency: 200ms, probability: 0.5}",
		"a.toml": "faults = true\n[[fault]]\non = 'send'\ndestination = '/queue/*'\ndo = 'delay'\nlatency = '200ms'\nprobability = 0.5",
	} {
		c, _ := load(t, write(t, name, text))
		equal(t, c.FaultRules, []Fault{want})
	}
	var alone Fault
	equal(t, json.Unmarshal([]byte(object), &alone), nil)
	equal(t, alone, want)
}

// The files in testdata/released are as the first release took and printed them. They never change.
func TestReleasedConfigsKeepTheirMeaning(t *testing.T) {
	for _, name := range []string{"everything", "plain-words"} {
		c, _ := load(t, "testdata/released/"+name+".conf")
		rest := c.String()
		for line := range strings.Lines(read(t, "testdata/released/"+name+".printed")) {
			var found bool
			if _, rest, found = strings.Cut(strings.ReplaceAll(rest, `"`, ""), strings.ReplaceAll(line, `"`, "")); !found {
				t.Fatalf("%s lost %q:\n%s", name, line, c)
			}
		}
	}
}
