//go:build soak

package soak

import (
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const jwtSecret = "a secret that only this test and its broker know"

// login returns a CONNECT for an account. Further headers end in a newline.
func login(account, headers string) string {
	return "CONNECT\naccept-version:1.2\nlogin:" + account + "\npasscode:open\n" + headers + "\n\x00"
}

// loginByToken returns a CONNECT for a user who may read only topics that end in their name.
func loginByToken(user string, life time.Duration) string {
	claims := jwt.MapClaims{"sub": user, "exp": time.Now().Add(life).Unix(), "read": []string{"/topic/inbox.$user"}}
	token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(jwtSecret)) // any bytes are a key
	return "CONNECT\naccept-version:1.2\npasscode:" + token + "\n\n\x00"
}
