package conf

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"xtomp/conf/internal/value"
	"xtomp/internal/logging"
	"xtomp/internal/ws"
	"xtomp/limits"
)

// errorLogs is the value of error_log. Each statement adds a target, perhaps with a level.
type errorLogs struct {
	c     *Config
	given bool // the default has been replaced
}

func (v *errorLogs) Set(args []string) error {
	if len(args) > 2 {
		return errors.New("takes a target and a level, and no more")
	}
	log := Log{Target: args[0], Level: defaultLevel}
	if word := strings.ToLower(args[0]); word == "stderr" || word == "stdout" || word == "off" {
		log.Target = word
	}
	if len(args) == 2 {
		log.Level = strings.ToLower(args[1])
	} else if logging.CheckLevel(args[0]) == nil {
		return fmt.Errorf(`needs a target before the level, as in "stderr %s"`, args[0])
	}
	if v.given {
		v.c.MoreErrorLogs = append(v.c.MoreErrorLogs, log)
	} else {
		v.c.ErrorLog, v.c.LogLevel, v.given = log.Target, log.Level, true
	}
	return nil
}

func (v *errorLogs) all() []Log {
	return append([]Log{{v.c.ErrorLog, v.c.LogLevel}}, v.c.MoreErrorLogs...)
}

func (v *errorLogs) Check() error {
	for _, log := range v.all() {
		if err := cmp.Or(value.Printable(log.Target), logging.CheckTarget(log.Target), logging.CheckLevel(log.Level)); err != nil {
			return err
		}
	}
	return nil
}

func (v *errorLogs) Print() (statements [][]string) {
	for _, log := range v.all() {
		statements = append(statements, []string{log.Target, log.Level})
	}
	return statements
}

// dialect is the value of dialect. It can be "off", so that a flag can undo a file's.
type dialect struct{ to *string }

func (v dialect) Set(args []string) error {
	if *v.to = strings.ToLower(args[0]); slices.Contains([]string{"off", "no", "false", "none"}, *v.to) {
		*v.to = ""
	}
	return nil
}

func (v dialect) Check() error {
	return value.Choice{To: v.to, Of: []string{"activemq", "rabbitmq", ""}}.Check()
}

func (v dialect) Print() [][]string { return value.One(cmp.Or(*v.to, "off")) }

// exchanges is the value of exchange. Each statement adds one.
type exchanges struct{ to *[]Exchange }

func (v exchanges) Set(args []string) error {
	if len(args) != 2 {
		return errors.New(`takes a name and a kind, as in "orders topic"`)
	}
	*v.to = append(*v.to, Exchange{Name: args[0], Kind: strings.ToLower(args[1])})
	return nil
}

func (v exchanges) Check() error {
	names := map[string]bool{}
	for _, e := range *v.to {
		switch {
		case e.Name == "" || strings.ContainsAny(e.Name, "/*#>") || strings.HasPrefix(e.Name, "amq."):
			return fmt.Errorf(`cannot be named %.40q: a name has none of / * # >, and those that begin with "amq." are built in`, e.Name)
		case names[e.Name]:
			return fmt.Errorf("%.40q is given twice", e.Name)
		}
		names[e.Name] = true
		kind := value.Choice{To: &e.Kind, Of: []string{"topic", "direct", "fanout"}}
		if err := cmp.Or(value.Printable(e.Name), validName(e.Name), kind.Check()); err != nil {
			return err
		}
	}
	return nil
}

func (v exchanges) Print() (statements [][]string) {
	for _, e := range *v.to {
		statements = append(statements, []string{e.Name, e.Kind})
	}
	return statements
}

// keySetURL is the value of jwks_url, whose password and query may be secrets.
type keySetURL struct{ value.Text }

func (v keySetURL) Print() [][]string {
	address, _, hasQuery := strings.Cut(*v.To, "?")
	if hasQuery {
		address += "?" + value.Hidden
	}
	if u, err := url.Parse(address); err != nil || u.User != nil {
		address = hideUserinfo(address)
	}
	return value.One(address)
}

