package auth

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const jwtSecret = "0123456789abcdef0123456789abcdef"

type fields = map[string]any

// absent, as the value of a claim, leaves the claim out.
type absent struct{}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// sign returns a token for ann that lasts a minute, with these changes.
func sign(alg string, key any, header, changes fields) string {
	claims := jwt.MapClaims{"sub": "ann", "exp": now.Unix() + 60}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == any(absent{}) })
	token := jwt.NewWithClaims(jwt.GetSigningMethod(alg), claims)
	maps.Copy(token.Header, header)
	return must(token.SignedString(key))
}

func hmacToken(changes fields) string { return sign("HS256", []byte(jwtSecret), nil, changes) }

func startVerifier(t *testing.T, j JWT) *Verifier {
	v := NewVerifier(1, func(err error) { t.Log(err) })
	t.Cleanup(v.Close)
	must(v.Prepare(j))()
	return v
}

func verify(v *Verifier, token string) (claims *Claims, err error) {
	done := make(chan struct{})
	v.Verify(token, now, func(c *Claims, e error) { claims, err = c, e; close(done) })
	<-done
	return claims, err
}

// expect checks that a token is refused with these words, or accepted if there are none.
func expect(t *testing.T, v *Verifier, token, words string) {
	t.Helper()
	if _, err := verify(v, token); (err == nil) != (words == "") || !strings.Contains(fmt.Sprint(err), words) {
		t.Errorf("got %v, want %q", err, words)
	}
}

func TestClaimsAreChecked(t *testing.T) {
	v := startVerifier(t, JWT{Secret: jwtSecret, Issuer: "us", Audience: "app"})
	for _, c := range []struct {
		claim string
		value any
		words string
	}{
		{"aud", []string{"other", "app"}, ""}, {"sub", 42, ""}, {"nbf", now.Unix() + 2, ""}, {"exp", 1e11, ""},
		{"exp", now.Unix(), "expired"}, {"exp", 1, "expired"}, {"exp", absent{}, "exp claim is required"}, {"exp", "soon", "exp"},
		{"nbf", now.Unix() + 30, "nbf"}, {"iss", "them", "issuer"}, {"iss", absent{}, "iss"}, {"aud", "other", "audience"}, {"aud", absent{}, "aud"},
		{"sub", absent{}, "user_claim"}, {"sub", "a\nb", "user_claim"}, {"sub", strings.Repeat("a", maxUser+1), "user_claim"},
		{"read", "*", "list of strings"}, {"write", []any{"a", 1}, "list of strings"}, {"read", nil, "list of strings"},
		{"padding", strings.Repeat("a", MaxJWT), "over 16384"},
	} {
		claims := fields{"iss": "us", "aud": "app"}
		claims[c.claim] = c.value
		t.Run(c.claim, func(t *testing.T) { expect(t, v, hmacToken(claims), c.words) })
	}
	expect(t, v, "", "missing")
	expect(t, v, sign("HS256", []byte("another"), nil, nil), "signature")
	expect(t, v, sign("none", jwt.UnsafeAllowNoneSignatureType, nil, nil), "no key")
	expect(t, v, sign("HS512", []byte(jwtSecret), fields{"crit": []string{"b64"}}, fields{"iss": "us", "aud": "app"}), "crit")
}

func publicPEM(key any) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(key))}))
}

