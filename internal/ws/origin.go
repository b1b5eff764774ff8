package ws

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

var defaultPorts = map[string]string{"http": ":80", "ws": ":80", "https": ":443", "wss": ":443"}

// AllowedOrigin reports whether pages from this origin may connect. Among the
// origins "*" is any, and an empty list allows loopback only.
func AllowedOrigin(origin string, origins []string) bool {
	origin = TidyOrigin(origin)
	if len(origins) == 0 {
		return loopback(origin)
	}
	return slices.ContainsFunc(origins, func(entry string) bool { return entry == "*" || TidyOrigin(entry) == origin })
}

// TidyOrigin spells an origin as a browser does, where people and native apps
// may not: in lower case, with no final slash and no default port.
func TidyOrigin(origin string) string {
	scheme, host, ok := strings.Cut(strings.ToLower(strings.TrimSpace(origin)), "://")
	if !ok {
		return scheme
	}
	return scheme + "://" + strings.TrimSuffix(strings.TrimRight(host, "/"), defaultPorts[scheme])
}

// ValidOrigin reports whether an origin can be listed: "*", "null", or a scheme
// and a host with no path. A packaged app's scheme may have no host, as in "file://".
func ValidOrigin(origin string) bool {
	if origin = TidyOrigin(origin); origin == "*" || origin == "null" {
		return true
	}
	u, err := url.Parse(origin)
	return err == nil && u.Scheme+"://"+u.Host == origin && (u.Host != "" || defaultPorts[u.Scheme] == "")
}

func loopback(origin string) bool {
	u, err := url.Parse(origin)
	if err != nil {
		return false
	}
	host := u.Hostname()
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".localhost")
}
