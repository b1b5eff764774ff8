package loop_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"xtomp/internal/stomptest"
	"xtomp/loop"
)

const (
	jwtSecret = "0123456789abcdef0123456789abcdef"
	jwtBlock  = "jwt { secret " + jwtSecret + "; } "
)

type claims = jwt.MapClaims

// signedJWT returns a token for ann that lasts an hour, with these changes.
func signedJWT(changes claims) string {
	all := claims{"sub": "ann", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, changes)
	token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, all).SignedString([]byte(jwtSecret))
	return token
}

func may(globs ...string) claims { return claims{"read": globs, "write": globs} }

// refusedLogin expects a CONNECT to get an ERROR with this word, whose cause has this text.
func refusedLogin(t *testing.T, b *stomptest.Broker, word, text string, headers ...string) {
	t.Helper()
	c := b.Dial()
	c.Write(stomptest.Encode("CONNECT", "", headers...))
	if f := c.Refused(word); !strings.Contains(f.Body, text) {
		t.Errorf("the cause %q does not say %q", f.Body, text)
	}
}

func TestJWTLogsInBesideOtherMethods(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, jwtBlock+"secret s; account { name bob; passcode pw; }")
	token := signedJWT(may("/topic/$user"))
	for _, header := range []string{"passcode:", "Authorization:Bearer ", "authorization: bearer "} {
		// The frames behind CONNECT wait for the token to be checked.
		c := b.Dial()
		c.Write(stomptest.Encode("CONNECT", "", header+token), stomptest.Subscribe("0", "/topic/ann"), stomptest.Send("/topic/ann", "x"))
		c.Next("CONNECTED")
		c.Message("x")
		c.Write(stomptest.Send("/topic/bob", "x"))
		c.Refused("blocked")
	}
	refusedLogin(t, b, "auth err", "signature", "passcode:"+token[:len(token)-4]+"AAAA")
	refusedLogin(t, b, "auth err", "passcode")

	bob := b.Connect(as("bob")...)
	bob.Write(stomptest.Send("/xtomp/token", signedJWT(claims{"sub": "bob"})))
	bob.Refused("auth err")
	if strings.Contains(b.Log.String(), token[:20]) {
		t.Error("a token is in the log")
	}
}

func TestSessionEndsWithItsToken(t *testing.T) {
	t.Parallel()
	b, short := stomptest.Start(t, jwtBlock), "passcode:"+signedJWT(claims{"exp": time.Now().Unix() + 4})
	renewed, lapsing := b.Connect(short), b.Connect(short)
	renewed.Send("/xtomp/token", signedJWT(claims{"exp": 1e15}))
	lapsing.Refused("auth err")
	renewed.Sync()
}

func TestRenewalChangesRights(t *testing.T) {
	withEachLoopCount(t, jwtBlock, func(_ *testing.T, b *stomptest.Broker) {
		publisher := b.Connect("passcode:" + signedJWT(nil))
		c := b.Connect("passcode:"+signedJWT(may("/topic/a"))).Subscribe("0", "/topic/*")
		for _, readable := range []string{"/topic/a", "/topic/b", "/topic/a"} {
			c.Send("/xtomp/token", signedJWT(may(readable)))
			for _, topic := range []string{"/topic/a", "/topic/b"} {
				publisher.Send(topic, topic)
			}
			c.Message(readable)
		}

		// A SEND is judged by the token before it in the stream.
		c.Do("UNSUBSCRIBE", "id:0")
		c.Write(stomptest.Send("/topic/a", "", "receipt:1"), stomptest.Send("/xtomp/token", signedJWT(may("/topic/b"))), stomptest.Send("/topic/a", ""))
		c.Next("RECEIPT")
		c.Refused("blocked")

		for token, word := range map[string]string{
			signedJWT(may("/topic/b")): "blocked", signedJWT(claims{"sub": "bob"}): "auth err", "junk": "auth err", strings.Repeat("x", 20_000): "msg flup",
		} {
			c := b.Connect("passcode:"+signedJWT(nil)).Subscribe("0", "/topic/a")
			c.Write(stomptest.Send("/xtomp/token", token, "receipt:r"))
			c.Refused(word, "receipt-id:r")
		}
	})
}

// sendToBoth sends each of two topics its own name.
func sendToBoth(publisher *stomptest.Client) {
	for _, topic := range []string{"/topic/a", "/topic/b"} {
		publisher.Send(topic, topic)
	}
}

