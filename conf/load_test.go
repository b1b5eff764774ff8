package conf

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
)

func read(t testing.TB, file string) string {
	t.Helper()
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func write(t *testing.T, name, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func load(t *testing.T, file string) (*Config, []string) {
	t.Helper()
	c, warnings, err := Load(file, nil)
	if err != nil {
		t.Fatal(err)
	}
	return c, warnings
}

func parse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse(text)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return c
}

func server(text string) string { return "xtomp { server { " + text + " } }" }

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}

func TestFormatsAgreeHoweverTheyAreSaved(t *testing.T) {
	want := base()
	want.LogLevel, want.Loops, want.WorkerConnections = "warn", 2, 5000
	want.Listen = []Listener{{Network: "tcp", Address: "127.0.0.1:7000"}, {Network: "unix", Address: "/run/shop.sock", Web: true}}
	want.Timeout, want.MaxMemory, want.HeartBeatGrace = 90*time.Second, 256<<20, 1.5
	want.Websockets, want.WebsocketsOrigin = true, []string{"https://shop.example", "https://admin.example"}
	want.Accounts = []Account{{Name: "Zoë", Passcode: "010 #1", Read: []string{"/topic/Prices.*", "/queue/orders"}}}
	prices, orders := NewDestination("/topic/Prices.*"), NewDestination("/queue/orders")
	prices.History, orders.MinDelivery, orders.Expiry = 10, 1, 2*time.Hour
	want.Destinations = []Destination{prices, orders}

	for _, name := range []string{"shop.conf", "shop.yaml", "shop.toml", "shop.json"} {
		text := read(t, "testdata/"+name)
		utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		for how, text := range map[string]string{
			"clean":    text,
			"notepad":  "\ufeff" + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\r\n"),
			"utf-16":   utf16,
			"capitals": strings.NewReplacer("websockets", "WebSockets", " on", " ON", "256m", "256MB").Replace(text),
		} {
			t.Run(name+"/"+how, func(t *testing.T) {
				got, warnings := load(t, write(t, name, text))
				equal(t, got, want)
				equal(t, len(warnings), 0)
			})
		}
	}
}

func TestDefaults(t *testing.T) {
	bare, warnings := load(t, "")
	bare.MaxMemory = Default().MaxMemory // which the cgroup may lower
	equal(t, bare, Default())
	equal(t, len(warnings), 0)
	equal(t, Embedded().Validate(), nil)

	want := Default()
	want.Websockets, want.AdminListen = false, ""
	equal(t, parse(t, ""), want)
}

func TestFlagsBeatVariablesWhichBeatTheFile(t *testing.T) {
	t.Setenv("XTOMP_LOOPS", "5")
	t.Setenv("XTOMP_MAX_MEMORY", "3g")
	t.Setenv("XTOMP_LISTEN", "[::1]:1, 127.0.0.1:2 web")
	t.Setenv("XTOMP_TIMEOUT", "")
	t.Setenv("XTOMP_CLUSTER_URL", "nats://a,nats://b")
	c, _, err := Load("testdata/shop.conf", map[string][]string{"loops": {"6"}})
	if err != nil {
		t.Fatal(err)
	}
	equal(t, c.Loops, 6)
	equal(t, c.MaxMemory, 3<<30)
	equal(t, c.Timeout, 90*time.Second)
	equal(t, c.Listen, []Listener{{Network: "tcp", Address: "[::1]:1"}, {Network: "tcp", Address: "127.0.0.1:2", Web: true}})
	equal(t, c.Cluster, &Cluster{URL: []string{"nats://a", "nats://b"}, Name: "xtomp", Replicas: 1, Storage: "file"})

	c, _ = load(t, "")
	equal(t, c.Loops, 5)
	equal(t, len(c.Listen), 2)
	equal(t, parse(t, "").Loops, 0)
}

