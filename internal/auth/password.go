package auth

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/crypto/bcrypt"
)

// Hash returns a bcrypt hash of the password, for use as an account's passcode.
func Hash(password string) (string, error) {
	switch {
	case password == "":
		return "", errors.New("the password is empty")
	case strings.ContainsAny(password, "\r\n\x00"):
		return "", errors.New("the password has a line break or NUL, which CONNECT cannot carry")
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
	return string(hash), err
}

// A password is a configured passcode.
type password struct {
	digest [sha256.Size]byte // of a plain one, so that comparing hides its length
	hash   []byte            // a bcrypt one
	cost   int               // of hash; 0 for a plain one
}

// nobody takes as long to check as a plain password, and matches nothing.
var nobody = &password{}

// ErrDamagedHash is what [CheckPasscode] says of a bcrypt hash that is cut short or malformed.
var ErrDamagedHash = errors.New("starts like a bcrypt hash but is not a whole one; make it with xtomp passwd")

var (
	// hashPrefix is the one rule for what is a hash: the scheme that begins it
	// in crypt(3), htpasswd, the PHC format, LDAP, Spring Security or Django.
	hashPrefix = regexp.MustCompile(`^(\$(2[abxy]?|[13567]|g?y|[HPS]|apr1|md5|sha1|scrypt|argon2(i|d|id)|(pbkdf2|bcrypt)[\w-]*)\$` +
		`|(?i:\{(s?sha-?\d*|s?md5|[bs]?crypt|(pbkdf2|argon2)[\w-]*)\})|(pbkdf2_sha\d+|bcrypt_sha256)\$)`)
	bcryptStart = regexp.MustCompile(`^\$2[abxy]\$\d\d\$`)
)

// CheckPasscode returns why nobody could log in with a configured passcode: it
// is a damaged bcrypt hash, or a hash of another kind. The error's text can
// follow the directive's name, and holds nothing secret.
func CheckPasscode(passcode string) error {
	const bcryptLength = 60
	scheme, likeBcrypt := hashPrefix.FindString(passcode), bcryptStart.MatchString(passcode)
	_, err := bcrypt.Cost([]byte(passcode))
	switch {
	case scheme == "":
		return nil
	case likeBcrypt && (err != nil || len(passcode) != bcryptLength):
		return ErrDamagedHash
	case likeBcrypt && scheme != "$2x$": // which marks the hashes of a faulty implementation
		return nil
	}
	return fmt.Errorf("looks like a %s hash, which this broker cannot check, so nobody can log in with it; make a bcrypt hash with xtomp passwd", scheme)
}

// newPassword lets nobody in by an empty passcode, or by a hash that it cannot check.
func newPassword(passcode string) *password {
	switch {
	case passcode == "" || CheckPasscode(passcode) != nil:
		return nobody
	case hashPrefix.MatchString(passcode):
		cost, _ := bcrypt.Cost([]byte(passcode))
		return &password{hash: []byte(passcode), cost: cost}
	}
	return &password{digest: sha256.Sum256([]byte(passcode))}
}

func (p *password) matches(passcode string) bool {
	if p.hash != nil {
		return bcrypt.CompareHashAndPassword(p.hash, []byte(passcode)) == nil
	}
	digest := sha256.Sum256([]byte(passcode))
	return subtle.ConstantTimeCompare(digest[:], p.digest[:]) == 1
}

// equal compares in a time that tells neither text's content.
func equal(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}

// decoys has one hash of each bcrypt cost in use. Every failed login pays for
// each cost once, so its duration says nothing about the name that it tried.
type decoys map[int]*password

func (d decoys) add(p *password) {
	if p.hash != nil {
		d[p.cost] = p
	}
}

// spend does the work that checking the two passwords has not done.
func (d decoys) spend(passcode string, own, shared *password) {
	for cost, decoy := range d {
		if cost != own.cost && cost != shared.cost {
			decoy.matches(passcode)
		}
	}
}
