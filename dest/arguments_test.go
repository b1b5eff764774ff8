package dest_test

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"xtomp/dest"
	"xtomp/internal/names"
	"xtomp/internal/selector"
)

// arguments are what follows the verb in a line of a script.
type arguments struct {
	words   []string
	options map[string]string
}

func parseArguments(words []string) arguments {
	a := arguments{options: map[string]string{}}
	for _, word := range words {
		if name, value, isOption := strings.Cut(word, "="); isOption {
			a.options[name] = value
		} else {
			a.words = append(a.words, word)
		}
	}
	return a
}

func (a arguments) to() string { return cmp.Or(a.options["to"], "d") }

func (a arguments) number(name string, otherwise int) int {
	if n, err := strconv.Atoi(a.options[name]); err == nil {
		return n
	}
	return otherwise
}

func (a arguments) has(name string) bool { return a.options[name] != "" }

func (a arguments) span(name string) time.Duration {
	span, _ := time.ParseDuration(a.options[name])
	return span
}

func isPattern(name string) bool { return names.Wildcard([]byte(name)) >= 0 }

// connection is the same for all whose names start with the same letter.
func connection(name string) uint64 { return uint64((name + "\x00")[0]) }

func (s *stage) idAt(c *consumer, body string) uint64 {
	if id, given := s.ids[c.name+":"+body]; given {
		return id
	}
	return s.ids[body]
}

func (s *stage) selector(a arguments) *selector.Selector {
	if !a.has("where") {
		return nil
	}
	parsed, err := selector.Parse(strings.ReplaceAll(a.options["where"], "~", " "))
	if err != nil {
		s.t.Fatal(err)
	}
	return parsed
}

func (s *stage) declaration(by string, a arguments) *dest.Declaration {
	d := &dest.Declaration{
		Name: a.to(), Connection: connection(by), User: a.options["user"],
		Exclusive: a.has("locked"), Private: a.has("user"), AutoDelete: a.has("auto"), Sole: a.has("sole"), OnlyAgrees: a.has("agrees"),
		Arguments: dest.Arguments{
			MaxPriority: a.number("priorities", 0), MaxLength: a.number("length", 0),
			Expiry: a.span("ttl"), IdleExpiry: a.span("idle"), DeadLetter: a.options["dead"],
		},
	}
	if topic := a.options["feed"]; topic != "" {
		d.Feed = &dest.Feed{
			Topic: topic, Filter: a.options["filter"], Pattern: isPattern(topic), Viewer: a.options["viewer"],
			Selector: s.selector(a), NoLocal: a.has("nolocal"), Readdress: a.has("virtual"),
		}
		if !a.has("virtual") {
			d.Like = topic
		}
	}
	return d
}
