package conf

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/bcrypt"
)

// A place is a directive, or with no name a whole block, within a Config.
// Each listener counts as a block.
type place struct {
	block string
	index int
	name  string
}

func (p place) of(name string) place {
	p.name = name
	return p
}

// A fault is a broken rule, and the place to mend it.
type fault struct {
	at    place
	cause string
}

func (p place) faultf(format string, args ...any) *fault {
	return &fault{p, fmt.Sprintf(format, args...)}
}

// Validate reports the first value that is out of range or at odds with
// another. [Load] and [Parse] return only configurations that pass. It opens no files.
func (c *Config) Validate() error {
	f := c.firstFault()
	switch {
	case f == nil:
		return nil
	case f.at.block == inDestination:
		return fmt.Errorf("destination %q: %s", c.Destinations[f.at.index].Name, f.cause)
	case f.at.block == inAccount:
		return fmt.Errorf("account %q: %s", c.Accounts[f.at.index].Name, f.cause)
	case f.at.block == inCluster:
		return fmt.Errorf("cluster: %s", f.cause)
	}
	return errors.New(f.cause)
}

func (c *Config) firstFault() *fault {
	for _, check := range []func() *fault{
		c.checkValues, c.checkListeners, c.checkServer, c.checkAccounts, c.checkDestinations, c.checkCluster,
	} {
		if f := check(); f != nil {
			return f
		}
	}
	return nil
}

func (c *Config) checkValues() *fault {
	for _, s := range c.sections() {
		for _, d := range s.directives {
			if err := d.value.Check(); err != nil {
				return s.of(d.name).faultf("%s %v", d.name, err)
			}
		}
	}
	return nil
}

func (c *Config) checkListeners() *fault {
	if len(c.Listen) == 0 {
		return place{}.faultf("listen needs at least one address")
	}
	taken := map[string]bool{}
	for i, l := range c.Listen {
		at := place{block: "listen", index: i}
		switch {
		case taken[l.Address]:
			return at.faultf("listen %s is given twice", l.spelling())
		case l.SSL && (c.SSLCertificate == "" || c.SSLCertificateKey == ""):
			return at.faultf("listen %s ssl needs ssl_certificate and ssl_certificate_key", l.spelling())
		}
		taken[l.Address] = l.Network == "unix" || !strings.HasSuffix(l.Address, ":0")
	}
	switch at := (place{name: "admin_listen"}); {
	case taken[c.AdminListen]:
		return at.faultf("admin_listen %s is also a listen address", c.AdminListen)
	case c.AdminListen != "" && !loopback(c.AdminListen) && (c.AdminLogin == "" || c.AdminPasscode == ""):
		return at.faultf("admin_listen %s is beyond loopback, so it needs admin_login and admin_passcode", c.AdminListen)
	}
	return nil
}

// together requires both of two directives, or neither.
func (p place) together(name, text, otherName, otherText string) *fault {
	if text == "" {
		name, text, otherName, otherText = otherName, otherText, name, text
	}
	if text != "" && otherText == "" {
		return p.of(name).faultf("%s needs %s", name, otherName)
	}
	return nil
}

func (c *Config) checkServer() *fault {
	var at place
	if c.HeartBeatWriteMax != 0 && c.HeartBeatWriteMax < c.HeartBeatWriteMin {
		return at.of("heart_beat_write_max").faultf("heart_beat_write_max is below heart_beat_write_min (%v)", c.HeartBeatWriteMin)
	}
	for _, origin := range c.WebsocketsOrigin {
		if origin != "*" && strings.Contains(origin, "*") {
			return at.of("websockets_origin").faultf("websockets_origin %q is compared whole; list each origin, or give * alone", origin)
		}
	}
	return cmp.Or(
		at.together("login", c.Login, "passcode", c.Passcode),
		at.wholeHash("passcode", c.Passcode),
		at.wholeHash("admin_passcode", c.AdminPasscode),
		at.together("admin_login", c.AdminLogin, "admin_passcode", c.AdminPasscode),
		at.together("ssl_certificate", c.SSLCertificate, "ssl_certificate_key", c.SSLCertificateKey),
	)
}

