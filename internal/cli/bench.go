package cli

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/signal"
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
status is 1 if any is found.`,
		Example: `  xtomp bench fanout
  xtomp bench fanout --subscribers 100 --rate 5000 --html report.html
  xtomp bench queue --addr 127.0.0.1:61613 --login guest --passcode guest
  xtomp bench compare --peers xtomp,nats`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	for _, kind := range benchKinds {
		cmd.AddCommand(newBenchScenarioCommand(kind))
	}
	cmd.AddCommand(newBenchSuiteCommand(), newBenchCompareCommand(), newBareLoopCommand())
	return cmd
}

func newBenchScenarioCommand(kind benchKind) *cobra.Command {
	cmd := &cobra.Command{Use: kind.name, Short: kind.summary, Args: cobra.NoArgs}
	job := newBenchJob(kind, cmd.Flags())
	withBenchOutput(cmd, func(ctx context.Context, out bench.Output, _ []string) error {
		finished, err := job.finish()
		if err != nil {
			return err
		}
		return bench.Run(ctx, out, finished)
	})
	return cmd
}

func newBenchCompareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compare",
		Short: "Run xtomp, a bare write loop, NATS, RabbitMQ and ActiveMQ side by side",
		Args:  cobra.NoArgs,
	}
	var c bench.Comparison
	flags := cmd.Flags()
	flags.StringSliceVar(&c.Peers, "peers", nil, "only these of xtomp, bare, nats, rabbitmq, activemq")
	flags.StringSliceVar(&c.Workloads, "workloads", nil,
		"only these of fanout-1000, distinct-ids, fanout-100, fanout-1, large-bodies, latency, queue, topics, fanout-10000")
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
