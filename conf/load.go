package conf

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/viper"

	"xtomp/conf/internal/syntax"
)

const (
	envPrefix   = "XTOMP_"
	maxFileSize = 16 << 20
)

// Load returns the configuration that a file, the XTOMP_* variables and flags
// give together. Flags beat variables, which beat the file.
//
// The file's extension chooses its format. With no file, the starting point
// is [Default]. Flags map a directive's name to its value, or for listen to
// several, and may be nil. The warnings are for the operator: each is about
// something that is allowed but probably not meant.
func Load(file string, flags map[string][]string) (c *Config, warnings []string, err error) {
	l := newLoader(file)
	if file == "" {
		l.config = Default()
		l.config.Listen, l.config.Destinations = nil, nil // restored unless replaced
	} else if err := l.readFile(); err != nil {
		return nil, nil, err
	}
	if file != "" && len(l.viper.AllKeys()) == 0 {
		warnings = append(warnings, file+" has no directives")
	}
	if limit, err := memlimit.FromCgroup(); err == nil && limit/2 < uint64(l.config.MaxMemory) {
		l.config.MaxMemory = int64(limit / 2)
	}

	keys := settable()
	for _, key := range keys {
		l.viper.MustBindEnv(key, variable(key))
	}
	for key, values := range flags {
		if !slices.Contains(keys, key) {
			return nil, nil, fmt.Errorf("%s sets no directive", flagName(key))
		}
		l.viper.Set(key, values)
	}
	if err := l.build(); err != nil {
		return nil, nil, err
	}
	return l.config, slices.Concat(warnings, l.ignoredWarnings(), variableWarnings(l.config.Cluster != nil), l.config.warnings()), nil
}

// Parse returns the configuration that text gives, in the syntax of xtomp.conf.
// Nothing else has a say: no variable, and no cgroup limit.
func Parse(text string) (*Config, error) {
	l := newLoader("")
	if err := l.read([]byte(text)); err != nil {
		return nil, err
	}
	if err := l.build(); err != nil {
		return nil, err
	}
	return l.config, nil
}

// A loader builds a Config from the sources that viper has layered.
type loader struct {
	file    string
	viper   *viper.Viper
	config  *Config
	sources map[place]string // the line, variable or flag that set each place
}

func newLoader(file string) *loader {
	v := viper.NewWithOptions(viper.WithDecoderRegistry(codec{}))
	v.SetConfigType(string(formatOf(file)))
	return &loader{file: file, viper: v, config: base(), sources: map[place]string{}}
}

func (l *loader) readFile() error {
	f, err := os.Open(l.file)
	if err != nil {
		return err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return err
	}
	if len(data) > maxFileSize {
		return fmt.Errorf("%s: a config file may be at most %dm long", l.file, maxFileSize>>20)
	}
	return l.read(data)
}

func (l *loader) read(data []byte) error {
	err := l.viper.ReadConfig(bytes.NewReader(data))
	mistake, ok := errors.AsType[*syntax.Error](err)
	if !ok {
		return err
	}
	err = fmt.Errorf("%s: %s", l.line(mistake.Line), mistake.Cause)
	// Text pasted from a web page has these. They cannot be seen, and only nginx's syntax takes them for spaces.
	if before, _, found := bytes.Cut(data, []byte("\u00a0")); found && formatOf(l.file) != syntax.Nginx {
		return fmt.Errorf("%w; note the no-break space on line %d", err, bytes.Count(before, []byte("\n"))+1)
	}
	return err
}

// line names a line of the file.
func (l *loader) line(n int) string {
	if l.file == "" {
		return fmt.Sprintf("line %d", n)
	}
	return fmt.Sprintf("%s:%d", l.file, n)
}