func keyFile(t *testing.T, text string) string {
	file := filepath.Join(t.TempDir(), "key.pem")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func newEdKey() ed25519.PrivateKey { return ed25519.NewKeyFromSeed([]byte(rand.Text() + "padded")) }

func TestTheKeyDecidesTheAlgorithm(t *testing.T) {
	rsaKey, ecKey, edKey := must(rsa.GenerateKey(rand.Reader, 1024)), must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), newEdKey()
	text := publicPEM(rsaKey.Public()) + publicPEM(ecKey.Public()) + publicPEM(edKey.Public())
	v := startVerifier(t, JWT{KeyFile: keyFile(t, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"))})
	for alg, key := range map[string]any{"RS256": rsaKey, "PS384": rsaKey, "ES256": ecKey, "EdDSA": edKey} {
		expect(t, v, sign(alg, key, fields{"kid": "any"}, nil), "")
	}
	expect(t, v, sign("HS256", []byte(text), nil, nil), "no key")
	expect(t, v, sign("EdDSA", newEdKey(), nil, nil), "signature")

	for text, words := range map[string]string{
		"a secret":         "no PEM public key",
		text[:len(text)-9]: "cut short",
		strings.ReplaceAll(text, "PUBLIC", "PRIVATE"):                             "not a public key",
		publicPEM(must(ecdsa.GenerateKey(elliptic.P224(), rand.Reader)).Public()): "none of RSA",
	} {
		if err := CheckKeyFile(keyFile(t, text)); !strings.Contains(fmt.Sprint(err), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}

func TestATokensRights(t *testing.T) {
	v := startVerifier(t, JWT{Secret: jwtSecret, WriteClaim: "https://a.example/write"})
	p := New(Settings{JWT: true, Read: []string{"all", "$user"}, Accounts: []Account{{Name: "admin", Passcode: "p", Read: []string{"*"}}}})
	claims := func(changes fields) *Claims { return must(verify(v, hmacToken(changes))) }
	for _, c := range []struct {
		claims      fields
		read, write string
	}{
		{nil, "all ann", ""},
		{fields{"read": []string{"x.$user"}}, "x.ann", ""},
		{fields{"read": []string{}}, "", ""},
		{fields{"https://a.example/write": []string{"a*"}}, "", "all ann admin"},
		{fields{"sub": "admin"}, "all", ""},
	} {
		id := p.Admit(claims(c.claims))
		for name := range strings.FieldsSeq("all ann x.ann admin") {
			has := func(list string) bool { return strings.Contains(" "+list+" ", " "+name+" ") }
			if p.MayRead(id, name) != has(c.read) || p.MayWrite(id, name) != has(c.write) {
				t.Errorf("%v has the wrong rights on %s", c.claims, name)
			}
		}
		if !p.Knows(id) || New(Settings{Secret: "s"}).Knows(id) || (id.Name() == "") != (id.User == "admin") {
			t.Errorf("%v is known wrongly, or has the name %q", c.claims, id.Name())
		}
	}

	id := p.Admit(claims(nil))
	copied := *id
	if _, err := id.Renew(claims(fields{"sub": "bob"})); err == nil {
		t.Error("bob's token renewed ann's session")
	}
	for _, wantChange := range []bool{true, false} {
		changed := must(id.Renew(claims(fields{"read": []string{"new"}, "exp": now.Unix() + 99})))
		if when, _ := id.Expires(); changed != wantChange || !p.MayRead(&copied, "new") || when.Sub(now) != 99*time.Second || id.Retained() == 0 {
			t.Errorf("changed is %v, and the token ends at %v", changed, when)
		}
	}
}

func TestFindingTheToken(t *testing.T) {
	alone, mixed, token := New(Settings{JWT: true}), New(Settings{JWT: true, Passcode: "a.b.c"}), hmacToken(nil)
	for _, c := range []struct {
		policy                        *Policy
		passcode, authorization, want string
	}{
		{alone, "junk", "", "junk"}, {mixed, token, "", token}, {mixed, "guest", " bearer  x", "x"},
		{mixed, "a.b.c", "Basic x", ""}, {New(Settings{}), token, "Bearer x", ""},
	} {
		if got, ok := c.policy.JWTIn([]byte(c.passcode), []byte(c.authorization)); ok != (c.want != "") || ok && got != c.want {
			t.Errorf("%+v gave %q and %v", c, got, ok)
		}
	}
}

// A keyServer stands in for the network, so that tests can run on a false clock.
type keyServer struct {
	mu      sync.Mutex
	answer  string // with none, a fetch hangs
	fetches atomic.Int32
}

func (s *keyServer) RoundTrip(r *http.Request) (*http.Response, error) {
	s.fetches.Add(1)
	s.mu.Lock()
	answer := s.answer
	s.mu.Unlock()
	if answer == "" {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	w := httptest.NewRecorder()
	_, _ = io.WriteString(w, answer)
	return w.Result(), nil
}

func (s *keyServer) say(answer string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answer = answer
}

// publish serves a new key beside two of no use, and returns a token that it signed.
func (s *keyServer) publish(id string) string {
	key, encode := newEdKey(), base64.RawURLEncoding.EncodeToString
	s.say(fmt.Sprintf(`{"keys":[{"kty":"new"},{"kty":"oct","k":%q},{"kty":"OKP","crv":"Ed25519","kid":%q,"x":%q}]}`,
		encode([]byte(jwtSecret)), id, encode(key[ed25519.SeedSize:])))
	return sign("EdDSA", key, fields{"kid": id}, nil)
}

func withKeyServer(t *testing.T, test func(t *testing.T, v *Verifier, server *keyServer, first string)) {
	synctest.Test(t, func(t *testing.T) {
		v, server := startVerifier(t, JWT{}), new(keyServer)
		v.client.Transport = server
		first := server.publish("1")
		must(v.Prepare(JWT{KeySetURL: "https://keys.example"}))()
		expect(t, v, first, "")
		test(t, v, server, first)
	})
}

func TestRotation(t *testing.T) {
	withKeyServer(t, func(t *testing.T, v *Verifier, server *keyServer, first string) {
		second := server.publish("2")
		expect(t, v, second, "")
		expect(t, v, first, "no key")
		expect(t, v, hmacToken(nil), "no key")

		time.Sleep(time.Minute)
		server.say(`{"keys":[]}`)
		time.Sleep(refreshInterval)
		expect(t, v, second, "no key")
	})
}

func TestUnknownKeysCauseFewFetches(t *testing.T) {
	withKeyServer(t, func(t *testing.T, v *Verifier, server *keyServer, _ string) {
		forged, start := sign("EdDSA", newEdKey(), fields{"kid": "unknown"}, nil), time.Now()
		for range 200 {
			expect(t, v, forged, "no key")
		}
		if n := server.fetches.Load(); n > 1+fetchBurst || time.Since(start) > 0 {
			t.Errorf("%d fetches in %v", n, time.Since(start))
		}
		second := server.publish("2")
		expect(t, v, second, "no key")
		time.Sleep(fetchInterval + time.Second)
		expect(t, v, second, "")
	})
}

func TestAFailedFetchKeepsTheKeys(t *testing.T) {
	withKeyServer(t, func(t *testing.T, v *Verifier, server *keyServer, first string) {
		forged := sign("EdDSA", newEdKey(), nil, nil)
		for _, answer := range []string{"", "<html>", `{"jwks_uri":""}`, `{"keys":[]}` + strings.Repeat(" ", maxKeySet)} {
			server.say(answer)
			must(v.Prepare(JWT{KeySetURL: "https://keys.example"}))()
			expect(t, v, forged, "could not fetch")
			time.Sleep(refreshInterval)
			expect(t, v, first, "")
		}
	})
}

func TestWaitingTokensAreBoundedAndHoldNoWorker(t *testing.T) {
	withKeyServer(t, func(t *testing.T, v *Verifier, server *keyServer, first string) {
		server.say("")
		forged, start := sign("EdDSA", newEdKey(), nil, nil), time.Now()
		v.Verify(forged, now, func(*Claims, error) {})
		expect(t, v, first, "")
		if time.Since(start) > 0 || v.Verify(strings.Repeat("a", maxWaiting-checkOverhead), now, nil) {
			t.Errorf("a good token waited %v, or one too many was taken", time.Since(start))
		}
	})
}

func TestARenewalIsCheckedWhileLoginsHaveNoRoom(t *testing.T) {
	withKeyServer(t, func(t *testing.T, v *Verifier, _ *keyServer, first string) {
		if !v.room.TryAcquire(maxWaiting) || v.Verify(first, now, nil) {
			t.Fatal("a login was taken with no room")
		}
		answer := make(chan error)
		v.VerifyRenewal(first, now, func(_ *Claims, err error) { answer <- err })
		if err := <-answer; err != nil {
			t.Error(err)
		}
	})
}
