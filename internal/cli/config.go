package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"xtomp/conf"
	"xtomp/internal/auth"
	"xtomp/internal/certs"
)

func newConfigCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "config",
		Short: "Print the effective config, with secrets hidden",
		Long: `Print what the file, the XTOMP_* variables, the flags and the defaults add up to,
as a valid xtomp.conf with its secrets hidden.`,
		Example: `  xtomp config > xtomp.conf
  xtomp config -c xtomp.yaml --loops 4`,
		Args: cobra.NoArgs,
	}
	source := addConfigFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := source.loadAndWarn(cmd)
		if err != nil {
			return err
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), cfg)
		return err
	}
	return cmd
}

// A configSource is what the command line says about the configuration.
type configSource struct {
	file string
	// overrides are the flags that are named after directives.
	overrides *pflag.FlagSet
}

// addConfigFlags gives cmd the flags that choose and override a configuration.
func addConfigFlags(cmd *cobra.Command) *configSource {
	s := &configSource{overrides: pflag.NewFlagSet("overrides", pflag.ContinueOnError)}
	s.overrides.StringArray("listen", nil, "serve on `ADDR`: PORT, HOST:PORT or unix:PATH (repeatable; port 0 picks a free one)")
	s.overrides.String("admin-listen", "", "serve the admin pages on `ADDR`, or \"off\"")
	s.overrides.String("loops", "", "run `N` event loops (default one per core)")
	s.overrides.Bool("compat", false, "negotiate STOMP versions and allow transactions")
	s.overrides.String("dialect", "", "behave as the broker `NAME` does: activemq or rabbitmq")
	s.overrides.Bool("faults", false, "allow faults and recording, for testing clients")
	cmd.Flags().AddFlagSet(s.overrides)
	cmd.Flags().StringVarP(&s.file, "config", "c", "", "read `FILE`: nginx's syntax, or by its extension YAML, TOML or JSON")
	_ = cmd.MarkFlagFilename("config", "conf", "yaml", "yml", "toml", "json") // fails only for a flag that does not exist
	return s
}

// load reads the configuration afresh.
func (s *configSource) load() (*conf.Config, []string, error) {
	flags := map[string][]string{}
	s.overrides.VisitAll(func(f *pflag.Flag) {
		if !f.Changed {
			return
		}
		values := []string{f.Value.String()}
		if list, ok := f.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		flags[strings.ReplaceAll(f.Name, "-", "_")] = values
	})
	return conf.Load(s.file, flags)
}

// loadAndWarn is load for a command that has no log: warnings go to stderr.
func (s *configSource) loadAndWarn(cmd *cobra.Command) (*conf.Config, error) {
	cfg, warnings, err := s.load()
	for _, warning := range warnings {
		cmd.PrintErrln("xtomp: warning:", warning)
	}
	return cfg, err
}

// testConfig is xtomp -t.
func testConfig(cmd *cobra.Command, source *configSource) error {
	cfg, err := source.loadAndWarn(cmd)
	if err != nil {
		return err
	}
	if err := checkFiles(cfg); err != nil {
		return err
	}
	for _, warning := range missingFolders(cfg) {
		cmd.PrintErrln("xtomp: warning:", warning)
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), cmp.Or(source.file, "the default config"), "is valid")
	return err
}

// missingFolders names the folders that the broker would write in, and that do
// not exist. They are no error, since a service manager may make them at start.
func missingFolders(cfg *conf.Config) (warnings []string) {
	check := func(directive, folder string) {
		if info, err := os.Stat(folder); err != nil || !info.IsDir() {
			warnings = append(warnings, fmt.Sprintf("%s: the broker cannot start until there is a folder %q", directive, folder))
		}
	}
	targets, _ := logsOf(cfg)
	for _, target := range targets {
		if !strings.HasPrefix(target, "syslog:") {
			check("error_log", filepath.Dir(target))
		}
	}
	check("state_file", filepath.Dir(cfg.StateFile))
	check("pid", filepath.Dir(cfg.PID))
	for _, l := range cfg.Listen {
		if l.Network == "unix" {
			check("listen", filepath.Dir(l.Address))
		}
	}
	if slices.ContainsFunc(cfg.Destinations, func(d conf.Destination) bool { return d.LogMessages }) {
		check("log_messages_dir", filepath.Clean(cfg.LogMessagesDir))
	}
	return warnings
}

// checkFiles reads the certificates, keys and credentials that cfg names.
func checkFiles(cfg *conf.Config) error {
	err := checkTLSFiles(cfg.SSLCertificate, cfg.SSLCertificateKey, "ssl_client_certificate", cfg.SSLClientCertificate)
	if cfg.JWT != nil && cfg.JWT.Key != "" {
		err = errors.Join(err, auth.CheckKeyFile(cfg.JWT.Key))
	}
	cluster := cfg.Cluster
	if err != nil || cluster == nil {
		return err
	}
	if cluster.Credentials != "" {
		if _, err := os.ReadFile(cluster.Credentials); err != nil {
			return fmt.Errorf("credentials: %w", err)
		}
	}
	return checkTLSFiles(cluster.SSLCertificate, cluster.SSLCertificateKey, "ssl_trusted_certificate", cluster.SSLTrustedCertificate)
}

// checkTLSFiles reads a pair and the authorities of a directive, where they are set.
func checkTLSFiles(certificate, key, directive, authorities string) (err error) {
	if certificate != "" {
		_, err = certs.LoadPair(certificate, key)
	}
	_, untrusted := certs.LoadAuthorities(directive, authorities)
	return errors.Join(err, untrusted)
}
