package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"xtomp/bench"
	"xtomp/internal/bare"
)

func newBenchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure a STOMP broker, and check every delivery",
		Long: `Measure a STOMP broker, or NATS. With no --addr, a broker is started for the run.

Every subscriber is checked for loss, repeats and reordering, and the exit
status is 1 if any is found, or if an --slo is missed.`,
		Example: `  xtomp bench fanout
  xtomp bench fanout --subscribers 100 --rate 5000 --html report.html
  xtomp bench queue --addr 127.0.0.1:61613 --login guest --passcode guest
  xtomp bench fanout --subscribers 100 --ramp --slo p99=50ms
  xtomp bench diff before.json after.json
  xtomp bench compare --peers xtomp,nats`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	for _, kind := range benchKinds {
		cmd.AddCommand(newBenchScenarioCommand(kind))
	}
	cmd.AddCommand(newBenchSuiteCommand(), newBenchDiffCommand(), newBenchCompareCommand(), newBareLoopCommand())
	return cmd
}

func newBenchScenarioCommand(kind benchKind) *cobra.Command {
	cmd := &cobra.Command{Use: kind.name, Short: kind.summary}
	job := newBenchJob(kind, cmd.Flags())
	if cmd.Flags().Lookup("size") != nil {
		cmd.MarkFlagsMutuallyExclusive("size", "body-file")
	}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		// The value of --ramp is optional, so one that follows a space comes as an argument.
		if len(args) == 1 && cmd.Flags().Changed("ramp") {
			job.Ramp, args = args[0], nil
		}
		return cobra.NoArgs(cmd, args)
	}
	withBenchJobs(cmd, func([]string) ([]bench.Job, error) {
		finished, err := job.finish()
		return []bench.Job{finished}, err
	})
	return cmd
}

// withBenchJobs has cmd run some jobs, for as many rounds as its flag says.
func withBenchJobs(cmd *cobra.Command, list func(args []string) ([]bench.Job, error)) {
	const mostRounds = 1000
	rounds := cmd.Flags().Int("rounds", 1, "run it all this many times, which gives diff the noise")
	withBenchOutput(cmd, func(ctx context.Context, out bench.Output, args []string) error {
		jobs, err := list(args)
		if err != nil {
			return err
		}
		if *rounds < 1 || *rounds > mostRounds {
			return errors.New("rounds must be from 1 to 1000")
		}
		jobs[0].Together = false // with the end of the round before
		return bench.Run(ctx, out, slices.Repeat(jobs, *rounds)...)
	})
}

func newBenchDiffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff BEFORE.json AFTER.json",
		Short: "Compare two results, and fail on a regression",
		Long: `Compare the scenarios that two files from --json have in common. The exit status is
1 if a figure has got worse by more than both its noise and the tolerance.`,
		Args: cobra.ExactArgs(2),
	}
	tolerance := cmd.Flags().String("tolerance", "10%", "how much worse a figure may get, in `PERCENT`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		percent, err := strconv.ParseFloat(strings.TrimSuffix(*tolerance, "%"), 64)
		if err != nil {
			return fmt.Errorf("tolerance %q is not a percentage such as 10%%", *tolerance)
		}
		return bench.Diff(cmd.OutOrStdout(), args[0], args[1], percent/100)
	}
	return cmd
}

func newBenchCompareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compare",
		Short: "Run xtomp beside uWebSockets, Redis, NATS, RabbitMQ and ActiveMQ",
		Args:  cobra.NoArgs,
	}
	var c bench.Comparison
	flags := cmd.Flags()
	flags.StringSliceVar(&c.Peers, "peers", nil, "only these of xtomp, bare, uws, redis, nats, rabbitmq, activemq")
	flags.StringSliceVar(&c.Workloads, "workloads", nil, "only these of fanout-1000, distinct-ids, wss, fanout-100, fanout-1, lone, "+
		"request-1, request-10, sparse, batched, large-bodies, latency, queue, topics, fanout-10000, idle, idle-wss")
	flags.StringVar(&c.Baseline, "baseline", "", "run the xtomp in `FILE` beside this one")
	flags.IntVar(&c.Rounds, "rounds", 3, "runs of each workload on each broker")
	flags.DurationVar(&c.Warmup, "warmup", time.Second, "unmeasured time at the start of each run")
	flags.DurationVarP(&c.Duration, "duration", "d", 2*time.Second, "measured time of each run")
	flags.IntVar(&c.Window, "window", 0, "messages that the publisher may be ahead (default: fitted to each broker)")
	svg := flags.String("svg", "", "draw the first workload's chart in `FILE`")
	withBenchOutput(cmd, func(ctx context.Context, out bench.Output, _ []string) error {
		out.SVG = *svg
		return bench.Compare(ctx, out, c)
	})
	return cmd
}

// withBenchOutput gives cmd the flags for reports, and has it run until a signal comes.
func withBenchOutput(cmd *cobra.Command, run func(ctx context.Context, out bench.Output, args []string) error) {
	var out bench.Output
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&out.JSON, "json", "", "write the results to `FILE` as JSON (- for stdout)")
	cmd.Flags().StringVar(&out.HTML, "html", "", "write a report with charts to `FILE`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		out.Stdout, out.Stderr = cmd.OutOrStdout(), cmd.ErrOrStderr()
		if file, ok := out.Stderr.(*os.File); ok {
			out.Live = term.IsTerminal(int(file.Fd()))
		}
		return run(ctx, out, args)
	}
}

// newBareLoopCommand is how the harness starts the bare write loop in a process of its own.
func newBareLoopCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "bare-loop",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			l, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				return err
			}
			defer l.Close()
			fmt.Fprintf(cmd.ErrOrStderr(), "{\"message\":\"listening\",\"address\":%q}\n", l.Addr())
			return bare.Serve(l)
		},
	}
}
