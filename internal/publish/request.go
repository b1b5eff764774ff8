package publish

import (
	"net/http"
	"net/url"
	"strings"

	"xtomp/internal/client"
	"xtomp/internal/ws"
	"xtomp/limits"
)

// destinationOf returns where a request is for, or what is wrong with its form.
func destinationOf(r *http.Request) (string, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	switch encoding := r.Header.Get("Content-Encoding"); {
	case r.URL.Path != "/publish":
		return "", refusal{limits.Syntax.Errorf("this listener serves only POST /publish"), http.StatusNotFound}
	case r.Method != http.MethodPost:
		return "", refusal{limits.Syntax.Errorf("/publish takes only POST"), http.StatusMethodNotAllowed}
	case encoding != "" && !strings.EqualFold(encoding, "identity"):
		return "", refusal{limits.Syntax.Errorf("Content-Encoding %.40q is not supported", encoding), http.StatusUnsupportedMediaType}
	case err != nil:
		return "", limits.Syntax.Errorf("the query is malformed: %v", err)
	case query.Get("destination") == "":
		return "", refusal{limits.DestinationUnknown.Errorf("the parameter destination is missing"), http.StatusBadRequest}
	case len(query) > 1 || len(query["destination"]) > 1:
		return "", limits.Syntax.Errorf("the only parameter is one destination; headers go in records, with application/x-ndjson")
	}
	return query.Get("destination"), nil
}

// checkSite lets a web page publish only if it shares the listener's origin, as
// behind a proxy. A stranger's DNS can arrange that too, so the origin must also
// be one that the configuration trusts.
func checkSite(r *http.Request, trusted []string) error {
	var protection http.CrossOriginProtection
	origin := r.Header.Get("Origin")
	if protection.Check(r) != nil || origin != "" && !ws.AllowedOrigin(origin, trusted) {
		return limits.Blocked.Errorf("requests from other sites' pages are refused: a page must share this origin, and be in websockets_origin")
	}
	return nil
}

// credentialsOf returns what the request's CONNECT is to say.
func credentialsOf(r *http.Request) (o client.Options, err error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	known := true
	if strings.EqualFold(scheme, "Bearer") {
		o.Passcode = strings.TrimSpace(token)
	} else if scheme != "" {
		o.Login, o.Passcode, known = r.BasicAuth()
	}
	if !known || o.Check() != nil {
		return o, limits.BadLogin.Errorf("Authorization must be Basic or Bearer, and hold no line break or NUL")
	}
	return o, nil
}
