package auth

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
)

// A key checks the signatures of JSON Web Tokens. Its kind decides the
// algorithms, so a token cannot have a public key taken for an HMAC secret.
type key struct {
	value      jwt.VerificationKey
	id         string // its kid, if a key set gave it one
	algorithms []string
}

var curveAlgorithms = map[string][]string{"P-256": {"ES256"}, "P-384": {"ES384"}, "P-521": {"ES512"}}

// newKey returns a key with no algorithms if the value is of no use for tokens.
func newKey(value any) key {
	k := key{value: value}
	switch value := value.(type) {
	case []byte:
		k.algorithms = []string{"HS256", "HS384", "HS512"}
	case *rsa.PublicKey:
		k.algorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"}
	case *ecdsa.PublicKey:
		k.algorithms = curveAlgorithms[value.Params().Name]
	case ed25519.PublicKey:
		k.algorithms = []string{"EdDSA"}
	}
	return k
}

var errNoKey = errors.New("no key has the token's kid and alg")

// chooseKeys returns the keys that may have signed a token.
func chooseKeys(keys []key, token *jwt.Token) (chosen jwt.VerificationKeySet, err error) {
	id, _ := token.Header["kid"].(string)
	for _, k := range keys {
		if (id == k.id || id == "" || k.id == "") && slices.Contains(k.algorithms, token.Method.Alg()) {
			chosen.Keys = append(chosen.Keys, k.value)
		}
	}
	if len(chosen.Keys) == 0 {
		return chosen, errNoKey
	}
	return chosen, nil
}

// CheckKeyFile returns why a file cannot be the key of a jwt block.
func CheckKeyFile(file string) error {
	_, err := readKeys(file)
	return err
}

// readKeys reads the public keys and certificates in a PEM file.
func readKeys(file string) (keys []key, err error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("key: %w", err)
	}
	const byteOrderMark = "\ufeff"
	text = []byte(strings.TrimPrefix(string(text), byteOrderMark))
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		k, err := parseKey(block)
		if err != nil {
			return nil, fmt.Errorf("key: %s: %w", file, err)
		}
		keys = append(keys, k)
	}
	switch begun := strings.Count(string(text), "-----BEGIN"); {
	case begun == 0:
		return nil, fmt.Errorf("key: %s has no PEM public key, or is not saved as UTF-8", file)
	case begun > len(keys):
		return nil, fmt.Errorf("key: %s has a PEM block that is cut short, indented or damaged", file)
	}
	return keys, nil
}

func parseKey(block *pem.Block) (k key, err error) {
	var value any
	switch block.Type {
	case "PUBLIC KEY":
		value, err = x509.ParsePKIXPublicKey(block.Bytes)
	case "RSA PUBLIC KEY":
		value, err = x509.ParsePKCS1PublicKey(block.Bytes)
	case "CERTIFICATE":
		var certificate *x509.Certificate
		if certificate, err = x509.ParseCertificate(block.Bytes); err == nil {
			value = certificate.PublicKey
		}
	default:
		err = fmt.Errorf("it holds a %.40q, not a public key; openssl pkey -pubout makes one from a private key", block.Type)
	}
	if k = newKey(value); err == nil && k.algorithms == nil {
		err = errors.New("the key is none of RSA, P-256, P-384, P-521 and Ed25519")
	}
	return k, err
}

// parseKeySet reads a JSON Web Key Set. As RFC 7517 asks, it skips the keys that
// it cannot use. HMAC secrets are among them, since a key set is public.
func parseKeySet(text []byte) (keys []key, err error) {
	var set jwkset.JWKSMarshal
	if err := json.Unmarshal(text, &set); err != nil {
		return nil, fmt.Errorf("the answer is not a key set: %w", err)
	}
	if set.Keys == nil {
		return nil, errors.New(`the answer has no "keys"; if it is an OpenID configuration, use its jwks_uri`)
	}
	for _, entry := range set.Keys {
		jwk, err := jwkset.NewJWKFromMarshal(entry, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{SkipAll: true})
		if err != nil || entry.USE == jwkset.UseEnc {
			continue
		}
		k := newKey(jwk.Key())
		if k.id = entry.KID; entry.ALG != "" {
			k.algorithms = slices.DeleteFunc(slices.Clone(k.algorithms), func(name string) bool { return name != entry.ALG.String() })
		}
		keys = append(keys, k)
	}
	return keys, nil
}
