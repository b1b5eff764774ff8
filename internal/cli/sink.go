package cli

import (
	"github.com/spf13/cobra"

	"xtomp/frame"
	"xtomp/internal/pipe"
)

func newSinkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sink DEST",
		Short: "Send each line of stdin to a destination",
		Long: `Send each line of stdin to a destination as one message. The exit status is 0
only after the broker has receipted them all; otherwise stderr says how many
lines it confirmed.`,
		Example: `  echo hello | xtomp sink /topic/news
  xtomp sink -H content-type:application/json /queue/jobs < jobs.jsonl
  xtomp sink --json /queue/jobs < drained.jsonl`,
		Args: oneArgument,
	}
	shared := addPipeFlags(cmd, frame.Send)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options, err := shared.resolve(cmd, args[0])
		if err != nil {
			return err
		}
		return pipe.Sink(cmd.Context(), options, cmd.InOrStdin())
	}
	return cmd
}