func TestRenewalChangesWhatAWildcardFeeds(t *testing.T) {
	t.Parallel()
	for _, headers := range [][]string{nil, durably, {"x-queue-name:q"}} {
		b := stomptest.Start(t, jwtBlock+compatTopicsAndQueues)
		for range 10 { // enough for the pattern to index its viewers
			b.Connect("passcode:"+signedJWT(may("/topic/c"))).Subscribe("0", "/topic/*")
		}
		publisher := b.Connect("passcode:" + signedJWT(nil))
		c := b.Connect("passcode:"+signedJWT(may("/topic/a"))).Subscribe("0", "/topic/*", headers...)
		for _, readable := range []string{"/topic/a", "/topic/b", "/topic/a"} {
			c.Send("/xtomp/token", signedJWT(may(readable)))
			sendToBoth(publisher)
			c.Message(readable)
		}
	}
}

func TestADurableWildcardGivesOnlyWhatTheNewTokenAllows(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, jwtBlock+compatTopicsAndQueues)
	publisher := b.Connect("passcode:" + signedJWT(nil))
	attach := func(glob string) *stomptest.Client {
		return b.Connect("passcode:"+signedJWT(may(glob))).Subscribe("0", "/topic/*", durably...)
	}
	attach("/topic/*").Do("DISCONNECT")
	sendToBoth(publisher)
	narrow := attach("/topic/b")
	sendToBoth(publisher)
	narrow.Message("/topic/b")
	narrow.Message("/topic/b")

	// What was collected under the first token has waited, and nothing more was.
	wide := attach("/topic/*")
	wide.Message("/topic/a")
	for _, body := range []string{"1", "2"} {
		publisher.Send("/topic/a", body)
		wide.Message(body)
	}
}

func TestReloadAndJWT(t *testing.T) {
	t.Parallel()
	b, token := stomptest.Start(t, jwtBlock), "passcode:"+signedJWT(nil)
	c := b.Connect(token)
	stomptest.Must(t, b.Reload(stomptest.Config(t, "jwt { secret another; }")))
	refusedLogin(t, b, "auth err", "signature", token)
	c.Sync()
	if err := b.Reload(stomptest.Config(t, "jwt { key /no/such.pem; }")); err == nil {
		t.Error("a missing key was accepted")
	}
	stomptest.Must(t, b.Reload(stomptest.Config(t, "secret s;")))
	c.Refused("auth err")

	if _, err := loop.Start(stomptest.Config(t, "jwt { key /no/such.pem; }")); err == nil {
		t.Error("a broker started with a missing key")
	}
}

// collectBoth leaves a durable queue named q with a message from each of two topics.
func collectBoth(b *stomptest.Broker) (publisher *stomptest.Client, named []string) {
	publisher, named = b.Connect("passcode:"+signedJWT(nil)), append([]string{"x-queue-name:q"}, durably...)
	leave(b.Connect("passcode:"+signedJWT(nil)).Subscribe("0", "/topic/*", named...))
	sendToBoth(publisher)
	return publisher, named
}

func TestADurableWildcardIsScreenedHoweverItIsReached(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ directives, name string }{
		{compatTopicsAndQueues, "/topic/b"}, {likeRabbitMQ, "/topic/b"}, {likeRabbitMQ, "/queue/q"}, {likeRabbitMQ, "/amq/queue/q"},
	} {
		b := stomptest.Start(t, jwtBlock+tc.directives)
		_, named := collectBoth(b)
		b.Connect("passcode:"+signedJWT(may("/topic/b", "/queue/q"))).Subscribe("0", tc.name, named...).Message("/topic/b")
	}
}

func TestAWiderTokenGetsWhatItsQueueHeldBack(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, jwtBlock+compatTopicsAndQueues)
	publisher, named := collectBoth(b)
	c := b.Connect("passcode:"+signedJWT(may("/topic/b"))).Subscribe("0", "/topic/*", named...)
	c.Message("/topic/b")
	c.Send("/xtomp/token", signedJWT(nil))
	publisher.Send("/topic/a", "later")
	c.Messages("/topic/a", "later")
}

func TestASharedWildcardOutlastsTheRightsOfItsMaker(t *testing.T) {
	t.Parallel()
	for _, unsubscribes := range []bool{true, false} {
		b := stomptest.Start(t, jwtBlock+compatTopicsAndQueues)
		maker := b.Connect("passcode:"+signedJWT(nil)).Subscribe("0", "/topic/*", "x-queue-name:q")
		other := b.Connect("passcode:"+signedJWT(claims{"sub": "bob"})).Subscribe("0", "/topic/*", "x-queue-name:q")
		if unsubscribes {
			maker.Do("UNSUBSCRIBE", "id:0")
			maker.Send("/xtomp/token", signedJWT(may("/topic/b")))
		} else {
			maker.Write(stomptest.Send("/xtomp/token", signedJWT(may("/topic/b"))))
			maker.Refused("blocked")
		}
		sendToBoth(other)
		other.Messages("/topic/a", "/topic/b")
	}
}
