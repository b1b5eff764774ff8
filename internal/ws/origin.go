package ws

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// allowed reports whether pages from this origin may connect.
func allowed(origin string, origins []string) bool {
	origin = canonical(origin)
	if len(origins) == 0 {
		return loopback(origin)
	}
	return slices.ContainsFunc(origins, func(entry string) bool {
		entry = canonical(entry)
		return entry == "*" || entry == origin
	})
}

// canonical spells an origin as a browser does, where people may not: in lower
// case, with no final slash and no default port.
func canonical(origin string) string {
	origin = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(origin)), "/")
	switch scheme, _, _ := strings.Cut(origin, "://"); scheme {
	case "http":
		return strings.TrimSuffix(origin, ":80")
	case "https":
		return strings.TrimSuffix(origin, ":443")
	}
	return origin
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
