package cli

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

// newManCommand makes the manual from the commands' own help, so that the two cannot differ.
func newManCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "man",
		Short:  "Print the manual page, as roff",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := io.WriteString(cmd.OutOrStdout(), manual(cmd.Root()))
			return err
		},
	}
}

func manual(root *cobra.Command) string {
	var page strings.Builder
	fmt.Fprintf(&page, ".TH XTOMP 1 \"\" \"xtomp %s\"\n.SH NAME\nxtomp \\- %s\n", root.Version, roff(root.Short))
	page.WriteString(".SH SYNOPSIS\n.B xtomp\n[COMMAND] [flags]\n.SH DESCRIPTION\n")
	writeHelp(&page, root)
	page.WriteString(".SH COMMANDS\n")
	writeSubcommands(&page, root)
	page.WriteString(`.SH FILES
.TP
.I /etc/xtomp/xtomp.conf
The configuration of the packaged service. The command itself reads a file only when given \-c.
.TP
.I /usr/share/doc/xtomp/docs/
The rest of the manual.
`)
	return page.String()
}

func writeSubcommands(page *strings.Builder, parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if cmd.IsAvailableCommand() {
			fmt.Fprintf(page, ".SS %s\n", roff(parent.CommandPath()+" "+cmd.Use))
			writeHelp(page, cmd)
			if cmd.Name() != "completion" { // each shell's help is a page in itself
				writeSubcommands(page, cmd)
			}
		}
	}
}

func writeHelp(page *strings.Builder, cmd *cobra.Command) {
	if cmd.Long == "" {
		fmt.Fprintf(page, "%s.\n", roff(cmd.Short))
	} else {
		fmt.Fprintln(page, strings.ReplaceAll(roff(cmd.Long), "\n\n", "\n.PP\n"))
	}
	for line := range strings.Lines(cmd.LocalFlags().FlagUsages()) {
		flag, meaning, _ := strings.Cut(strings.TrimSpace(line), "   ")
		fmt.Fprintf(page, ".TP\n.B %s\n%s\n", roff(flag), roff(strings.TrimSpace(meaning)))
	}
	if cmd.Example != "" {
		fmt.Fprintf(page, ".PP\nFor example:\n.PP\n.EX\n%s\n.EE\n", roff(cmd.Example))
	}
}

// roff escapes text, so that none of it is taken for a request.
func roff(text string) string {
	text = strings.NewReplacer(`\`, `\e`, `-`, `\-`, `'`, `\(aq`, `"`, `\(dq`).Replace(strings.TrimRight(text, "\n"))
	return regexp.MustCompile(`(?m)^\.`).ReplaceAllLiteralString(text, `\&.`)
}
