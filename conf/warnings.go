package conf

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	"xtomp/conf/internal/value"
	"xtomp/internal/auth"
)

// ignoredWarnings names, all at once, the directives that had no effect.
func (l *loader) ignoredWarnings() []string {
	var names []string
	for _, d := range ignoredDirectives {
		for _, st := range l.statements(d.key()) {
			names = append(names, fmt.Sprintf("%s (%s)", d.name, l.brief(st.Where())))
		}
	}
	names = append(names, l.idle...)
	if names == nil {
		return nil
	}
	warnings := []string{cmp.Or(l.file, "listen") + ": ignoring directives that mean nothing to this broker: " + strings.Join(names, ", ")}
	if user := l.statements("user"); user != nil && os.Geteuid() == 0 {
		warnings = append(warnings, user[0].Where()+": user is ignored, so the broker keeps running as root; start it as that user instead")
	}
	return warnings
}

// brief shortens a source that is in the main file.
func (l *loader) brief(source string) string {
	if line, ok := strings.CutPrefix(source, l.file+":"); ok {
		return "line " + line
	}
	return source
}

// variableWarnings names the variables that look like slips. Others with the
// prefix are left alone: Kubernetes, for one, sets XTOMP_PORT for a service named xtomp.
func variableWarnings(clustered bool) []string {
	var warnings []string
	keys := settable()
	for _, entry := range os.Environ() {
		name, text, _ := strings.Cut(entry, "=")
		key, ok := strings.CutPrefix(name, envPrefix)
		if !ok || text == "" {
			continue
		}
		key = strings.ToLower(key)
		if guess := nearest(key, keys); guess != "" && name != variable(guess) {
			warnings = append(warnings, fmt.Sprintf("%s is ignored; did you mean %s?", name, variable(guess)))
		} else if guess == "" && isDirective(key) {
			warnings = append(warnings, fmt.Sprintf("%s is ignored: %s has no variable", name, key))
		} else if strings.HasPrefix(key, "cluster_") && !clustered {
			warnings = append(warnings, fmt.Sprintf("%s is ignored, since no cluster has a url", name))
		}
	}
	return warnings
}

// warnings describes what is valid but risky.
func (c *Config) warnings() []string {
	var warnings []string
	warnf := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }

	open := c.Login == "" && c.Secret == "" && len(c.Accounts) == 0 && c.JWT == nil
	for _, l := range c.Listen {
		mutual := l.SSL && c.SSLClientCertificate != ""
		if open && !mutual && l.Network == "tcp" && !loopback(l.Address) {
			warnf("listen %s is beyond loopback with no authentication, so anyone who can reach it may connect; set login, secret or an account", l.spelling())
		}
	}
	if open && c.PublishListen != "" && !loopback(c.PublishListen) && (!c.PublishSSL || c.SSLClientCertificate == "") {
		warnf("publish_listen %s is beyond loopback with no authentication, so anyone who can reach it may publish", c.PublishListen)
	}
	if open && (c.SenderHeader != "" || c.MaxUserConnections > 0) {
		warnf("sender_header and max_user_connections go by a client's name, but nobody logs in")
	}
	if c.SSLCertificate+c.SSLClientCertificate != "" && !c.AdminSSL && !c.PublishSSL && !slices.ContainsFunc(c.Listen, func(l Listener) bool { return l.SSL }) {
		warnf("certificates are set but no listen has ssl, so nothing is encrypted")
	}
	if c.Login != "" && c.Secret != "" {
		warnf("both login and secret are set: a client may satisfy either one, where the original broker wanted both")
	}
	if i := slices.IndexFunc(c.Destinations, func(d Destination) bool { return int64(d.MaxMessageSize) > c.MaxMemory }); i >= 0 {
		warnf("max_memory %s is less than the max_message_size of %q", value.Bytes(c.MaxMemory), c.Destinations[i].Name)
	} else if int64(c.MaxPending) > c.MaxMemory/2 {
		warnf("max_pending %s is more than half of max_memory %s, so a slow subscriber may be cut before slow_consumer applies; lower max_pending",
			value.Bytes(int64(c.MaxPending)), value.Bytes(c.MaxMemory))
	}
	for _, d := range c.Destinations {
		if d.Shared && d.MinDelivery == 1 && (d.IdleExpiry > 0 || d.NoSubscribers == "drop") {
			warnf("idle_expiry and no_subscribers drop do nothing for %q, since no node knows all of a shared queue's consumers", d.Name)
		}
		if d.FilterHeader != "" && !d.Filter {
			warnf("%q has a filter_header but no filter on, so every subscriber gets every message", d.Name)
		}
		if d.FilterUser && open {
			warnf("%q has filter_user but nobody logs in, so nobody can subscribe to it", d.Name)
		}
		if d.MinDelivery != 1 && !c.Compat && (d.MaxDeliveries > 0 || d.IdleExpiry > 0) {
			warnf("max_deliveries and idle_expiry do nothing for %q, which is not a queue", d.Name)
		}
	}
	globs := slices.Concat(c.Read, c.Write)
	for _, a := range c.Accounts {
		globs = append(append(globs, a.Read...), a.Write...)
	}
	for _, glob := range globs {
		if strings.HasSuffix(glob, ">") || strings.HasSuffix(glob, "#") {
			warnf("the rule %q ends in a wildcard of SUBSCRIBE, which is plain text in read and write; use *", glob)
		}
	}
	for _, s := range c.sections() {
		for _, d := range s.directives {
			if text, ok := d.value.(value.Text); ok && text.Secret && *text.To == value.Hidden {
				warnf("%s is the placeholder that xtomp config prints; put the real one back", d.name)
			}
		}
	}
	return append(warnings, c.credentialWarnings()...)
}

// credentialWarnings names the passcodes that cannot work, and the keys that are unsafe.
func (c *Config) credentialWarnings() []string {
	var warnings []string
	check := func(name, passcode string) {
		if err := auth.CheckPasscode(passcode); err != nil {
			warnings = append(warnings, fmt.Sprintf("%s %v", name, err))
		}
	}
	check("passcode", c.Passcode)
	check("admin_passcode", c.AdminPasscode)
	for _, a := range c.Accounts {
		check(fmt.Sprintf("the passcode of account %q", a.Name), a.Passcode)
	}
	if c.JWT == nil {
		return warnings
	}
	const hashSize = 32 // RFC 7518 asks for a key as long as the hash
	if n := len(c.JWT.Secret); n > 0 && n < hashSize {
		warnings = append(warnings, "jwt's secret is under 32 bytes long, so whoever has a token may be able to guess it")
	}
	if u, _ := url.Parse(c.JWT.JWKSURL); u.Scheme == "http" && !loopback(net.JoinHostPort(u.Hostname(), "0")) {
		warnings = append(warnings, "jwks_url is not https, so whoever is on the way to it can replace the keys")
	}
	return warnings
}