func (l *loader) build() error {
	c := l.config
	if err := l.fill(place{}, c.directives()); err != nil {
		return err
	}
	cluster := newCluster()
	for _, st := range l.statements(inCluster) {
		c.Cluster, l.sources[place{block: inCluster}] = cluster, l.line(st.Line)
	}
	if err := l.fill(place{block: inCluster}, cluster.directives()); err != nil {
		return err
	}
	if cluster.URL != nil {
		c.Cluster = cluster // which variables alone can ask for
	}
	for i, st := range l.statements(inAccount) {
		var a Account
		if err := l.fillBlock(place{block: inAccount, index: i}, a.directives(), st); err != nil {
			return err
		}
		c.Accounts = append(c.Accounts, a)
	}
	for i, st := range l.statements(inDestination) {
		d := NewDestination("")
		if err := l.fillBlock(place{block: inDestination, index: i}, d.directives(), st); err != nil {
			return err
		}
		c.Destinations = append(c.Destinations, d)
	}

	if c.Listen == nil {
		c.Listen = Default().Listen
	}
	if c.Destinations == nil {
		c.Destinations = Default().Destinations
	}
	if f := c.firstFault(); f != nil {
		return l.locate(f)
	}
	return nil
}

// statements returns what the file says for a key that nothing has overridden.
func (l *loader) statements(key string) []*syntax.Statement {
	statements, _ := l.viper.Get(key).([]*syntax.Statement)
	return statements
}

// fill sets each directive from the source that wins. The type of viper's
// answer tells which that is.
func (l *loader) fill(at place, table []directive) error {
	for _, d := range table {
		var statements []*syntax.Statement
		var source string
		switch found := l.viper.Get(d.key()).(type) {
		case []*syntax.Statement:
			statements = found
		case string:
			statements, source = scalars(d, found), variable(d.key())
		case []string:
			statements, source = scalars(d, found...), flagName(d.key())
		}
		for i, st := range statements {
			if st.Line > 0 {
				source = l.line(st.Line)
			}
			if d.name == "listen" {
				l.sources[place{block: d.name, index: i}] = source
			}
			if err := l.set(at, d, st, source); err != nil {
				return err
			}
		}
	}
	return nil
}

// fillBlock sets the directives of an account or a destination, which only a file can give.
func (l *loader) fillBlock(at place, table []directive, block *syntax.Statement) error {
	l.sources[at] = l.line(block.Line)
	for _, st := range block.Body {
		if err := l.set(at, named(table, st.Name), st, l.line(st.Line)); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) set(at place, d directive, st *syntax.Statement, source string) error {
	l.sources[at.of(d.name)] = source
	args, err := arguments(d, st)
	if err == nil && d.is(input) && st.Line > 0 && l.file != "" && !filepath.IsAbs(args[0]) {
		args[0], err = filepath.Abs(filepath.Join(filepath.Dir(l.file), args[0]))
	}
	if err == nil {
		err = d.value.Set(args)
	}
	if err != nil {
		return fmt.Errorf("%s: %s %w", source, d.name, err)
	}
	return nil
}

// locate blames a fault on what set its directive or, failing that, began its block.
func (l *loader) locate(f *fault) error {
	for _, source := range []string{l.sources[f.at], l.sources[f.at.of("")], l.file} {
		if source != "" {
			return fmt.Errorf("%s: %s", source, f.cause)
		}
	}
	return errors.New(f.cause)
}

// scalars returns the statements that variables or flags amount to. They have no line.
func scalars(d directive, texts ...string) []*syntax.Statement {
	if d.name == "listen" {
		texts = strings.Split(strings.Join(texts, ","), ",")
	}
	statements := make([]*syntax.Statement, len(texts))
	for i, text := range texts {
		statements[i] = syntax.Scalar(d.name, 0, text)
	}
	return statements
}

// settable returns the keys that variables and flags can set.
func settable() []string {
	var keys []string
	for _, d := range slices.Concat(new(Config).directives(), new(Cluster).directives()) {
		keys = append(keys, d.key())
	}
	return keys
}

func variable(key string) string { return envPrefix + strings.ToUpper(key) }

func flagName(key string) string { return "--" + strings.ReplaceAll(key, "_", "-") }
