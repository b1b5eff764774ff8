package loop_test

import (
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"xtomp/internal/stomptest"
	"xtomp/loop"
)

// as returns the headers of a login whose passcode is "pw".
func as(name string) []string { return []string{"login:" + name, "passcode:pw"} }

func hashed(t testing.TB, passcode string, cost int) string {
	hash, err := bcrypt.GenerateFromPassword([]byte(passcode), cost)
	stomptest.Must(t, err)
	return strconv.Quote(string(hash))
}

// hmacToken and sha1Token make logins as an application's server would.
func hmacToken(user, secret string, age time.Duration) []string {
	login := fmt.Sprint(user, " ", time.Now().Add(-age).Unix(), " r4nd0m")
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(login))
	return []string{"login:" + login, "passcode:" + base64.StdEncoding.EncodeToString(mac.Sum(nil))}
}

func sha1Token(user, secret string, age time.Duration) []string {
	login := fmt.Sprint(user, " ", time.Now().Add(-age).Unix(), " r4nd0m")
	sum := sha1.Sum([]byte(login + secret))
	return []string{"login:" + login, "passcode:" + base64.StdEncoding.EncodeToString(sum[:])}
}

func TestLogins(t *testing.T) {
	t.Parallel()
	const shared, tokens = "login app; passcode pw;", "secret key; secret_timeout 1h;"
	accounts := "account { name ann; passcode pw; } account { name bob; passcode " + hashed(t, "pw", bcrypt.MinCost) + "; }"
	for _, test := range []struct {
		name, directives string
		headers          []string
		refusal          string
	}{
		{"anything goes while off", "", as("anyone"), ""},
		{"shared login", shared, as("app"), ""},
		{"another name", shared, as("App"), "auth err"},
		{"padded passcode", shared, []string{"login:app", "passcode:pw "}, "auth err"},
		{"CONNECT has no escapes", `login app; passcode 'a:\c';`, []string{"login:app", `passcode:a:\c`}, ""},
		{"plain account", accounts, as("ann"), ""},
		{"hashed account", accounts, as("bob"), ""},
		{"no such account", accounts, as("eve"), "auth err"},
		{"no passcode", accounts, []string{"login:bob"}, "auth err"},
		{"HMAC token", tokens, hmacToken("ann", "key", 0), ""},
		{"SHA-1 token", tokens, sha1Token("ann", "key", 30*time.Minute), ""},
		{"token from a fast clock", tokens, hmacToken("ann", "key", -30*time.Minute), ""},
		{"expired token", tokens, sha1Token("ann", "key", 2*time.Hour), "sha auth err"},
		{"token from the future", tokens, hmacToken("ann", "key", -2*time.Hour), "sha auth err"},
		{"token of another secret", tokens, hmacToken("ann", "other", 0), "sha auth err"},
		{"login is enough", shared + tokens, as("app"), ""},
		{"token is enough", shared + tokens + accounts, hmacToken("cy", "key", 0), ""},
		{"neither", shared + tokens, hmacToken("ann", "other", 0), "auth err"},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := stomptest.Start(t, test.directives).Dial()
			if c.Write(stomptest.Encode("CONNECT", "", test.headers...)); test.refusal == "" {
				c.Next("CONNECTED")
			} else {
				c.Refused(test.refusal)
			}
		})
	}
}

func TestEarlyFramesWaitForBcrypt(t *testing.T) {
	withEachLoopCount(t, "account { name ann; passcode "+hashed(t, "pw", bcrypt.MinCost)+"; }", func(t *testing.T, b *stomptest.Broker) {
		var causes []string
		for _, login := range []string{"login:ann", "login:nobody"} {
			c := b.Dial()
			c.Write(stomptest.Encode("CONNECT", "", login, "passcode:wrong"), stomptest.Send("memq", "smuggled", "receipt:never"))
			causes = append(causes, c.Refused("auth err", "receipt-id").Body)
		}
		if causes[0] != causes[1] {
			t.Errorf("the refusals show which name exists: %q", causes)
		}

		c := b.Dial()
		c.Write(stomptest.Encode("CONNECT", "", as("ann")...))
		stomptest.Must(t, sendBulk(c, "memq", 8))
		c.Write(stomptest.Encode("DISCONNECT", "", "receipt:last"))
		c.CloseWrite()
		c.Next("CONNECTED")
		c.Next("RECEIPT", "receipt-id:last")
		stomptest.Must(t, readBulk(b.Connect(as("ann")...).Subscribe("0", "memq"), 8))
	})
}