func TestSpellings(t *testing.T) {
	for text, want := range map[string]string{
		"timeout 010":            "timeout 10s",
		"timeout 1h30m":          "timeout 90m",
		"timeout 1.5S":           "timeout 1500ms",
		"timeout '1d 1h'":        "timeout 25h",
		"secret_timeout 250":     "secret_timeout 250ms",
		"max_headers 010":        "max_headers 10",
		"max_memory 1.5GiB":      "max_memory 1536m",
		"heart_beat_read Never":  "heart_beat_read none",
		"compat Yes":             "compat on",
		"listen *:80 WEB":        "listen 80 web",
		"admin_listen 9":         "admin_listen 127.0.0.1:9",
		"read a.#; read b, c":    `read "a.#" b c`,
		`log_messages_dir 'a"b'`: `log_messages_dir "a\"b"`,
		"websockets_origin file:// https://a.example:443": "websockets_origin file:// https://a.example",
		"websockets_origin HTTPS://A.example/":            "websockets_origin https://a.example",
	} {
		if got := parse(t, server(text+";")).String(); !strings.Contains(got, " "+want+";\n") {
			t.Errorf("%s was not read as %s:\n%s", text, want, got)
		}
	}
}

func TestYAMLMayBeFlatAndUseAnchors(t *testing.T) {
	c, _ := load(t, write(t, "a.YML", `---
listen: localhost:1
login: no
passcode: 010
destination:
  - &queue {name: a, min_delivery: 1}
  - {<<: *queue, name: b}
---
`))
	equal(t, []string{c.Listen[0].Address, c.Login, c.Passcode, c.Destinations[1].Name}, []string{"localhost:1", "no", "010", "b"})
	equal(t, c.Destinations[1].MinDelivery, 1)
}

func TestOnlyFilesToReadAreRelativeToTheConfig(t *testing.T) {
	t.Setenv("XTOMP_SSL_CERTIFICATE_KEY", "key.pem")
	file := write(t, "a.conf", "pid a.pid; "+server("ssl_certificate tls/cert.pem;"))
	c, _ := load(t, file)
	equal(t, []string{c.SSLCertificate, c.SSLCertificateKey, c.PID}, []string{filepath.Join(filepath.Dir(file), "tls/cert.pem"), "key.pem", "a.pid"})
}

func TestEveryFieldHasADirective(t *testing.T) {
	c := parse(t, read(t, "testdata/everything.conf"))
	// These exclude what the file has.
	other := parse(t, server("cluster { url a; token t; } jwt { key k; }"))
	byURL := parse(t, server("jwt { jwks_url https://a.example; }"))

	allSet(t, *base(), *c)
	allSet(t, base().Limits, c.Limits)
	allSet(t, ClientLimits{}, c.ClientLimits)
	allSet(t, Listener{}, c.Listen...)
	allSet(t, Account{}, c.Accounts...)
	allSet(t, Fault{}, c.FaultRules...)
	allSet(t, NewDestination(""), c.Destinations...)
	allSet(t, *newCluster(), *c.Cluster, *other.Cluster)
	allSet(t, *NewJWT(), *c.JWT, *other.JWT, *byURL.JWT)
}

// allSet checks that each field differs from that of initial in one of the values.
func allSet[T any](t *testing.T, initial T, values ...T) {
	t.Helper()
	for field, was := range reflect.ValueOf(initial).Fields() {
		differs := func(v T) bool {
			return !reflect.DeepEqual(reflect.ValueOf(v).FieldByIndex(field.Index).Interface(), was.Interface())
		}
		if !slices.ContainsFunc(values, differs) {
			t.Errorf("nothing set %T.%s", initial, field.Name)
		}
	}
}

func TestPrintingLosesOnlySecrets(t *testing.T) {
	text := read(t, "testdata/everything.conf")
	hidden := regexp.MustCompile(`hush\d`).ReplaceAllString(text, "********")
	equal(t, parse(t, parse(t, text).String()), parse(t, hidden))
	equal(t, parse(t, Default().String()), Default())
}

