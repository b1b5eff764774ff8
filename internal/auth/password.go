package auth

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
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

// newPassword lets nobody in by an empty passcode or a damaged hash.
func newPassword(passcode string) *password {
	if passcode == "" {
		return nobody
	}
	switch passcode[:min(len(passcode), len("$2a$"))] {
	case "$2a$", "$2b$", "$2y$":
		cost, err := bcrypt.Cost([]byte(passcode))
		if err != nil {
			return nobody
		}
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