// wholeHash refuses a damaged hash, which no password would match.
func (p place) wholeHash(name, passcode string) *fault {
	if damagedHash(passcode) {
		return p.of(name).faultf("%s starts like a bcrypt hash but is not a whole one; make it with xtomp passwd", name)
	}
	return nil
}

func (c *Config) checkAccounts() *fault {
	names := map[string]bool{}
	for i, a := range c.Accounts {
		at := place{block: inAccount, index: i}
		switch {
		case a.Name == "" || a.Passcode == "":
			return at.faultf("an account needs a name and a passcode")
		case names[a.Name]:
			return at.of("name").faultf("name %q belongs to an earlier account", a.Name)
		}
		if damaged := at.wholeHash("passcode", a.Passcode); damaged != nil {
			return damaged
		}
		names[a.Name] = true
	}
	return nil
}

func (c *Config) checkDestinations() *fault {
	names := map[string]bool{}
	for i, d := range c.Destinations {
		switch at := (place{block: inDestination, index: i}); {
		case d.Name == "":
			return at.faultf("a destination needs a name")
		case names[d.Name]:
			return at.of("name").faultf("name %q belongs to an earlier destination", d.Name)
		case d.Filter && d.FilterHeader == "":
			return at.of("filter").faultf("filter needs filter_header")
		case d.FilterUser && !d.Filter:
			return at.of("filter_user").faultf("filter_user needs filter on")
		case d.History > 0 && d.MinDelivery == 1:
			return at.of("history").faultf("history is for topics, and min_delivery 1 makes this a queue")
		case d.Filter && slices.Contains([]string{"receipt", "transaction", "ack", "subscription"}, d.FilterHeader):
			return at.of("filter_header").faultf("filter_header cannot be %s, which is not passed on from a SEND", d.FilterHeader)
		case temporary(d.Name) && d.Name != "/temp-queue/*", temporary(d.DeadLetter):
			return at.faultf("names under /temp-queue/ and /reply-queue/ are the broker's; only a block named /temp-queue/* can set their limits")
		case d.Shared && c.Cluster == nil:
			return at.of("shared").faultf("shared needs a cluster block in server")
		}
		names[d.Name] = true
	}
	for i, d := range c.Destinations {
		if d.DeadLetter != "" && !covers(names, d.DeadLetter) {
			return place{inDestination, i, "dead_letter"}.faultf("dead_letter %q matches no destination", d.DeadLetter)
		}
	}
	return nil
}

func temporary(name string) bool {
	return strings.HasPrefix(name, "/temp-queue/") || strings.HasPrefix(name, "/reply-queue/")
}

func damagedHash(passcode string) bool {
	const length = 60
	_, err := bcrypt.Cost([]byte(passcode))
	return bcryptPrefix.MatchString(passcode) && (err != nil || len(passcode) != length)
}

var bcryptPrefix = regexp.MustCompile(`^\$2[abxy]\$\d\d\$`)

// covers reports whether names has this name, or a template for it.
func covers(names map[string]bool, name string) bool {
	for end := range len(name) + 1 {
		if names[name[:end]+"*"] {
			return true
		}
	}
	return names[name]
}

func (c *Config) checkCluster() *fault {
	at, cl := place{block: inCluster}, c.Cluster
	switch {
	case cl == nil:
		return nil
	case len(cl.URL) == 0 || cl.Name == "":
		return at.faultf("a cluster needs a url, and a name that is not empty")
	case cl.Token != "" && cl.User != "":
		return at.of("token").faultf("token and user are two ways to log in; give one")
	}
	return cmp.Or(
		at.together("user", cl.User, "password", cl.Password),
		at.together("ssl_certificate", cl.SSLCertificate, "ssl_certificate_key", cl.SSLCertificateKey),
	)
}
