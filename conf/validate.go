package conf

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"xtomp/internal/auth"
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

// A mistake is a broken rule, and the place to mend it.
type mistake struct {
	at    place
	cause string
}

func (p place) errorf(format string, args ...any) *mistake {
	return &mistake{p, fmt.Sprintf(format, args...)}
}

// Validate reports the first value that is out of range or at odds with
// another. [Load] and [Parse] return only configurations that pass. It opens no files.
func (c *Config) Validate() error {
	m := c.firstMistake()
	switch {
	case m == nil:
		return nil
	case m.at.block == inDestination:
		return fmt.Errorf("destination %q: %s", c.Destinations[m.at.index].Name, m.cause)
	case m.at.block == inAccount:
		return fmt.Errorf("account %q: %s", c.Accounts[m.at.index].Name, m.cause)
	case m.at.block == inFault:
		return fmt.Errorf("fault %d: %s", m.at.index+1, m.cause)
	case m.at.block == inCluster, m.at.block == inJWT:
		return fmt.Errorf("%s: %s", m.at.block, m.cause)
	}
	return errors.New(m.cause)
}

func (c *Config) firstMistake() *mistake {
	for _, check := range []func() *mistake{
		c.checkValues, c.checkListeners, c.checkServer, c.checkAccounts, c.checkDestinations, c.checkCluster,
		c.checkJWT, c.checkFaults,
	} {
		if m := check(); m != nil {
			return m
		}
	}
	return nil
}

func (c *Config) checkValues() *mistake {
	for _, s := range c.sections() {
		if m := s.checkValues(); m != nil {
			return m
		}
	}
	return nil
}

func (s section) checkValues() *mistake {
	for _, d := range s.directives {
		if err := d.value.Check(); err != nil {
			return s.of(d.name).errorf("%s %v", d.name, err)
		}
	}
	return nil
}

func (c *Config) checkListeners() *mistake {
	if len(c.Listen) == 0 {
		return place{}.errorf("listen needs at least one address")
	}
	taken := map[string]string{} // the directive that has each address
	claim := func(at place, directive string, l Listener) *mistake {
		switch other := taken[l.Address]; {
		case l.Address == "":
			return nil
		case other == directive:
			return at.errorf("%s %s is given twice", directive, l.spelling())
		case other != "":
			return at.errorf("%s %s is also the address of %s", directive, l.spelling(), other)
		case l.SSL && (c.SSLCertificate == "" || c.SSLCertificateKey == ""):
			return at.errorf("%s %s ssl needs ssl_certificate and ssl_certificate_key", directive, l.spelling())
		case l.ProxyProtocol && l.Network == "tcp" && len(c.SetRealIPFrom) == 0:
			return at.errorf("%s %s proxy_protocol needs set_real_ip_from, to name the proxies that are believed", directive, l.spelling())
		case l.Network == "unix" || !strings.HasSuffix(l.Address, ":0"):
			taken[l.Address] = directive
		}
		return nil
	}
	for i, l := range c.Listen {
		if m := claim(place{block: "listen", index: i}, "listen", l); m != nil {
			return m
		}
	}
	admin := place{name: "admin_listen"}
	if c.AdminListen != "" && !loopback(c.AdminListen) && (c.AdminLogin == "" || c.AdminPasscode == "") {
		return admin.errorf("admin_listen %s is beyond loopback, so it needs admin_login and admin_passcode", c.AdminListen)
	}
	return cmp.Or(
		claim(admin, "admin_listen", Listener{Address: c.AdminListen, SSL: c.AdminSSL}),
		claim(place{name: "publish_listen"}, "publish_listen", Listener{Address: c.PublishListen, SSL: c.PublishSSL}),
	)
}

// together requires both of two directives, or neither.
func (p place) together(name, text, otherName, otherText string) *mistake {
	if text == "" {
		name, text, otherName, otherText = otherName, otherText, name, text
	}
	if text != "" && otherText == "" {
		return p.of(name).errorf("%s needs %s", name, otherName)
	}
	return nil
}