func TestWarnings(t *testing.T) {
	for text, want := range map[string]string{
		"daemon off;\nworker_processes 2;":                  "daemon (line 1), worker_processes (line 2)",
		"# nothing":                                         "has no directives",
		server("listen 7000;"):                              "no authentication",
		server("login a; passcode b; secret c;"):            "both login and secret",
		server("max_memory 512;"):                           "max_memory 512 is less",
		server("max_memory 16m;"):                           "lower max_pending",
		server("read /topic/a.>;"):                          "use *",
		server("destination { name a; filter_header to; }"): "no filter on",
		server("destination { name a; max_deliveries 2; }"): "not a queue",
		server("destination { name a; filter on; filter_header to; filter_user on; }"): "nobody logs in",
		server(`account { name ann; passcode "{SHA}abc"; }`):                           `passcode of account "ann" looks like a {SHA} hash`,
		server(`admin_login a; admin_passcode "$apr1$a$b";`):                           "admin_passcode looks like a $apr1$ hash",
		server("jwt { secret short; }"):                                                "under 32 bytes",
		server("jwt { jwks_url http://a.example; }"):                                   "not https",
		server("publish_listen 7000;"):                                                 "may publish",
		server("sender_header user-id;"):                                               "nobody logs in",
		server("compat on; destination { name a; max_deliveries 2; }"):                 "",
		server("secret ********;"):                                                     "placeholder",
		server("ssl_client_certificate ca.pem;"):                                       "nothing is encrypted",
		server("listen 7000; login a; passcode bc;"):                                   "",
	} {
		_, warnings := load(t, write(t, "a.conf", text))
		if len(warnings) != min(len(want), 1) || !strings.Contains(strings.Join(warnings, ""), want) {
			t.Errorf("%s: got %q, want %q", text, warnings, want)
		}
	}

	t.Setenv("XTOMP_LOOP", "2")
	t.Setenv("XTOMP_PORT", "tcp://10.0.0.1:61613")
	_, warnings := load(t, "")
	equal(t, warnings, []string{"XTOMP_LOOP is ignored; did you mean XTOMP_LOOPS?"})
}

func TestExample(t *testing.T) {
	c, warnings := load(t, "../deploy/xtomp.conf")
	equal(t, len(warnings), 0)
	equal(t, len(c.Destinations), 3)

	uncommented := regexp.MustCompile(`(?m)^( *)#([a-z}]|    )`).ReplaceAllString(read(t, "../deploy/xtomp.conf"), "$1$2")
	equal(t, len(parse(t, uncommented).Destinations), 4)
}

func TestKubernetesManifest(t *testing.T) {
	var configMap struct{ Data map[string]string }
	equal(t, yaml.Unmarshal([]byte(read(t, "../deploy/kubernetes.yaml")), &configMap), nil)
	t.Setenv("XTOMP_ADMIN_PASSCODE", "from the secret")
	c, _ := load(t, write(t, "xtomp.conf", configMap.Data["xtomp.conf"]))
	equal(t, c.StateFile, "/var/lib/xtomp/xtomp.state")
}

func TestManual(t *testing.T) {
	manual := read(t, "../docs/configuration.md")
	for _, d := range catalogue {
		if !strings.Contains(manual, "`"+d.name+"`") {
			t.Errorf("the manual lacks %s", d.name)
		}
	}
	var examples []string
	for _, block := range regexp.MustCompile("(?s)```(nginx|yaml|toml|json)\n(.*?)```").FindAllStringSubmatch(manual, -1) {
		c, _ := load(t, write(t, "example."+block[1], block[2]))
		examples = append(examples, c.String())
	}
	equal(t, len(examples), 4)
	equal(t, len(slices.Compact(examples)), 1)
}

func FuzzParse(f *testing.F) {
	files, _ := filepath.Glob("testdata/*.*")
	for _, file := range files {
		f.Add(filepath.Ext(file), read(f, file))
	}
	located := regexp.MustCompile(`^/x\.\w+:[1-9]\d*: `)
	f.Fuzz(func(t *testing.T, ext, text string) {
		l := newLoader("/x." + string(formatOf(ext)))
		l.files.read = maxText // so that an include fails at its first byte
		err := l.read([]byte(text))
		if err == nil {
			err = l.build()
		}
		if err != nil {
			if !located.MatchString(err.Error()) {
				t.Fatalf("no line in %q", err)
			}
			return
		}
		printed := l.config.String()
		equal(t, parse(t, printed).String(), printed)
	})
}
