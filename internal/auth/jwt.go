package auth

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"
	"unicode"

	"github.com/golang-jwt/jwt/v5"
)

const (
	// MaxJWT bounds the length of a JSON Web Token.
	MaxJWT = 16 << 10
	// maxUser bounds the name in one.
	maxUser = 256
	// clockSkew is how far the issuer's clock may be ahead of ours, for nbf.
	clockSkew = 5 * time.Second
)

// JWT is the jwt block. One of Secret, KeyFile and KeySetURL gives the keys.
type JWT struct {
	Secret, KeyFile, KeySetURL string
	// Issuer and Audience are checked unless they are empty.
	Issuer, Audience string
	// The names of the claims. Empty ones are sub, read and write.
	UserClaim, ReadClaim, WriteClaim string
}

// Claims are what a valid JSON Web Token says. They never change.
type Claims struct {
	user    string
	expires time.Time
	rules   *rules // nil if the token has none of its own
	size    int
}

var errExpired = errors.New("the token has expired")

// verify returns a token's claims. Its errors are fit for the client to read.
func (j *JWT) verify(token string, keys []key, now time.Time) (*Claims, error) {
	if len(token) > MaxJWT {
		return nil, fmt.Errorf("the token is over %d bytes", MaxJWT)
	}
	options := []jwt.ParserOption{
		jwt.WithJSONNumber(), jwt.WithExpirationRequired(), jwt.WithIssuer(j.Issuer),
		jwt.WithLeeway(clockSkew), jwt.WithTimeFunc(func() time.Time { return now }),
	}
	if j.Audience != "" {
		options = append(options, jwt.WithAudience(j.Audience))
	}
	all := jwt.MapClaims{}
	parsed, err := jwt.ParseWithClaims(token, all, func(t *jwt.Token) (any, error) { return chooseKeys(keys, t) }, options...)
	if err != nil {
		return nil, explain(err)
	}
	if parsed.Header["crit"] != nil {
		return nil, errors.New("the token's crit header names extensions, and this broker knows none")
	}
	expires, _ := all.GetExpirationTime() // the parser has checked it
	if !now.Before(expires.Time) {
		return nil, errExpired
	}

	user, userErr := nameClaim(all, cmp.Or(j.UserClaim, "sub"))
	read, readErr := globsClaim(all, cmp.Or(j.ReadClaim, "read"))
	write, writeErr := globsClaim(all, cmp.Or(j.WriteClaim, "write"))
	if err := cmp.Or(userErr, readErr, writeErr); err != nil {
		return nil, err
	}
	claims := &Claims{user: user, expires: expires.Time}
	if read != nil || write != nil {
		claims.rules = &rules{compile(read), compile(write)}
		claims.size = claims.rules.size()
	}
	return claims, nil
}

var errNotSigned = errors.New("the token's signature is wrong")

// explain words the parser's errors, which can quote the token, in the terms of the jwt block.
func explain(err error) error {
	switch {
	case errors.Is(err, errNoKey):
		return errNoKey
	case errors.Is(err, jwt.ErrTokenSignatureInvalid):
		return errNotSigned
	case errors.Is(err, jwt.ErrTokenExpired):
		return errExpired
	case errors.Is(err, jwt.ErrTokenNotValidYet):
		return errors.New("the token's nbf has not come yet")
	case errors.Is(err, jwt.ErrTokenInvalidIssuer):
		return errors.New("the token's iss is not the issuer of jwt")
	case errors.Is(err, jwt.ErrTokenInvalidAudience):
		return errors.New("the token's aud does not have the audience of jwt")
	case errors.Is(err, jwt.ErrTokenInvalidClaims):
		return err // it names a claim that is missing or has the wrong type
	default:
		return errors.New("the token is missing, or is not a signed JSON Web Token")
	}
}

func nameClaim(all jwt.MapClaims, claim string) (string, error) {
	name, _ := all[claim].(string)
	if number, ok := all[claim].(json.Number); ok {
		name = number.String()
	}
	if name == "" || len(name) > maxUser || strings.ContainsFunc(name, unicode.IsControl) {
		return "", fmt.Errorf("the token's %q, its user_claim, is not a name of 1 to %d printable bytes", claim, maxUser)
	}
	return name, nil
}

// globsClaim returns nil only if the claim is absent. An empty list allows nothing.
func globsClaim(all jwt.MapClaims, claim string) ([]string, error) {
	value, present := all[claim]
	if !present {
		return nil, nil
	}
	list, ok := value.([]any)
	globs := make([]string, len(list))
	for i := 0; ok && i < len(list); i++ {
		globs[i], ok = list[i].(string)
	}
	if !ok {
		return nil, fmt.Errorf("the token's %q is not a list of strings", claim)
	}
	return globs, nil
}

// JWTIn returns the JSON Web Token among a client's credentials, if they are to
// be checked as one. Where passwords are accepted too, the passcode's form decides.
func (p *Policy) JWTIn(passcode, authorization []byte) (token string, ok bool) {
	if !p.jwt {
		return "", false
	}
	if scheme, token, _ := strings.Cut(strings.TrimSpace(string(authorization)), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token), true
	}
	// A token begins with a JSON object, whose {" is "eyJ" in base64.
	token = string(passcode)
	likeToken := strings.HasPrefix(token, "eyJ") && strings.Count(token, ".") == 2
	return token, likeToken || !p.hasPasswords() && p.secret == ""
}

// Admit returns the identity of a client whose token a [Verifier] has accepted.
func (p *Policy) Admit(claims *Claims) *Identity {
	id := p.identify(claims.user, byToken)
	id.grant = new(grant)
	id.grant.Store(claims)
	return id
}

// Renew puts a later token in place of the client's, and reports whether that
// has changed its rules. Every copy of the identity sees the change.
func (id *Identity) Renew(claims *Claims) (changed bool, err error) {
	if claims.user != id.User {
		return false, fmt.Errorf("the new token is for %q, and the session is for %q", claims.user, id.User)
	}
	old := id.grant.Swap(claims)
	return !reflect.DeepEqual(old.rules, claims.rules), nil
}

// Expires returns when the client's JSON Web Token ends, if it logged in with one.
func (id *Identity) Expires() (when time.Time, ok bool) {
	if id == nil || id.grant == nil {
		return when, false
	}
	return id.grant.Load().expires, true
}

// Retained returns the bytes of memory in the rules that the client brought.
func (id *Identity) Retained() int {
	if id == nil || id.grant == nil {
		return 0
	}
	return id.grant.Load().size
}
