package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// maxToken bounds a token's login: a name, a time and a random word.
const maxToken = 512

// Token returns credentials for the user, valid around the given time.
func Token(user, secret string, now time.Time) (login, passcode string) {
	login = fmt.Sprintf("%s %d %s", user, now.Unix(), rand.Text())
	return login, signHMAC(login, secret)
}

func signHMAC(login, secret string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(login))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// signSHA1 is the original broker's signature. With the secret last it cannot
// be extended, but two logins that collide share it: see parseToken.
func signSHA1(login, secret string) string {
	sum := sha1.Sum([]byte(login + secret))
	return base64.StdEncoding.EncodeToString(sum[:])
}

func (p *Policy) checkToken(login, passcode string, now time.Time) (user string, ok bool) {
	user, issued, ok := parseToken(login)
	if !ok || p.secret == "" {
		return "", false
	}
	signed := equal(passcode, signHMAC(login, p.secret)) || equal(passcode, signSHA1(login, p.secret))
	return user, signed && now.Sub(issued).Abs() <= p.secretTimeout
}

// parseToken reads "<user> <unix seconds> <random>". It starts from the end,
// which the signer wrote, so that a user who has put spaces in a name can
// neither shorten it nor choose the time. Only short printable text is a token,
// which leaves no room for the blocks of a known SHA-1 collision.
func parseToken(login string) (user string, issued time.Time, ok bool) {
	if len(login) > maxToken || !utf8.ValidString(login) || strings.ContainsFunc(login, unicode.IsControl) {
		return "", time.Time{}, false
	}
	rest := login[:max(0, strings.LastIndexByte(login, ' '))]
	space := strings.LastIndexByte(rest, ' ')
	// More bits than this could overflow a time.Time, and wrap around to now.
	seconds, err := strconv.ParseUint(rest[space+1:], 10, 40)
	if space < 0 || err != nil {
		return "", time.Time{}, false
	}
	return rest[:space], time.Unix(int64(seconds), 0), true
}
