package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"xtomp/internal/auth"
)

func newPasswdCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "passwd",
		Short: "Hash a password for an account",
		Long: `Print a bcrypt hash to use as an account's passcode. On a terminal the password
is asked for twice and not shown; otherwise it is the one line of stdin.`,
		Example: `  xtomp passwd
  xtomp passwd < password.txt`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // not quoted, since it may be the password
				return errors.New("passwd takes no argument: it asks for the password, or reads stdin")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			password, err := readPassword(cmd)
			if err != nil {
				return err
			}
			hash, err := auth.Hash(password)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), hash)
			return err
		},
	}
}

func readPassword(cmd *cobra.Command) (string, error) {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		const plenty = 4096 // Hash refuses far less
		text, err := io.ReadAll(transform.NewReader(io.LimitReader(os.Stdin, plenty), unicode.BOMOverride(transform.Nop)))
		return strings.TrimRight(string(text), "\r\n"), err
	}
	return askPassword(cmd)
}

// askPassword reads in raw mode, where Ctrl-C is a key and not a signal, so
// that the terminal is always restored.
func askPassword(cmd *cobra.Command) (string, error) {
	fd := int(os.Stdin.Fd())
	state, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(fd, state) }()
	terminal := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, cmd.ErrOrStderr()}, "")

	var answers [2]string
	for i, prompt := range []string{"Password: ", "Again: "} {
		if answers[i], err = terminal.ReadPassword(prompt); err != nil {
			return "", fmt.Errorf("no password was given: %w", err)
		}
	}
	if answers[0] != answers[1] {
		return "", errors.New("the passwords differ")
	}
	return answers[0], nil
}
