package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"xtomp/frame"
	"xtomp/internal/pipe"
)

func newTapCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tap DEST",
		Short: "Print a destination's messages as they come",
		Long: `Print a destination's messages, one to a line, until interrupted. On a queue,
tap is a consumer and takes what it prints.

If the connection is lost, tap reconnects and asks for what it missed. Whatever
the broker can no longer give it is reported on stderr.`,
		Example: `  xtomp tap /topic/news
  xtomp tap --json '/topic/order.>' | jq .headers.destination
  xtomp tap --last 1 --count 1 /topic/price`,
		Args: oneArgument,
	}
	shared := addPipeFlags(cmd, frame.Subscribe)
	last := cmd.Flags().Uint("last", 0, "start with the newest `N` messages of the topic's history")
	filter := cmd.Flags().String("filter", "", "on a filtered destination, take the messages with `HEADER=VALUE`")
	reconnect := cmd.Flags().Bool("reconnect", true, "outlive a lost connection")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *last > 0 {
			shared.headers = append(shared.headers, fmt.Sprint("last:", *last))
		}
		if *filter != "" {
			shared.headers = append(shared.headers, "filter:"+*filter)
		}
		options, err := shared.resolve(cmd, args[0])
		if err != nil {
			return err
		}
		ctx, stop := untilInterrupted(cmd)
		defer stop()
		return pipe.Tap(ctx, options, *reconnect, cmd.OutOrStdout())
	}
	return cmd
}
