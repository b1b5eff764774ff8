package auth

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"
)

var now = time.Unix(1_800_000_000, 0)

func hashed(t *testing.T, password string, cost int) string {
	t.Helper()
	hash, err := bcrypt.GenerateFromPassword([]byte(password), cost)
	if err != nil {
		t.Fatal(err)
	}
	return string(hash)
}

func logIn(t *testing.T, p *Policy, login, passcode string) *Identity {
	t.Helper()
	id, ok := p.Login(login, passcode, now)
	if !ok {
		t.Fatalf("%q was refused", login)
	}
	return id
}

func withToken(t *testing.T, p *Policy, user string) *Identity {
	t.Helper()
	login, passcode := Token(user, p.secret, now)
	return logIn(t, p, login, passcode)
}

func TestWhatAPolicyAsksFor(t *testing.T) {
	for _, c := range []struct {
		settings                   Settings
		required, tokensOnly, slow bool
	}{
		{settings: Settings{Read: []string{"*"}}},
		{settings: Settings{Passcode: "p"}, required: true},
		{settings: Settings{Secret: "s"}, required: true, tokensOnly: true},
		{settings: Settings{Secret: "s", Login: "l", Passcode: "p"}, required: true},
		{settings: Settings{Secret: "s", Accounts: []Account{{Name: "a", Passcode: hashed(t, "p", 4)}}}, required: true, slow: true},
	} {
		p := New(c.settings)
		id, ok := p.Login("anyone", "anything", now)
		if p.Required() != c.required || p.TokensOnly() != c.tokensOnly || p.Slow() != c.slow || ok == c.required || id != nil {
			t.Errorf("%+v: required %v, tokens only %v, slow %v, a stranger admitted %v", c, p.Required(), p.TokensOnly(), p.Slow(), ok)
		}
	}
}

func TestPasswords(t *testing.T) {
	hash := hashed(t, "bob's", 4)
	p := New(Settings{Login: "shop", Passcode: "shared", Accounts: []Account{
		{Name: "ann", Passcode: "ann's"}, {Name: "bob", Passcode: hash}, {Name: "php", Passcode: "$2y$" + hash[4:]},
		{Name: "blank"}, {Name: "cut", Passcode: hash[:30]},
	}})
	for login, passcode := range map[string]string{"shop": "shared", "ann": "ann's", "bob": "bob's", "php": "bob's"} {
		if id := logIn(t, p, login, passcode); !id.Is(login) || *id != *logIn(t, p, login, passcode) {
			t.Errorf("%s became %+v", login, id)
		}
	}
	for _, c := range [][2]string{
		{"", ""}, {"shop", ""}, {"shop", "ann's"}, {"ann", "shared"}, {"Ann", "ann's"}, {"ann", "ann's "},
		{"bob", hash}, {"blank", ""}, {"cut", hash[:30]},
		{"nobody", "bob's"}, // right for the decoy
	} {
		if id, ok := p.Login(c[0], c[1], now); ok || id != nil {
			t.Errorf("%q was admitted", c)
		}
	}
}

func TestAHashIsNeverAPlainPasscode(t *testing.T) {
	hash := hashed(t, "p", 4)
	for passcode, said := range map[string]string{
		"$2x$" + hash[4:]: "$2x$", "$2$" + hash[4:]: "$2$", "$2a$oops": "$2a$", "$apr1$salt$sum": "$apr1$", "{SHA}c3Vt": "{SHA}",
		"{bcrypt}" + hash: "{bcrypt}", "$6$salt$sum": "$6$", "$argon2id$v=19$sum": "$argon2id$", "pbkdf2_sha256$1$s$sum": "pbkdf2_sha256$",
		hash[:59]: "not a whole one", hash + " ": "not a whole one",
		"$ecret$": "", "{braces}": "", "$2 each": "",
	} {
		err := CheckPasscode(passcode)
		if (err == nil) != (said == "") || err != nil && !strings.Contains(err.Error(), said) {
			t.Errorf("of %q it says: %v", passcode, err)
		}
		if _, ok := New(Settings{Login: "l", Passcode: passcode}).Login("l", passcode, now); ok != (said == "") {
			t.Errorf("%q as its own password was admitted: %v", passcode, ok)
		}
	}
}

