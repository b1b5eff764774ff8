package cli

import (
	"time"

	"github.com/spf13/cobra"

	"xtomp/frame"
	"xtomp/internal/pipe"
)

func newDrainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain QUEUE",
		Short: "Empty a queue to stdout",
		Long: `Print a queue's messages, one to a line, and exit when it is empty. A message is
acknowledged only after it was written, so the rest stays in the queue if the
output fails.`,
		Example: `  xtomp drain --json /queue/dead > dead.jsonl
  xtomp drain --count 10 /queue/jobs`,
		Args: oneArgument,
	}
	shared := addPipeFlags(cmd, frame.Subscribe)
	wait := cmd.Flags().Duration("wait", 200*time.Millisecond, "exit once the queue has been empty for this `TIME`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options, err := shared.resolve(cmd, args[0])
		if err != nil {
			return err
		}
		ctx, stop := untilInterrupted(cmd)
		defer stop()
		return pipe.Drain(ctx, options, *wait, cmd.OutOrStdout())
	}
	return cmd
}
