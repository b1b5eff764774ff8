package conf

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/viper"

	"xtomp/conf/internal/syntax"
)

func init() {
	// viper consults this list before it asks a registry.
	viper.SupportedExts = append(viper.SupportedExts, string(syntax.Nginx))
}

// formatOf chooses a format by a file's extension.
func formatOf(file string) syntax.Format {
	switch strings.ToLower(filepath.Ext(file)) {
	case ".yaml", ".yml":
		return syntax.YAML
	case ".toml":
		return syntax.TOML
	case ".json":
		return syntax.JSON
	}
	return syntax.Nginx
}

// A codec decodes one format for viper. It takes the place of viper's own
// for YAML, TOML and JSON too, since those forget lines, guess at types and
// let a repeated key win.
type codec struct{ format syntax.Format }

// settings has the statements that a file gives for each key.
type settings map[string][]*syntax.Statement

// Decoder implements [viper.DecoderRegistry].
func (codec) Decoder(format string) (viper.Decoder, error) {
	return codec{syntax.Format(format)}, nil
}

// Decode implements [viper.Decoder]. It refuses every mistake that a statement
// can make by itself, even in one that a variable or flag will override.
func (c codec) Decode(data []byte, into map[string]any) error {
	body, err := c.format.Parse(data)
	if err != nil {
		return err
	}
	found := settings{}
	if err := c.collect(top, body, found); err != nil {
		return err
	}
	for key, statements := range found {
		into[key] = statements
	}
	return nil
}

// collect checks the statements of one block and adds them to found.
func (c codec) collect(block string, body []*syntax.Statement, found settings) error {
	loose := c.format != syntax.Nginx
	secretLine := 0
	for _, st := range body {
		st.Name = strings.ToLower(st.Name)
		d, ok := find(block, st.Name, loose)
		switch {
		case !ok && st.Line == secretLine && !isDirective(st.Name):
			return syntax.Errorf(st.Line, "an unknown directive follows a secret; if it is part of the secret, put that in quotes")
		case !ok:
			return syntax.Errorf(st.Line, "%s", unknown(block, st.Name, loose))
		case !d.isBlock() && slices.ContainsFunc(st.Wrapped, isDirective):
			return syntax.Errorf(st.Line, `%s lacks its closing ";"`, d.name)
		case d.is(words) && slices.ContainsFunc(st.Later, func(word string) bool { _, ok := find(block, strings.ToLower(word), false); return ok }):
			return syntax.Errorf(st.Line, `%s lacks its closing ";", or a value that is also a directive's name needs quotes`, d.name)
		case d.is(secret):
			secretLine = st.Line
		}
		if earlier := found[d.key()]; earlier != nil && !d.is(repeats) {
			return syntax.Errorf(st.Line, "%s is already given on line %d", d.name, earlier[0].Line)
		}
		found[d.key()] = append(found[d.key()], st)

		if d.isBlock() {
			if err := c.enter(d, st, found); err != nil {
				return err
			}
		} else if err := try(d, st); err != nil {
			return syntax.Errorf(st.Line, "%s %v", d.name, err)
		}
	}
	return nil
}

// enter collects the body of a block.
func (c codec) enter(d directive, st *syntax.Statement, found settings) error {
	switch {
	case len(st.Args) > 0 && d.is(repeats):
		return syntax.Errorf(st.Line, "%s must be a block, with its name inside as a name directive", d.name)
	case len(st.Args) > 0, !st.Block && c.format == syntax.Nginx:
		return syntax.Errorf(st.Line, "%s must be a block, and takes no value", d.name)
	case d.is(repeats):
		found = settings{} // each has directives of its own, which stay in its body
	}
	return c.collect(d.name, st.Body, found)
}

// try applies a statement to a field that is then thrown away.
func try(d directive, st *syntax.Statement) error {
	if d.is(ignored) {
		_, err := arguments(d, st)
		return err
	}
	var table []directive
	switch d.block {
	case inAccount:
		table = new(Account).directives()
	case inDestination:
		table = new(Destination).directives()
	case inCluster:
		table = new(Cluster).directives()
	default:
		table = base().directives()
	}
	d = named(table, d.name)
	args, err := arguments(d, st)
	if err != nil {
		return err
	}
	if err := d.value.Set(args); err != nil {
		return err
	}
	return d.value.Check()
}

// named returns a directive that table is known to have.
func named(table []directive, name string) directive {
	return table[slices.IndexFunc(table, func(d directive) bool { return d.name == name })]
}

// arguments returns a statement's words, if there are as many as d takes.
func arguments(d directive, st *syntax.Statement) (args []string, err error) {
	args = st.Args
	if st.Unsplit && d.is(words) {
		if args, err = syntax.Words(args[0]); err != nil {
			return nil, errors.New("is malformed: " + err.Error())
		}
	}
	switch {
	case st.Block && len(args) > 0:
		return nil, errors.New(`is not a block: it lacks its closing ";", or its value needs quotes`)
	case st.Block:
		return nil, errors.New("takes a value, not a block")
	case len(args) == 0 || slices.Contains(args, ""):
		return nil, errors.New("needs a value")
	case len(args) > 1 && !d.is(words):
		return nil, errors.New(`takes one value: quote one that has spaces, write a unit without a space, and end with ";"`)
	}
	return args, nil
}