// expectAccess tries one frame on a connection that has logged in.
func expectAccess(c *stomptest.Client, frame string, allowed bool) {
	if allowed {
		c.Confirm(frame)
	} else {
		c.Write(frame)
		c.Refused("blocked")
	}
}

func TestAccessRules(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, `secret key; read /topic/news.* /queue/$user; write /topic/chat.$user.*;
		account { name plain; passcode pw; }
		account { name reader; passcode pw; read /topic/*; }
		account { name root; passcode pw; read *; write *; }`)
	token := func(user string) []string { return hmacToken(user, "key", 0) }
	for _, test := range []struct {
		login       []string
		destination string
		read, write bool
	}{
		{as("plain"), "/topic/news.today", true, false},
		{as("plain"), "/topic/other", false, false},
		{as("plain"), "/queue/plain", true, false},
		{as("reader"), "/topic/other", true, false},
		{as("reader"), "/queue/reader", false, false},
		{as("reader"), "/topic/chat.reader.x", true, false},
		{as("reader"), "/temp-queue/mine", true, true},
		{as("root"), "/queue/ann", true, true},
		{as("root"), "/xtomp/stat", true, false},
		{token("ann"), "/queue/ann", true, false},
		{token("ann"), "/queue/anna", false, false},
		{token("ann"), "/topic/chat.ann.x", false, true},
		{token("ann"), "/topic/chat.bob.x", false, false},
		{token("bob.x"), "/topic/chat.bob.x.y", false, false},
		{token("*"), "/queue/ann", false, false},
		{token("a/b"), "/queue/a/b", false, false},
		{token(""), "/topic/chat..x", false, false},
	} {
		t.Run(test.login[0]+" "+test.destination, func(t *testing.T) {
			expectAccess(stomptest.Dial(t, b.Addr()).Connect(test.login...), stomptest.Subscribe("0", test.destination), test.read)
			expectAccess(stomptest.Dial(t, b.Addr()).Connect(test.login...), stomptest.Send(test.destination, ""), test.write)
		})
	}
}

func TestFilterUser(t *testing.T) {
	t.Parallel()
	const inbox = "destination { name inbox; filter on; filter_header to; filter_user on; }"
	b := stomptest.Start(t, "account { name ann; passcode pw; }"+inbox)
	expectAccess(b.Connect(as("ann")...), stomptest.Subscribe("0", "inbox", "filter:to=bob"), false)
	c := b.Connect(as("ann")...).Subscribe("0", "inbox", "filter:to=ann")
	c.Send("inbox", "bob's", "to:bob")
	c.Send("inbox", "ann's", "to:ann")
	c.Message("ann's")

	// A name that nobody checked is no name.
	expectAccess(stomptest.Start(t, inbox).Connect(as("ann")...), stomptest.Subscribe("0", "inbox", "filter:to=ann"), false)
}

const webBlocks = `destination { name unreadable; web_read_block on; } destination { name unwritable; web_write_block on; }`

func expectWebBlocks(connect func() *stomptest.Client, web bool) {
	expectAccess(connect(), stomptest.Subscribe("0", "unreadable"), !web)
	expectAccess(connect(), stomptest.Send("unreadable", ""), true)
	expectAccess(connect(), stomptest.Subscribe("0", "unwritable"), true)
	expectAccess(connect(), stomptest.Send("unwritable", ""), !web)
}

func TestWebClients(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "websockets on; listen 127.0.0.1:0 web;"+webBlocks)
	expectWebBlocks(func() *stomptest.Client { return b.Connect() }, false)
	expectWebBlocks(func() *stomptest.Client { return stomptest.Dial(t, b.Addrs()[1].String()).Connect() }, true)
	expectWebBlocks(func() *stomptest.Client { return openBrowser(t, "ws://"+b.Addr(), nil).Connect() }, true)
}

func TestWebPort(t *testing.T) {
	t.Parallel()
	for port := 8099; port >= 8000; port-- {
		broker, err := loop.Start(stomptest.Config(t, fmt.Sprintf("listen 127.0.0.1:%d; %s", port, webBlocks)))
		if errors.Is(err, syscall.EADDRINUSE) {
			continue
		}
		stomptest.Must(t, err)
		t.Cleanup(broker.Stop)
		expectWebBlocks(func() *stomptest.Client { return stomptest.Dial(t, broker.Addrs()[1].String()).Connect() }, true)
		return
	}
	t.Skip("no web port is free")
}