func (c *Config) checkServer() *mistake {
	var at place
	if c.HeartBeatWriteMax != 0 && c.HeartBeatWriteMax < c.HeartBeatWriteMin {
		return at.of("heart_beat_write_max").errorf("heart_beat_write_max is below heart_beat_write_min (%v)", c.HeartBeatWriteMin)
	}
	for _, origin := range c.WebsocketsOrigin {
		if origin != "*" && strings.Contains(origin, "*") {
			return at.of("websockets_origin").errorf("websockets_origin %q is compared whole; list each origin, or give * alone", origin)
		}
	}
	switch {
	case c.WebsocketsCompress && !c.Websockets:
		return at.of("websockets_compress").errorf("websockets_compress needs websockets on")
	case len(c.SockJS) > 0 && !c.Websockets:
		return at.of("sockjs").errorf("sockjs needs websockets on")
	case len(c.Exchanges) > 0 && c.Dialect != "rabbitmq":
		return at.of("exchange").errorf("exchange needs dialect rabbitmq")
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
func (p place) wholeHash(name, passcode string) *mistake {
	if err := auth.CheckPasscode(passcode); errors.Is(err, auth.ErrDamagedHash) {
		return p.of(name).errorf("%s %v", name, err)
	}
	return nil
}

func (c *Config) checkAccounts() *mistake {
	names := map[string]bool{}
	for i, a := range c.Accounts {
		at := place{block: inAccount, index: i}
		switch {
		case a.Name == "" || a.Passcode == "":
			return at.errorf("an account needs a name and a passcode")
		case names[a.Name]:
			return at.of("name").errorf("name %q belongs to an earlier account", a.Name)
		}
		if damaged := at.wholeHash("passcode", a.Passcode); damaged != nil {
			return damaged
		}
		names[a.Name] = true
	}
	return nil
}

func (c *Config) checkDestinations() *mistake {
	names := map[string]bool{}
	for i, d := range c.Destinations {
		switch at := (place{block: inDestination, index: i}); {
		case d.Name == "":
			return at.errorf("a destination needs a name")
		case names[d.Name]:
			return at.of("name").errorf("name %q belongs to an earlier destination", d.Name)
		case d.Filter && d.FilterHeader == "":
			return at.of("filter").errorf("filter needs filter_header")
		case d.FilterUser && !d.Filter:
			return at.of("filter_user").errorf("filter_user needs filter on")
		case d.History > 0 && d.MinDelivery == 1:
			return at.of("history").errorf("history is for topics, and min_delivery 1 makes this a queue")
		case d.Filter && slices.Contains(consumedHeaders, d.FilterHeader):
			return at.of("filter_header").errorf("filter_header cannot be %s, which is not passed on from a SEND", d.FilterHeader)
		case temporary(d.Name) && d.Name != "/temp-queue/*", temporary(d.DeadLetter):
			return at.errorf("names under /temp-queue/ and /reply-queue/ are the broker's; only a block named /temp-queue/* can set their limits")
		case d.Shared && c.Cluster == nil:
			return at.of("shared").errorf("shared needs a cluster block in server")
		}
		if m := d.checkFeatures(place{block: inDestination, index: i}); m != nil {
			return m
		}
		names[d.Name] = true
	}
	for i, d := range c.Destinations {
		if d.DeadLetter != "" && !covers(names, d.DeadLetter) {
			return place{inDestination, i, "dead_letter"}.errorf("dead_letter %q matches no destination", d.DeadLetter)
		}
	}
	return nil
}

// checkFeatures refuses what this kind of destination cannot do.
func (d *Destination) checkFeatures(at place) *mistake {
	const queue, topic, held = "queue", "topic", "held topic"
	kind := topic
	switch {
	case temporary(d.Name) && d.MaxBytes > 0:
		return at.of("max_bytes").errorf("max_bytes does not work on temporary queues; bound them with max_messages and max_message_size")
	case temporary(d.Name):
		kind = "temporary queue"
	case d.MinDelivery == 1:
		kind = queue
	case d.MinDelivery > 1 || d.NoSubscribers == "buffer":
		kind = held
	}
	for _, feature := range []struct {
		spelling string
		used     bool
		kind     string // the kind that it works on
		shared   bool   // whether it works across a cluster
	}{
		{"max_bytes", d.MaxBytes > 0, kind, false},
		{"priority", d.Priority, queue, false},
		{"presence", d.Presence, topic, false},
		{"last_value", d.LastValue, topic, true},
		{"last_value_header", d.LastValueHeader != "", topic, true},
		{"slow_consumer conflate", d.SlowConsumer == "conflate", topic, false},
		{"batch_interval", d.BatchInterval > 0, topic, false},
	} {
		switch name, _, _ := strings.Cut(feature.spelling, " "); {
		case !feature.used:
		case feature.kind != kind:
			return at.of(name).errorf("%s is for a %s, and this is a %s (see min_delivery and no_subscribers)", feature.spelling, feature.kind, kind)
		case d.Shared && !feature.shared:
			return at.of(name).errorf("%s does not work with shared on", feature.spelling)
		}
	}
	return nil
}

func temporary(name string) bool {
	return strings.HasPrefix(name, "/temp-queue/") || strings.HasPrefix(name, "/reply-queue/")
}

// covers reports whether names has this name, or a template for it.
func covers(names map[string]bool, name string) bool {
	for end := range len(name) + 1 {
		if names[name[:end]+"*"] {
			return true
		}
	}
	return names[name]
}

func (c *Config) checkCluster() *mistake {
	at, cl := place{block: inCluster}, c.Cluster
	switch {
	case cl == nil:
		return nil
	case len(cl.URL) == 0 || cl.Name == "":
		return at.errorf("a cluster needs a url, and a name that is not empty")
	case cl.Token != "" && cl.User != "":
		return at.of("token").errorf("token and user are two ways to log in; give one")
	}
	return cmp.Or(
		at.together("user", cl.User, "password", cl.Password),
		at.together("ssl_certificate", cl.SSLCertificate, "ssl_certificate_key", cl.SSLCertificateKey),
	)
}

func (c *Config) checkJWT() *mistake {
	at, j := place{block: inJWT}, c.JWT
	switch {
	case j == nil:
		return nil
	case len(slices.DeleteFunc([]string{j.Secret, j.Key, j.JWKSURL}, func(s string) bool { return s == "" })) != 1:
		return at.errorf("jwt needs exactly one of secret, key and jwks_url")
	case strings.Contains(j.Secret, "-----BEGIN"):
		return at.of("secret").errorf("secret holds a PEM key, with which anyone could sign tokens; name its file in key instead")
	case j.UserClaim == "" || j.ReadClaim == "" || j.WriteClaim == "":
		return at.errorf("user_claim, read_claim and write_claim cannot be empty")
	}
	return nil
}