// Allocations count the runs of bcrypt without a clock.
func TestFailureTakesTheSameWorkForAnyName(t *testing.T) {
	p := New(Settings{Login: "shop", Passcode: "p", Accounts: []Account{
		{Name: "plain", Passcode: "p"}, {Name: "cheap", Passcode: hashed(t, "p", 4)}, {Name: "dear", Passcode: hashed(t, "p", 5)},
	}})
	one := testing.AllocsPerRun(3, func() { p.accounts["cheap"].password.matches("wrong") })
	for _, login := range []string{"nobody", "shop", "plain", "cheap", "dear"} {
		if runs := testing.AllocsPerRun(3, func() { p.Login(login, "wrong", now) }) / one; runs < 1.5 || runs > 2.5 {
			t.Errorf("%s ran bcrypt %.1f times, want once for each cost", login, runs)
		}
	}
}

func TestHash(t *testing.T) {
	hash, err := Hash("pass word")
	if err != nil {
		t.Fatal(err)
	}
	logIn(t, New(Settings{Accounts: []Account{{Name: "ann", Passcode: hash}}}), "ann", "pass word")
	for _, password := range []string{"", "a\nb", strings.Repeat("x", 73)} {
		if _, err := Hash(password); err == nil {
			t.Errorf("%q was hashed", password)
		}
	}
}

func TestTokens(t *testing.T) {
	p := New(Settings{Secret: "s3cret", SecretTimeout: time.Minute})
	// Both signatures were made with openssl dgst.
	for _, passcode := range []string{"m96K7haMXgzSuVnBIpoSRbQQugo=", "l4AV4G3YeruOr737ZXxEq80snG8O4a4lOjqahKlWgBM="} {
		for age, want := range map[time.Duration]bool{0: true, 60: true, -60: true, 61: false, -61: false} {
			if id, ok := p.Login("ann 1800000000 42", passcode, now.Add(age*time.Second)); ok != want || id.Is("ann") != want {
				t.Errorf("%s at %d seconds gave %+v", passcode, age, id)
			}
		}
		if _, ok := p.Login("bob 1800000000 42", passcode, now); ok {
			t.Errorf("%s admitted another user", passcode)
		}
	}
	for _, login := range []string{
		"ann", "1800000000 42", "ann 1800000000", "ann +1800000000 42", "ann 1800000000 x 5 42", "ann 18446744075509551616 42",
		"ann 1800000000 \xff", "ann\t 1800000000 42", "ann 1800000000 " + strings.Repeat("4", maxToken),
	} {
		if _, ok := p.Login(login, signSHA1(login, "s3cret"), now); ok {
			t.Errorf("%q was admitted", login)
		}
	}
	if id := withToken(t, p, "ann 1800000000 x"); id.User != "ann 1800000000 x" {
		t.Errorf("a name with spaces became %q", id.User)
	}
	login, passcode := Token("ann", "", now)
	if _, ok := New(Settings{Login: "l", Passcode: "p"}).Login(login, passcode, now); ok {
		t.Error("a token was admitted with no secret set")
	}
}

func TestTokenCannotPoseAsAnAccount(t *testing.T) {
	p := New(Settings{
		Secret: "s", Login: "shop", Passcode: "p", Read: []string{"/news", "/user/$user"},
		Accounts: []Account{{Name: "admin", Passcode: "p", Read: []string{"*"}}},
	})
	for _, user := range []string{"admin", "shop"} {
		id := withToken(t, p, user)
		if !p.MayRead(id, "/news") || p.MayRead(id, "/private") || p.MayRead(id, "/user/"+user) || id.Is(user) {
			t.Errorf("a token for %s should have the server's rules and no name", user)
		}
	}
}