func validHTTPURL(text string) error {
	// The parser's own error would quote the password.
	if u, err := url.Parse(text); err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" {
		return errors.New("must be like https://example.org/.well-known/jwks.json")
	}
	return nil
}

// consumedHeaders are those of a SEND that its MESSAGE does not have.
var consumedHeaders = []string{"receipt", "transaction", "ack", "subscription"}

func validPassedHeader(name string) error {
	if slices.Contains(consumedHeaders, name) {
		return fmt.Errorf("cannot be %s, which is not passed on from a SEND", name)
	}
	return validName(name)
}

func validSenderHeader(name string) error {
	const taken = `destination content-length content-type message-id redelivered delivery-count dropped gap retained
		reply-to expires expiration priority dedup-id original-destination dead-reason`
	switch {
	case slices.Contains(strings.Fields(taken), name):
		return fmt.Errorf("cannot be %s, which has a meaning of its own", name)
	case strings.ContainsAny(name, `:\`):
		return errors.New("cannot have a colon or a backslash")
	}
	return validPassedHeader(name)
}

// tidyPrefix drops the slashes that end a path, unless it is the root.
func tidyPrefix(prefix string) string { return cmp.Or(strings.TrimRight(prefix, "/"), "/") }

func validPrefix(prefix string) error {
	if !strings.HasPrefix(prefix, "/") || path.Clean(prefix) != prefix || strings.ContainsAny(prefix, "?#* ") {
		return fmt.Errorf("must list paths such as /app, not %.60q", hideUserinfo(prefix))
	}
	return validName(prefix)
}

// validName accepts what a client could send as a name in a header.
func validName(name string) error {
	switch {
	case len(name) > limits.NameCeiling:
		return fmt.Errorf("must be at most %d bytes long", limits.NameCeiling)
	case name != strings.TrimSpace(name):
		return errors.New("must not begin or end with a space")
	}
	return nil
}

// wildcard matches a name that SUBSCRIBE would read as a pattern.
var wildcard = regexp.MustCompile(`\*|(^|[/.])[>#]$`)

func validTemplate(name string) error {
	if wildcard.MatchString(strings.TrimSuffix(name, "*")) {
		return errors.New(`may have only one wildcard, a "*" at its end`)
	}
	return validName(name)
}

func validTarget(name string) error {
	if wildcard.MatchString(name) {
		return errors.New("must name one destination, with no wildcard")
	}
	return validName(name)
}

func validOrigin(origin string) error {
	if !ws.ValidOrigin(origin) {
		return fmt.Errorf(`must list origins such as https://example.org, with no path, or be "*"; %.60q is not one`, hideUserinfo(origin))
	}
	return nil
}

func validNATSURL(text string) error {
	if !strings.Contains(text, "://") {
		text = "nats://" + text // as the NATS client assumes
	}
	// The parser's own error would quote the password.
	if u, err := url.Parse(text); err == nil && u.Hostname() != "" && strings.Count(text, "@") <= 1 && strings.Contains(text, "@") == (u.User != nil) {
		switch u.Scheme {
		case "nats", "tls", "ws", "wss":
			return nil
		}
	}
	return errors.New("must be like nats://host:4222 (or tls, ws, wss), with punctuation in a password percent-encoded")
}

var userinfo = regexp.MustCompile(`^(\w+://)?([^:@]*:)?.*@`)

// hideUserinfo hides the password in a URL, or the token that stands alone in its place.
func hideUserinfo(text string) string {
	return userinfo.ReplaceAllString(text, "${1}${2}"+value.Hidden+"@")
}

// clusterName is what NATS allows in both a subject's token and a stream's name.
var clusterName = regexp.MustCompile(`^[\w-]{1,64}$`)

func validClusterName(name string) error {
	if !clusterName.MatchString(name) {
		return errors.New(`must be at most 64 letters, digits, "-" and "_"`)
	}
	return nil
}
