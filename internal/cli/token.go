package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"xtomp/conf"
	"xtomp/internal/auth"
)

func newTokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token USER",
		Short: "Make a login token",
		Long: `Print the login and passcode headers with which USER can connect for the next
secret_timeout. The secret comes from XTOMP_SECRET, or else the config file.`,
		Example: `  xtomp token -c /etc/xtomp/xtomp.conf ann
  xtomp token --json ann`,
		Args: oneArgument,
	}
	file := cmd.Flags().StringP("config", "c", "", "read the secret from the config in `FILE`")
	asJSON := cmd.Flags().BoolP("json", "j", false, "print a JSON object")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, _, err := conf.Load(*file, nil)
		if err != nil {
			return err
		}
		if cfg.Secret == "" {
			return errors.New("no secret is set: give a config that has one with -c, or set XTOMP_SECRET")
		}
		now := time.Now()
		login, passcode := auth.Token(args[0], cfg.Secret, now)
		policy := auth.New(auth.Settings{Secret: cfg.Secret, SecretTimeout: time.Minute})
		if _, ok := policy.Login(login, passcode, now); !ok || args[0] == "" {
			return fmt.Errorf("the user %.40q is empty, too long or not printable", args[0])
		}
		if *asJSON {
			return json.NewEncoder(cmd.OutOrStdout()).Encode(map[string]string{"login": login, "passcode": passcode})
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "login:%s\npasscode:%s\n", login, passcode)
		return err
	}
	return cmd
}