func TestRules(t *testing.T) {
	p := New(Settings{Read: []string{"/news"}, Write: []string{"/in/$user"}, Accounts: []Account{
		{Name: "ann", Passcode: "p"}, {Name: "bob", Passcode: "p", Read: []string{"/in/*", "/log"}},
	}})
	ann, bob := logIn(t, p, "ann", "p"), logIn(t, p, "bob", "p")
	for _, c := range []struct {
		id          *Identity
		name        string
		read, write bool
	}{
		{nil, "/news", true, false}, {nil, "/in/", false, false},
		{ann, "/news", true, false}, {ann, "/in/ann", false, true}, {ann, "/in/bob", false, false},
		{bob, "/news", false, false}, {bob, "/in/bob", true, false}, {bob, "/log", true, false},
	} {
		if read, write := p.MayRead(c.id, c.name), p.MayWrite(c.id, c.name); read != c.read || write != c.write {
			t.Errorf("%+v at %s: read %v, write %v", c.id, c.name, read, write)
		}
	}
	if open := New(Settings{}); !open.MayRead(nil, "x") || !open.MayWrite(nil, "x") || open.MayRead(bob, "x") {
		t.Error("with no rules all is allowed, except to an account that is gone")
	}
	if n := testing.AllocsPerRun(10, func() { p.MayWrite(ann, "/in/ann") }); n != 0 {
		t.Errorf("a check took %v allocations", n)
	}
}

func TestOddNamesMatchNothing(t *testing.T) {
	p := New(Settings{Secret: "s", Read: []string{"/user/$user", "*$user*"}})
	for _, user := range []string{"", "a.b", "a/b", "*", ">", "#"} {
		if id := withToken(t, p, user); id.Is(user) || p.MayRead(id, "/user/"+user) || p.MayRead(id, "/user/") {
			t.Errorf("%q matched", user)
		}
	}
}

// words returns every sequence of at most n of the parts.
func words(n int, parts ...string) []string {
	all := []string{""}
	if n > 0 {
		for _, rest := range words(n-1, parts...) {
			for _, part := range parts {
				all = append(all, part+rest)
			}
		}
	}
	return all
}

func TestEveryShortGlobAgreesWithRegexp(t *testing.T) {
	names := words(6, "a", "b")
	for _, pattern := range words(5, "a", "b", "*", "$user") {
		g := compile([]string{pattern})[0]
		re := regexp.MustCompile("^" + strings.NewReplacer("*", ".*", "$user", "ab").Replace(pattern) + "$")
		for _, name := range names {
			if got := g.match(name, "ab"); got != re.MatchString(name) {
				t.Fatalf("%q against %q gave %v", name, pattern, got)
			}
		}
	}
}

func TestSearchingGlobsAgreesWithTryingEach(t *testing.T) {
	patterns, random := words(4, "a", "b", "*", "$user"), rand.New(rand.NewPCG(1, 2))
	for range 500 {
		random.Shuffle(len(patterns), func(i, j int) { patterns[i], patterns[j] = patterns[j], patterns[i] })
		chosen := patterns[:random.IntN(12)]
		globs := compile(chosen)
		for _, name := range words(5, "a", "b") {
			want := slices.ContainsFunc(globs, func(g glob) bool { return g.match(name, "ab") })
			if matchAny(globs, name, "ab") != want {
				t.Fatalf("%q against %q did not give %v", name, chosen, want)
			}
		}
	}
}

func TestKnowsAfterAReload(t *testing.T) {
	ann := []Account{{Name: "ann", Passcode: "p"}}
	old := New(Settings{Login: "shop", Passcode: "p", Secret: "s", Accounts: ann})
	ids := map[string]*Identity{
		"anonymous": nil, "account": logIn(t, old, "ann", "p"), "shared": logIn(t, old, "shop", "p"), "token": withToken(t, old, "tom"),
	}
	for _, c := range []struct {
		settings Settings
		known    string
	}{
		{Settings{}, "anonymous"},
		{Settings{Login: "shop", Passcode: "new", Secret: "new", Accounts: ann}, "account shared token"},
		{Settings{Login: "other", Passcode: "p", Accounts: ann}, "account"},
		{Settings{Secret: "s"}, "token"},
		{Settings{Secret: "s", Accounts: []Account{{Name: "tom", Passcode: "p"}}}, ""},
	} {
		for name, id := range ids {
			if got := New(c.settings).Knows(id); got != strings.Contains(c.known, name) {
				t.Errorf("%+v knows the %s client: %v", c.settings, name, got)
			}
		}
	}
}
