package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"xtomp/bench"
)

// A benchKind is a scenario's subcommand, and the workload flags that mean something to it.
type benchKind struct{ name, summary, flags string }

const (
	benchClientFlags = " destination subscribe-header heart-beat compress"
	benchBodyFlags   = " size body-file header"
	benchStreamFlags = "publishers subscribers rate window flat-out think warmup duration slo ramp" + benchBodyFlags + benchClientFlags
	benchSplitFlags  = benchStreamFlags + " publish-only subscribe-only"
	benchStoredFlags = "subscribers messages slo" + benchBodyFlags + benchClientFlags
)

var benchKinds = []benchKind{
	{"fanout", "One topic with many subscribers", benchSplitFlags + " distinct-ids quiet-rate"},
	{"fanin", "One topic with many publishers", benchSplitFlags},
	{"topics", "Many topics with a subscription each, sent to in turn", benchSplitFlags + " topics"},
	{"queue", "One queue whose consumers acknowledge each message", benchSplitFlags + " prefetch"},
	{"request", "Request and reply: publishers ask, and subscribers answer", benchStreamFlags},
	{"idle", "The memory and CPU that idle subscribers cost", "subscribers warmup duration distinct-ids" + benchClientFlags},
	{"churn", "Clients that connect, subscribe and leave, over and over", "subscribers warmup duration slo" + benchClientFlags},
	{"stalled", "Fan-out while some subscribers never read", benchStreamFlags + " stalled distinct-ids quiet-rate"},
	{"depth", "Fill a queue, then drain it", benchStoredFlags + " prefetch"},
	{"resume", "Many clients catch up on a topic's history at once", benchStoredFlags + " since distinct-ids"},
}

// A benchJob is a job that flags, or a scenario file, are filling in.
type benchJob struct {
	bench.Job
	tls                       tlsFlags
	headers, subscribeHeaders []string
	bodyFile, loginFile       string
}

// newBenchJob returns a job with its kind's defaults, and adds its flags to a set.
func newBenchJob(kind benchKind, flags *pflag.FlagSet) *benchJob {
	job := &benchJob{}
	job.Scenario, _ = bench.NewScenario(kind.name) // each of benchKinds exists
	all := job.workloadFlags()
	for name := range strings.FieldsSeq(kind.flags) {
		flags.AddFlag(all.Lookup(name))
	}
	job.addBrokerFlags(flags)
	return job
}

func (j *benchJob) workloadFlags() *pflag.FlagSet {
	s, f := &j.Scenario, pflag.NewFlagSet("workload", pflag.ContinueOnError)
	f.IntVarP(&s.Publishers, "publishers", "p", s.Publishers, "connections that send")
	f.IntVarP(&s.Subscribers, "subscribers", "s", s.Subscribers, "connections that subscribe")
	f.IntVar(&s.Topics, "topics", s.Topics, "topics, shared out among the subscribers")
	f.IntVar(&s.Stalled, "stalled", s.Stalled, "further subscribers that never read")
	f.IntVar(&s.Size, "size", s.Size, "bytes in each body")
	f.IntVar(&s.Messages, "messages", s.Messages, "messages to store first")
	f.Float64VarP(&s.Rate, "rate", "r", 0, "messages a second in all, timed from when each is due (default: saturate)")
	f.IntVar(&s.Window, "window", s.Window, "messages that a publisher may be ahead; 0 fits it to the broker")
	f.BoolVar(&s.FlatOut, "flat-out", false, "no window: only the broker holds a publisher back")
	f.Float64Var(&s.QuietRate, "quiet-rate", 0, "messages a second on a second topic, whose latency is shown apart")
	f.IntVar(&s.Prefetch, "prefetch", s.Prefetch, "unacknowledged messages that a consumer may hold; 0 for ack:auto")
	f.BoolVar(&s.DistinctIDs, "distinct-ids", false, "give each subscriber its own subscription id")
	f.BoolVar(&s.Since, "since", false, "resume with since:ID instead of last:N")
	f.StringVar(&s.Destination, "destination", "", "`NAME` of the topic or queue (default: a new one under /topic/ or /queue/)")
	f.DurationVar(&s.Warmup, "warmup", s.Warmup, "unmeasured time at the start")
	f.DurationVarP(&s.Duration, "duration", "d", s.Duration, "measured time")
	f.StringVar(&j.bodyFile, "body-file", "", "send the contents of `FILE` in each body, after a 24-byte stamp")
	f.StringArrayVarP(&j.headers, "header", "H", nil, "add `NAME:VALUE` to each SEND (repeatable)")
	f.StringArrayVar(&j.subscribeHeaders, "subscribe-header", nil, "add `NAME:VALUE` to each SUBSCRIBE (repeatable)")
	f.DurationVar(&s.HeartBeat, "heart-beat", 0, "send heart-beats at this interval, and ask for them")
	f.DurationVar(&s.Think, "think", 0, "time that a subscriber spends on each message")
	f.BoolVar(&s.Compress, "compress", false, "have the broker compress what it sends over ws or wss")
	f.BoolVar(&s.PublishOnly, "publish-only", false, "leave the subscribing to another run")
	f.BoolVar(&s.SubscribeOnly, "subscribe-only", false, "leave the publishing to other runs")
	f.StringSliceVar(&j.SLOs, "slo", nil, "exit with 1 if this `OBJECTIVE` is missed: p99=50ms, any other percentile, max=1s or rate=N (repeatable)")
	f.StringVar(&j.Ramp, "ramp", "", "raise `WHAT`, rate or subscribers, until the run misses an --slo, falls behind or fails")
	f.Lookup("ramp").NoOptDefVal = "rate"
	return f
}

