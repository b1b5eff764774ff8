// Package cli is the xtomp command. It wires the other packages together:
// serve.go runs a broker, and the subcommands are in files named after them.
package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"xtomp/internal/version"
)

// Run runs the command with these arguments and returns its exit status.
func Run(args []string) int {
	root := newRootCommand()
	root.SetArgs(args)
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "xtomp:", err)
		return 1
	}
	return 0
}

func newRootCommand() *cobra.Command {
	var test bool
	root := &cobra.Command{
		Use:   "xtomp",
		Short: "An in-memory STOMP 1.2 broker",
		Long: `xtomp is an in-memory STOMP 1.2 broker. With no command it serves, in the foreground.

With no config file it listens on 127.0.0.1:61613, and has the topics /topic/*
and the queues /queue/*. Flags beat XTOMP_* variables, which beat the file.
SIGHUP reloads the file, and SIGTERM drains and stops.`,
		Example: `  xtomp
  xtomp -c /etc/xtomp/xtomp.conf
  xtomp -t -c xtomp.yaml
  XTOMP_MAX_MEMORY=4g xtomp --listen 127.0.0.1:0 --admin-listen off`,
		Version:       version.String,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	source := addConfigFlags(root)
	root.Flags().BoolVarP(&test, "test", "t", false, "check the config and its certificates, and exit")
	root.Flags().BoolP("version", "v", false, "print the version and exit")
	root.RunE = func(cmd *cobra.Command, _ []string) error {
		if test {
			return testConfig(cmd, source)
		}
		return serve(source)
	}
	root.SetVersionTemplate("xtomp {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see %s --help)", err, cmd.CommandPath())
	})
	root.AddCommand(
		newBenchCommand(),
		newConfigCommand(),
		newTapCommand(),
		newSinkCommand(),
		newDrainCommand(),
		newTokenCommand(),
		newPasswdCommand(),
		newManCommand(),
	)
	return root
}
