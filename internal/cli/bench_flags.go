package cli

import (
	"cmp"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"xtomp/bench"
)

// A benchKind is a scenario's subcommand, and the workload flags that mean something to it.
type benchKind struct{ name, summary, flags string }

const (
	benchStreamFlags = "publishers subscribers size rate window flat-out warmup duration destination"
	benchStoredFlags = "subscribers messages size destination"
)

var benchKinds = []benchKind{
	{"fanout", "One topic with many subscribers", benchStreamFlags + " distinct-ids quiet-rate"},
	{"fanin", "One topic with many publishers", benchStreamFlags},
	{"topics", "Many topics with a subscription each, sent to in turn", benchStreamFlags + " topics"},
	{"queue", "One queue whose consumers acknowledge each message", benchStreamFlags + " prefetch"},
	{"request", "Request and reply: publishers ask, and subscribers answer", benchStreamFlags},
	{"idle", "The memory and CPU that idle subscribers cost", "subscribers warmup duration destination distinct-ids"},
	{"churn", "Clients that connect, subscribe and leave, over and over", "subscribers warmup duration destination"},
	{"stalled", "Fan-out while some subscribers never read", benchStreamFlags + " stalled distinct-ids quiet-rate"},
	{"depth", "Fill a queue, then drain it", benchStoredFlags + " prefetch"},
	{"resume", "Many clients catch up on a topic's history at once", benchStoredFlags + " since distinct-ids"},
}

// A benchJob is a job that flags, or a scenario file, are filling in.
type benchJob struct {
	bench.Job
	tls tlsFlags
}

// newBenchJob returns a job with its kind's defaults, and adds its flags to a set.
func newBenchJob(kind benchKind, flags *pflag.FlagSet) *benchJob {
	job := &benchJob{}
	job.Scenario, _ = bench.NewScenario(kind.name) // each of benchKinds exists
	all := benchWorkloadFlags(&job.Scenario)
	for name := range strings.FieldsSeq(kind.flags) {
		flags.AddFlag(all.Lookup(name))
	}
	job.addBrokerFlags(flags)
	return job
}

func benchWorkloadFlags(s *bench.Scenario) *pflag.FlagSet {
	f := pflag.NewFlagSet("workload", pflag.ContinueOnError)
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
	return f
}

func (j *benchJob) addBrokerFlags(f *pflag.FlagSet) {
	b := &j.Broker
	f.StringVarP(&b.Address, "addr", "a", "", "a running broker's `ADDR`: HOST:PORT, unix:PATH, or a tcp, tls, ws, wss or nats URL")
	f.StringVar(&b.SubscriberAddress, "subscriber-addr", "", "`ADDR` for subscribers, if not --addr")
	f.IntSliceVar(&b.PIDs, "pid", nil, "process ids of the running broker, to report its CPU and memory")
	f.StringVar(&b.Login, "login", "", "log in as `NAME` (default $XTOMP_LOGIN)")
	f.StringVar(&b.Passcode, "passcode", "", "log in with `TEXT` (default $XTOMP_PASSCODE, which ps does not show)")
	f.StringVar(&b.Host, "host", "/", "send `NAME` as the host header")
	j.tls.addTo(f)
	f.StringVar(&b.Start, "broker", "", "without --addr, start xtomp (the default), bare, nats, rabbitmq or activemq")
	f.StringVar(&b.Transport, "transport", "", "reach the child xtomp over tcp (the default), tls, ws or wss")
	f.IntVar(&b.Loops, "loops", 0, "event loops of the child xtomp")
	f.StringVarP(&b.Config, "config", "c", "", "config `FILE` of the child xtomp")
	f.IntVar(&b.History, "history", 0, "messages that each topic of the child xtomp keeps")
	f.DurationVar(&b.Timeout, "timeout", 10*time.Second, "give up when the broker owes something and is silent this long")
	f.IntVar(&b.Threads, "threads", 0, "threads that read subscribers (default: half the cores)")
}

// finish returns the job once its flags are set.
func (j *benchJob) finish() (job bench.Job, err error) {
	b := &j.Broker
	b.Login, b.Passcode = cmp.Or(b.Login, os.Getenv("XTOMP_LOGIN")), cmp.Or(b.Passcode, os.Getenv("XTOMP_PASSCODE"))
	b.TLS, err = j.tls.load()
	return j.Job, err
}