func (j *benchJob) addBrokerFlags(f *pflag.FlagSet) {
	b := &j.Broker
	f.StringArrayVarP(&b.Addresses, "addr", "a", nil, "a running broker's `ADDR`: HOST:PORT, unix:PATH, or a tcp, tls, ws, wss or nats URL (repeatable)")
	f.StringArrayVar(&b.SubscriberAddresses, "subscriber-addr", nil, "`ADDR` for subscribers, if not --addr (repeatable)")
	f.StringSliceVar(&b.Sources, "source", nil, "connect from this `IP` address (repeatable)")
	f.IntSliceVar(&b.PIDs, "pid", nil, "process ids of the running broker, to report its CPU and memory")
	f.StringVar(&b.Login, "login", "", "log in as `NAME` (default $XTOMP_LOGIN)")
	f.StringVar(&b.Passcode, "passcode", "", "log in with `TEXT` (default $XTOMP_PASSCODE, which ps does not show)")
	f.StringVar(&j.loginFile, "login-file", "", "give each client the next LOGIN:PASSCODE line of `FILE`")
	f.StringVar(&b.Host, "host", "/", "send `NAME` as the host header")
	j.tls.addTo(f)
	f.StringVar(&b.Start, "broker", "", "without --addr, start xtomp (the default), bare, uws, redis, nats, rabbitmq or activemq")
	f.StringVar(&b.Binary, "binary", "", "start it from this `FILE`, such as another build of xtomp")
	f.StringVar(&b.Transport, "transport", "", "reach the child xtomp over tcp (the default), tls, ws or wss")
	f.IntVar(&b.Loops, "loops", 0, "event loops of the child xtomp")
	f.StringVarP(&b.Config, "config", "c", "", "config `FILE` of the child xtomp")
	f.IntVar(&b.History, "history", 0, "messages that each topic of the child xtomp keeps")
	f.DurationVar(&b.Timeout, "timeout", 10*time.Second, "give up when the broker owes something and is silent this long")
	f.IntVar(&b.Threads, "threads", 0, "threads that read subscribers (default: half the cores)")
}

// finish returns the job once its flags are set.
func (j *benchJob) finish() (job bench.Job, err error) {
	s, b := &j.Scenario, &j.Broker
	if j.loginFile != "" {
		if b.Login+b.Passcode != "" {
			return job, errors.New("login-file does not go with login or passcode")
		}
		if b.Logins, err = readBenchLogins(j.loginFile); err != nil {
			return job, fmt.Errorf("login-file: %w", err)
		}
	}
	if j.bodyFile != "" {
		if s.Body, err = readBenchFile(j.bodyFile, transform.Nop); err != nil {
			return job, fmt.Errorf("body-file: %w", err)
		}
	}
	s.Headers, s.SubscribeHeaders = strings.Join(j.headers, "\n"), strings.Join(j.subscribeHeaders, "\n")
	b.Login, b.Passcode = cmp.Or(b.Login, os.Getenv("XTOMP_LOGIN")), cmp.Or(b.Passcode, os.Getenv("XTOMP_PASSCODE"))
	b.TLS, err = j.tls.load()
	return j.Job, err
}

func readBenchFile(name string, decoder transform.Transformer) (string, error) {
	const largest = 64 << 20
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(file, decoder), largest))
	if err == nil && (len(content) == 0 || len(content) == largest) {
		err = fmt.Errorf("%s must hold something, and less than 64 MiB", name)
	}
	return string(content), err
}

func readBenchLogins(name string) (logins [][2]string, err error) {
	text, err := readBenchFile(name, unicode.BOMOverride(transform.Nop))
	if err != nil {
		return nil, err
	}
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		login, passcode, found := strings.Cut(line, ":")
		switch {
		case line == "" || line[0] == '#':
		case !found:
			return nil, fmt.Errorf("line %d of %s is not LOGIN:PASSCODE", i+1, name) // which is not quoted, as it may be a secret
		default:
			logins = append(logins, [2]string{login, passcode})
		}
	}
	if logins == nil {
		return nil, fmt.Errorf("%s lists no logins", name)
	}
	return logins, nil
}
