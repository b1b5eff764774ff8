package conf

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"xtomp/conf/internal/value"
	"xtomp/internal/logging"
	"xtomp/limits"
)

// errorLog is the value of error_log: a target, then perhaps a level.
type errorLog struct{ c *Config }

func (v errorLog) Set(args []string) error {
	if len(args) > 2 {
		return errors.New("takes a target and a level, and no more")
	}
	v.c.ErrorLog = args[0]
	if word := strings.ToLower(args[0]); word == "stderr" || word == "stdout" || word == "off" {
		v.c.ErrorLog = word
	}
	if len(args) == 2 {
		v.c.LogLevel = strings.ToLower(args[1])
	} else if logging.CheckLevel(args[0]) == nil {
		return fmt.Errorf(`needs a target before the level, as in "stderr %s"`, args[0])
	}
	return nil
}

func (v errorLog) Check() error {
	if err := value.Printable(v.c.ErrorLog); err != nil {
		return err
	}
	if err := logging.CheckTarget(v.c.ErrorLog); err != nil {
		return err
	}
	return logging.CheckLevel(v.c.LogLevel)
}

func (v errorLog) Print() [][]string { return value.One(v.c.ErrorLog, v.c.LogLevel) }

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

// tidyOrigin spells an origin as browsers send it.
func tidyOrigin(origin string) string {
	return strings.TrimRight(strings.ToLower(origin), "/ ")
}

func validOrigin(origin string) error {
	if origin == "*" || origin == "null" {
		return nil
	}
	if u, err := url.Parse(origin); err != nil || u.Host == "" || !strings.EqualFold(u.Scheme+"://"+u.Host, origin) {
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
