package conf

import (
	"errors"
	"fmt"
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

// A codec decodes a config file for viper. It takes the place of viper's own
// for YAML, TOML and JSON too, since those forget lines, guess at types and
// let a repeated key win.
type codec struct{ files *fileSet }

// settings has the statements that a file gives for each key.
type settings map[string][]*syntax.Statement

// Decoder implements [viper.DecoderRegistry].
func (c codec) Decoder(string) (viper.Decoder, error) { return c, nil }

// Decode implements [viper.Decoder]. It refuses every mistake that a statement
// can make by itself, even in one that a variable or flag will override.
func (c codec) Decode(data []byte, into map[string]any) error {
	body, err := c.files.parse(c.files.main, data)
	if err != nil {
		return err
	}
	found := settings{}
	if err := collect(top, body, found); err != nil {
		return err
	}
	for key, statements := range found {
		into[key] = statements
	}
	return nil
}

// collect checks the statements of one block and adds them to found.
func collect(block string, body []*syntax.Statement, found settings) error {
	overridden := overrides(block, body)
	var lastSecret *syntax.Statement
	for _, st := range body {
		st.Name = strings.ToLower(st.Name)
		loose := formatOf(st.File) != syntax.Nginx
		d, ok := find(block, st.Name, loose)
		switch {
		case !ok && lastSecret != nil && st.Where() == lastSecret.Where() && !isDirective(st.Name):
			return st.Errorf("an unknown directive follows a secret; if it is part of the secret, put that in quotes")
		case !ok:
			return st.Errorf("%s", unknown(block, st.Name, loose))
		case !d.isBlock() && runsOn(block, st):
			return st.Errorf(`%s lacks its closing ";", or a value that is also a directive's name needs quotes`, d.name)
		case d.is(secret):
			lastSecret = st
		}
		if earlier := found[d.key()]; earlier != nil && !d.is(repeats) && !overridden[st.Name] {
			return st.Errorf("%s is already given %s", d.name, seenFrom(st, earlier[0]))
		}
		if !overridden[st.Name] {
			found[d.key()] = append(found[d.key()], st)
		}

		if d.isBlock() {
			if err := enter(d, st, found); err != nil {
				return err
			}
		} else if err := try(d, st); err != nil {
			return st.Errorf("%s %v", d.name, err)
		}
	}
	return nil
}

// overrides returns the names of the directives that the server block sets, if
// body is that of the xtomp block around it. As in nginx, the inner ones win,
// but listeners and blocks add up.
func overrides(block string, body []*syntax.Statement) map[string]bool {
	server := slices.IndexFunc(body, func(st *syntax.Statement) bool { return st.Name == inServer })
	if block != inXtomp || server < 0 || formatOf(body[server].File) != syntax.Nginx {
		return nil
	}
	names := map[string]bool{}
	for _, st := range body[server].Body {
		names[st.Name] = !st.Block && st.Name != "listen"
	}
	return names
}

// runsOn reports whether a statement seems to have swallowed the next. A plain
// word such as "record" may well be a value, so it counts as a directive only
// if what follows would be that directive's value.
func runsOn(block string, st *syntax.Statement) bool {
	return slices.ContainsFunc(st.Suspects, func(i int) bool {
		d, ok := find(block, strings.ToLower(st.Args[i]), false)
		takes := func(n int) bool {
			return i+n < len(st.Args) && try(d, &syntax.Statement{Args: st.Args[i+1:][:n]}) == nil
		}
		return ok && !d.isBlock() && (strings.Contains(d.name, "_") || takes(1) || takes(2))
	})
}

// seenFrom says where other is, for a message about st.
func seenFrom(st, other *syntax.Statement) string {
	if st.File == other.File {
		return fmt.Sprintf("on line %d", other.Line)
	}
	return "at " + other.Where()
}

// enter collects the body of a block.
func enter(d directive, st *syntax.Statement, found settings) error {
	switch {
	case len(st.Args) > 0 && (d.name == inAccount || d.name == inDestination):
		return st.Errorf("%s must be a block, with its name inside as a name directive", d.name)
	case len(st.Args) > 0, !st.Block && formatOf(st.File) == syntax.Nginx:
		return st.Errorf("%s must be a block, and takes no value", d.name)
	case d.is(repeats):
		found = settings{} // each has directives of its own, which stay in its body
	}
	return collect(d.name, st.Body, found)
}

// try applies a statement to a field that is then thrown away.
func try(d directive, st *syntax.Statement) error {
	if d.value == nil {
		_, err := arguments(d, st)
		return err
	}
	d = named(scratch(d.block), d.name)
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
