package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"xtomp/internal/auth"
)

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// guard lets through only the operator: not strangers, and not other sites'
// pages in the operator's browser.
func (s *Server) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentSecurityPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")

		switch credentials := s.settings.Load().credentials; {
		case credentials == nil && !fixedHost(r.Host):
			writeError(w, refusef(http.StatusForbidden, "the Host %.80q is refused: use localhost or an IP address, or set admin_login and admin_passcode", r.Host))
		case crossSite(r):
			writeError(w, refusef(http.StatusForbidden, "requests from other sites' pages are refused"))
		case credentials != nil && r.URL.Path != healthPath && r.URL.Path != readyPath && !credentials.allow(r):
			// A challenge would leave the console's request hanging on the browser's own dialog.
			if r.Header.Get("X-Requested-With") == "" {
				h.Set("WWW-Authenticate", `Basic realm="xtomp", charset="UTF-8"`)
			}
			writeError(w, refusef(http.StatusUnauthorized, "admin_login and admin_passcode are missing or wrong"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// fixedHost reports whether no stranger's DNS can have led a browser here. With
// credentials any name will do, since a browser keeps them apart by name.
func fixedHost(hostPort string) bool {
	host := strings.ToLower((&url.URL{Host: hostPort}).Hostname())
	_, err := netip.ParseAddr(host)
	return err == nil || host == "" || host == "localhost" || strings.HasSuffix(host, ".localhost")
}

// crossSite prefers the browser's own verdict, which stays right behind a proxy
// that rewrites Host. A link to the console is harmless, and may be followed.
func crossSite(r *http.Request) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return false
	case "":
		origin := r.Header.Get("Origin")
		u, err := url.Parse(origin)
		return origin != "" && (err != nil || u.Host == "" || !strings.EqualFold(u.Host, r.Host))
	default:
		return r.Method != http.MethodGet || r.URL.Path != "/" || r.Header.Get("Sec-Fetch-Dest") != "document"
	}
}

// credentials are admin_login and admin_passcode, which may be a bcrypt hash.
type credentials struct {
	policy *auth.Policy
	// The console asks every second, so what was last accepted skips bcrypt.
	// Guesses take turns, and so use one core at most.
	accepted atomic.Pointer[[sha256.Size]byte]
	checking sync.Mutex
}

func newCredentials(login, passcode string) *credentials {
	if login == "" && passcode == "" {
		return nil
	}
	return &credentials{policy: auth.New(auth.Settings{Login: login, Passcode: passcode})}
}

func (c *credentials) allow(r *http.Request) bool {
	login, passcode, ok := r.BasicAuth()
	if !ok {
		return false
	}
	digest := sha256.Sum256([]byte(login + ":" + passcode))
	if known := c.accepted.Load(); known != nil && subtle.ConstantTimeCompare(known[:], digest[:]) == 1 {
		return true
	}
	c.checking.Lock()
	defer c.checking.Unlock()
	if r.Context().Err() != nil {
		return false // whoever asked has gone
	}
	if _, ok = c.policy.Login(login, passcode, time.Now()); ok {
		c.accepted.Store(&digest)
	}
	return ok
}
