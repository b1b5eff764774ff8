package conf

import (
	"fmt"
	"slices"
	"strings"

	"xtomp/conf/internal/syntax"
	"xtomp/conf/internal/value"
)

// String returns the configuration as a valid xtomp.conf, with its secrets
// hidden. Defaults are spelled out, but for the features that a destination does not use.
func (c *Config) String() string {
	var p printer
	sections := c.sections()
	own := sections[0].directives
	p.directives(top, own)
	p.block(inEvents, func() { p.directives(inEvents, own) })
	p.block(inXtomp, func() {
		p.directives(inXtomp, own)
		p.block(inServer, func() {
			p.directives(inServer, own)
			for _, s := range sections[1:] {
				if s.block == inDestination || s.block == inFault {
					s.directives = slices.DeleteFunc(s.directives, unused)
				}
				p.block(s.block, func() { p.directives(s.block, s.directives) })
			}
		})
	})
	return p.String()
}

// unused reports whether a directive of a destination or a fault is off, as it is by default.
func unused(d directive) bool {
	statements := d.value.Print()
	_, isText := d.value.(value.Text)
	return !isText && len(statements) == 1 && slices.Contains([]string{"off", "none", "never", "always", "unlimited"}, statements[0][0])
}

type printer struct {
	strings.Builder
	indent string
}

func (p *printer) block(name string, body func()) {
	if !strings.HasSuffix(p.String(), "{\n") {
		p.WriteString("\n")
	}
	outer := p.indent
	fmt.Fprintf(p, "%s%s {\n", outer, name)
	p.indent += "    "
	body()
	p.indent = outer
	fmt.Fprintf(p, "%s}\n", outer)
}

// directives prints those of table that belong in block.
func (p *printer) directives(block string, table []directive) {
	for _, d := range table {
		if d.block != block {
			continue
		}
		for _, args := range d.value.Print() {
			p.WriteString(p.indent + d.name)
			for i, arg := range args {
				if i > 0 && isDirective(arg) {
					p.WriteString(` "` + arg + `"`) // or it would read as a missing semicolon
				} else {
					p.WriteString(" " + syntax.Quote(arg))
				}
			}
			p.WriteString(";\n")
		}
	}
}
