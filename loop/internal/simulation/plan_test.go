package simulation

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"xtomp/conf"
)

// A plan is what a seed decides before anything happens.
type plan struct {
	loops, clients, steps int
	ahead                 int // how many bytes a client may send beyond what the broker has read
	maxPending            int
	maxDestinations       int
	tight                 bool // max_memory is tiny
	impatient             bool // timeout is short
	compat, passwords     bool
	dialect               string
	rated                 bool  // connections have rate limits
	magnify               uint8 // see [work.Meter]
	shutdown              bool  // the run ends with the broker's stop
	restart               bool  // the broker is stopped and started, through a state file
	clustered, outages    bool  // there is a link, and it breaks
	// names are the few destinations in use, so that clients meet each other.
	names []string
}

const (
	historyLength       = 12
	holdFor             = 2 // deliveries
	dedupWindow         = 2 * time.Second
	longestIdle         = 5 * time.Hour
	deadLetters         = "/dead/letters"
	frameRate, byteRate = 20, 20 << 10
	replyQueue          = "/temp-queue/replies"
)

// kinds has the rule for each directory of destinations.
var kinds = map[string]string{
	"/topic/":   "",
	"/pace/":    "slow_consumer pace;",
	"/drop/":    "slow_consumer drop;",
	"/cut/":     "slow_consumer disconnect;",
	"/filter/":  "filter on; filter_header colour;",
	"/held/":    fmt.Sprintf("min_delivery %d; max_messages 30;", holdFor),
	"/history/": fmt.Sprintf("history %d; expiry 1h;", historyLength),
	"/log/":     fmt.Sprintf("history %d; expiry 1h; filter on; filter_header colour;", historyLength),
	"/dedup/":   fmt.Sprintf("dedup_window %v;", dedupWindow),
	"/queue/":   "min_delivery 1;",
	"/small/":   "min_delivery 1; max_messages 8;",
	"/sorted/":  "min_delivery 1; filter on; filter_header colour;",
	"/once/":    fmt.Sprintf("min_delivery 1; max_messages 20; dedup_window %v;", dedupWindow),
	"/fragile/": "min_delivery 1; max_deliveries 3; expiry 3s; dead_letter " + deadLetters + ";",
	"/dead/":    "min_delivery 1;",
	"/urgent/":  "min_delivery 1; priority on;",
	"/grouped/": "min_delivery 1;",
	"/sole/":    "min_delivery 1;",
	"/due/":     "min_delivery 1;",
	"/later/":   "",
	"/brief/":   "max_messages 5;",
	"/room/":    "presence on;",
	"/latest/":  "last_value_header colour; expiry 1h;",
	"/stale/":   "slow_consumer conflate;",
	"/ticker/":  "slow_consumer conflate; last_value_header colour; expiry 1h; batch_interval 30ms;",
	"/batched/": "batch_interval 30ms;",
	"/board/":   "shared on; last_value on; expiry 1h;",
	"/wide/":    "shared on;",
	"/jobs/":    "shared on; min_delivery 1;",
	"/few/":     "shared on; min_delivery 1; max_messages 8;",
	"/inbox/":   "shared on; min_delivery 1; filter on; filter_header colour;",
}

var (
	directories = []string{
		"/topic/", "/pace/", "/pace/", "/drop/", "/cut/", "/filter/", "/held/", "/history/", "/log/", "/dedup/",
		"/queue/", "/queue/", "/small/", "/small/", "/sorted/", "/once/", "/fragile/", "/fragile/",
		"/topic/", "/urgent/", "/grouped/", "/sole/", "/due/", "/later/", "/brief/", "/room/", "/latest/", "/stale/", "/ticker/", "/batched/",
	}
	sharedDirectories = []string{"/wide/", "/wide/", "/jobs/", "/jobs/", "/few/", "/inbox/", "/board/"}
	colours           = []string{"red", "blue"}
)

func directory(name string) string { return name[:strings.LastIndexByte(name, '/')+1] }
func has(name, directive string) bool {
	return strings.Contains(kinds[directory(name)], directive)
}
func isQueue(name string) bool  { return has(name, "min_delivery 1;") }
func isShared(name string) bool { return has(name, "shared on") }

func in(name string, directories ...string) bool {
	return slices.Contains(directories, directory(name))
}

