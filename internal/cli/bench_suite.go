package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"xtomp/bench"
)

func newBenchSuiteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "suite FILE",
		Short: "Run the scenarios of a YAML or JSON file",
		Long: `Run the scenarios of a YAML or JSON file. Each has a kind, perhaps a name, and any
of that kind's flags. Defaults go to every scenario that has such a flag, and
flags on the command line beat the file. A scenario with "together: true" runs at
the same time as the one before it.`,
		Example: `  defaults:
    duration: 10s
  scenarios:
    - {kind: fanout, name: wide, subscribers: 10000}
    - {kind: queue, prefetch: 100, together: true, slo: [p99=50ms]}`,
		Args: cobra.ExactArgs(1),
	}
	new(benchJob).addBrokerFlags(cmd.Flags())
	withBenchJobs(cmd, func(args []string) ([]bench.Job, error) { return readBenchSuite(args[0], cmd.Flags()) })
	return cmd
}

// benchSettings are flags by name, with the lines that they were written on.
type benchSettings map[string]benchSetting

type benchSetting struct {
	values []string // several, for a flag that can be repeated
	line   int
}

// UnmarshalYAML keeps the text as written, so that the flag's own parser reads it.
func (s *benchSettings) UnmarshalYAML(node *yaml.Node) error {
	var values map[string]yaml.Node
	if node.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: expected settings such as \"kind: fanout\"", node.Line)
	}
	if err := node.Decode(&values); err != nil {
		return err
	}
	*s = benchSettings{}
	for key, value := range values {
		var list []string
		if value.Decode(&list) != nil {
			if list = []string{""}; value.Decode(&list[0]) != nil {
				return fmt.Errorf("line %d: %s needs a plain value, which must be in quotes if it has a colon and a space", value.Line, key)
			}
		}
		(*s)[strings.ReplaceAll(strings.ToLower(key), "_", "-")] = benchSetting{list, value.Line}
	}
	return nil
}

type benchSuite struct {
	Defaults  benchSettings
	Scenarios []benchSettings
}

func readBenchSuite(name string, overrides *pflag.FlagSet) ([]bench.Job, error) {
	text, err := readBenchFile(name, unicode.BOMOverride(transform.Nop))
	if err != nil {
		return nil, err
	}
	var suite benchSuite
	decoder := yaml.NewDecoder(strings.NewReader(joinSurrogates(text)))
	decoder.KnownFields(true)
	if err := decoder.Decode(&suite); err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s must hold scenarios, and may hold defaults: %w", name, err)
	}
	if len(suite.Scenarios) == 0 {
		return nil, fmt.Errorf("%s lists no scenarios", name)
	}
	jobs := make([]bench.Job, len(suite.Scenarios))
	for i, settings := range suite.Scenarios {
		if jobs[i], err = suite.job(settings, filepath.Dir(name), overrides); err != nil {
			return nil, fmt.Errorf("%s: scenario %d: %w", name, i+1, err)
		}
	}
	return jobs, nil
}

// joinSurrogates makes JSON into YAML, line for line. The two differ only in that
// JSON may write a character such as an emoji as a pair of escapes.
func joinSurrogates(text string) string {
	if !json.Valid([]byte(text)) {
		return text
	}
	return regexp.MustCompile(`"(\\.|[^"\\])*"`).ReplaceAllStringFunc(text, func(quoted string) string {
		var value string
		_ = json.Unmarshal([]byte(quoted), &value) // it is valid
		return strconv.Quote(value)
	})
}

// job builds a scenario whose files are relative to dir.
func (s benchSuite) job(own benchSettings, dir string, overrides *pflag.FlagSet) (bench.Job, error) {
	kind := strings.ToLower(strings.Join(own["kind"].values, ","))
	if _, err := bench.NewScenario(kind); err != nil {
		return bench.Job{}, fmt.Errorf("kind: %w", err)
	}
	flags := pflag.NewFlagSet(kind, pflag.ContinueOnError)
	job := newBenchJob(benchKinds[slices.IndexFunc(benchKinds, func(k benchKind) bool { return k.name == kind })], flags)
	flags.String("kind", "", "")
	flags.StringVar(&job.Scenario.Name, "name", kind, "")
	flags.BoolVar(&job.Together, "together", false, "")

	settings := benchSettings{}
	elsewhere := new(benchJob).workloadFlags()
	for key, setting := range s.Defaults {
		if flags.Lookup(key) != nil || elsewhere.Lookup(key) == nil {
			settings[key] = setting
		}
	}
	// These two say the same thing, so a scenario's own replaces either default.
	if _, sized := own["size"]; sized {
		delete(settings, "body-file")
		if file, both := own["body-file"]; both {
			return bench.Job{}, fmt.Errorf("line %d: size and body-file exclude each other", file.line)
		}
	}
	maps.Copy(settings, own)
	overrides.Visit(func(f *pflag.Flag) {
		if flags.Lookup(f.Name) != nil {
			settings[f.Name] = benchSetting{values: []string{f.Value.String()}}
			if list, ok := f.Value.(pflag.SliceValue); ok {
				settings[f.Name] = benchSetting{values: list.GetSlice()}
			}
		}
	})

	for key, setting := range settings {
		flag := flags.Lookup(key)
		if flag == nil {
			return bench.Job{}, fmt.Errorf("line %d: %s has no setting %q", setting.line, kind, key)
		}
		if err := setting.apply(flag, dir); err != nil {
			return bench.Job{}, err
		}
	}
	job.Scenario.Name = cmp.Or(job.Scenario.Name, kind)
	return job.finish()
}

// apply sets a flag. A file that the suite names is relative to dir.
func (s benchSetting) apply(flag *pflag.Flag, dir string) error {
	values := s.values
	if _, repeatable := flag.Value.(pflag.SliceValue); !repeatable {
		values = []string{strings.Join(values, ",")}
	}
	isFile := slices.Contains([]string{"config", "ca", "cert", "key", "binary", "body-file", "login-file"}, flag.Name)
	for _, value := range values {
		if isFile && s.line > 0 && value != "" && !filepath.IsAbs(value) {
			value = filepath.Join(dir, value)
		}
		if on := false; flag.Value.Type() == "bool" && value != "" && yaml.Unmarshal([]byte(value), &on) == nil {
			value = strconv.FormatBool(on) // YAML also has yes, no, on and off
		}
		if flag.Value.Set(value) != nil {
			return fmt.Errorf("line %d: %s cannot be %q: it takes a value of type %s", s.line, flag.Name, value, flag.Value.Type())
		}
	}
	return nil
}
