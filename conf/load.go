package conf

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/viper"

	"xtomp/conf/internal/syntax"
)

const envPrefix = "XTOMP_"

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
	for _, included := range l.files.empty {
		warnings = append(warnings, included+" has no directives")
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
	file  string
	files *fileSet
	// idle has the options of listen that mean nothing here, each with its source.
	idle    []string
	viper   *viper.Viper
	config  *Config
	sources map[place]string // the line, variable or flag that set each place
}

func newLoader(file string) *loader {
	files := &fileSet{main: file}
	v := viper.NewWithOptions(viper.WithDecoderRegistry(codec{files}))
	v.SetConfigType(string(formatOf(file)))
	return &loader{file: file, files: files, viper: v, config: base(), sources: map[place]string{}}
}

func (l *loader) readFile() error {
	data, err := l.files.text(l.file)
	if err != nil {
		return err
	}
	return l.read(data)
}

func (l *loader) read(data []byte) error {
	err := l.viper.ReadConfig(bytes.NewReader(data))
	mistake, ok := errors.AsType[*syntax.Error](err)
	if !ok {
		return err
	}
	// Text pasted from a web page has these. They cannot be seen, and only nginx's syntax takes them for spaces.
	before, _, found := bytes.Cut(data, []byte("\u00a0"))
	if found && mistake.File == l.file && formatOf(l.file) != syntax.Nginx {
		return fmt.Errorf("%w; note the no-break space on line %d", mistake, bytes.Count(before, []byte("\n"))+1)
	}
	return mistake
}

func (l *loader) build() error {
	c := l.config
	if err := l.fill(place{}, c.directives()); err != nil {
		return err
	}
	cluster, jwt := newCluster(), NewJWT()
	if err := cmp.Or(l.fill(place{block: inCluster}, cluster.directives()), l.fill(place{block: inJWT}, jwt.directives())); err != nil {
		return err
	}
	// Variables alone can ask for either block.
	if l.statements(inCluster) != nil || cluster.URL != nil {
		c.Cluster = cluster
	}
	if l.statements(inJWT) != nil || *jwt != *NewJWT() {
		c.JWT = jwt
	}
	err := cmp.Or(
		fillEach(l, inFault, &c.FaultRules, Fault{}, (*Fault).directives),
		fillEach(l, inAccount, &c.Accounts, Account{}, (*Account).directives),
		fillEach(l, inDestination, &c.Destinations, NewDestination(""), (*Destination).directives),
	)
	if err != nil {
		return err
	}

	c.Compat = c.Compat || c.Dialect != ""
	if c.Listen == nil {
		c.Listen = Default().Listen
	}
	if c.Destinations == nil {
		c.Destinations = Default().Destinations
	}
	if m := c.firstMistake(); m != nil {
		return l.locate(m)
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
	for _, st := range l.statements(at.block) {
		l.sources[at] = st.Where()
	}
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
				source = st.Where()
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

// fillEach adds to list one element, which starts as initial, for each block of this name.
func fillEach[T any](l *loader, block string, list *[]T, initial T, directives func(*T) []directive) error {
	for i, st := range l.statements(block) {
		element := initial
		if err := l.fillBlock(place{block: block, index: i}, directives(&element), st); err != nil {
			return err
		}
		*list = append(*list, element)
	}
	return nil
}

// fillBlock sets the directives of a block that repeats, which only a file can give.
func (l *loader) fillBlock(at place, table []directive, block *syntax.Statement) error {
	l.sources[at] = block.Where()
	for _, st := range block.Body {
		if err := l.set(at, named(table, st.Name), st, st.Where()); err != nil {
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
	for _, option := range args[1:] {
		if d.name == "listen" && idleOption(option) {
			l.idle = append(l.idle, fmt.Sprintf("listen's %s (%s)", option, l.brief(source)))
		}
	}
	return nil
}

// locate blames a mistake on what set its directive or, failing that, began its block.
func (l *loader) locate(m *mistake) error {
	if source := cmp.Or(l.sources[m.at], l.sources[m.at.of("")], l.file); source != "" {
		return fmt.Errorf("%s: %s", source, m.cause)
	}
	return errors.New(m.cause)
}

// scalars returns the statements that variables or flags amount to. They have no line.
func scalars(d directive, texts ...string) []*syntax.Statement {
	if d.is(commas) {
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
	for _, d := range slices.Concat(scratch(inServer), scratch(inCluster), scratch(inJWT)) {
		keys = append(keys, d.key())
	}
	return keys
}

func variable(key string) string { return envPrefix + strings.ToUpper(key) }

func flagName(key string) string { return "--" + strings.ReplaceAll(key, "_", "-") }