// jms and amqp report whether ActiveMQ's headers are honoured, and RabbitMQ's.
func (p *plan) jms() bool  { return p.compat && p.dialect != "rabbitmq" }
func (p *plan) amqp() bool { return p.compat && p.dialect != "activemq" }

// cramped reports whether the broker may have no room for what it makes by itself.
func (p *plan) cramped() bool { return p.tight || p.maxDestinations < 100 }

// family returns the name that all destinations with one order share.
func family(name string) string {
	if isQueue(name) {
		return name
	}
	first, _, _ := strings.Cut(name, ".")
	return first
}

func newPlan(r *rand.Rand) plan {
	p := plan{
		loops:           pick(r, 1, 2, 2, 3, 4, 5, 8),
		clients:         2 + r.IntN(9),
		steps:           pick(r, 300, 1000, 2000),
		ahead:           pick(r, 0, 0, 500, 16<<10),
		maxPending:      pick(r, 1<<10, 4<<10, 32<<10, 32<<20),
		maxDestinations: pick(r, 3, 1000, 1000, 1000, 1000, 1000),
		tight:           r.IntN(5) == 0,
		impatient:       r.IntN(8) == 0,
		compat:          r.IntN(4) > 0,
		rated:           r.IntN(8) == 0,
		magnify:         pick[uint8](r, 0, 0, 6, 10),
		restart:         r.IntN(5) == 0,
		passwords:       r.IntN(40) == 0,
		shutdown:        r.IntN(8) == 0,
		clustered:       r.IntN(3) == 0,
		outages:         r.IntN(2) == 0,
	}
	if p.compat {
		p.dialect = pick(r, "", "", "", "activemq", "rabbitmq")
	}
	for range 1 + r.IntN(4) {
		dir := pick(r, directories...)
		if p.clustered && r.IntN(4) > 0 {
			dir = pick(r, sharedDirectories...)
		}
		for range 1 + r.IntN(3) {
			p.names = append(p.names, dir+pick(r, "a", "a.x", "a.y", "a.x.z", "b.x", "c"))
		}
	}
	slices.Sort(p.names)
	p.names = slices.Compact(p.names)
	return p
}

// passwordHash is bcrypt's cheapest hash of "secret".
const passwordHash = "$2a$04$5LVkdMG9oTBM3unOpYpAnO2IbYf/fGv6rUG7A27gMUrgf5yyeb1ji"

var commonConfig = sync.OnceValue(func() *conf.Config {
	text := "xtomp { server { listen 127.0.0.1:0; websockets on; websockets_compress on; pace_timeout 200ms; cluster { url nats://127.0.0.1:1; }\n"
	for _, dir := range slices.Sorted(maps.Keys(kinds)) {
		text += fmt.Sprintf("destination { name %s*; log_messages on; max_message_size 48k; %s }\n", dir, kinds[dir])
	}
	cfg, err := conf.Parse(text + "} }")
	if err != nil {
		panic(err)
	}
	return cfg
})

// config returns the plan's configuration. Reloads vary the arguments.
func (p *plan) config(maxPending int, keepWebOut bool) *conf.Config {
	cfg := *commonConfig()
	cfg.Destinations = slices.Clone(cfg.Destinations)
	if !p.clustered {
		cfg.Cluster = nil
		cfg.Destinations = slices.DeleteFunc(cfg.Destinations, func(d conf.Destination) bool { return d.Shared })
	}
	for i, d := range cfg.Destinations {
		cfg.Destinations[i].WebReadBlock = keepWebOut && d.Name == "/cut/*"
		if p.dialect == "rabbitmq" && d.MinDelivery == 1 {
			cfg.Destinations[i].IdleExpiry = longestIdle // or its empty queues would stay for ever
		}
	}
	if p.passwords {
		cfg.Accounts = []conf.Account{{Name: "user", Passcode: passwordHash}}
	}
	// Some of these are smaller than a file may say, so that short runs reach them.
	cfg.Loops, cfg.Compat, cfg.MaxPending, cfg.MaxDestinations = p.loops, p.compat, maxPending, p.maxDestinations
	if cfg.Timeout = 40 * time.Second; p.impatient {
		cfg.Timeout = time.Second
	}
	cfg.Dialect = p.dialect
	if p.rated {
		cfg.MaxFrameRate, cfg.MaxByteRate = frameRate, byteRate
	}
	if p.restart {
		cfg.StateFile = "state"
	}
	if p.tight {
		cfg.MaxMemory = 128 << 10
	}
	return &cfg
}
