package loop_test

import (
	"strings"
	"testing"
	"time"

	"xtomp/internal/stomptest"
)

func TestMaxUserConnections(t *testing.T) {
	t.Parallel()
	const limited = "max_user_connections 1; account { name bob; passcode pw; max_user_connections 2; }"
	b, ann := stomptest.Start(t, jwtBlock), "passcode:"+signedJWT(nil)
	first := b.Connect(ann)
	stomptest.Must(t, b.Reload(stomptest.Config(t, jwtBlock+limited)))
	refusedLogin(t, b, "conn flup", "max_user_connections", ann)
	first.Do("DISCONNECT")
	b.Connect(ann)

	b.Connect("passcode:" + signedJWT(claims{"sub": "bob"})) // which must not count against the account
	b.Connect(as("bob")...)
	b.Connect(as("bob")...)
	refusedLogin(t, b, "conn flup", "max_user_connections", as("bob")...)
}

func TestKick(t *testing.T) {
	t.Parallel()
	b, ann := stomptest.Start(t, jwtBlock), "passcode:"+signedJWT(nil)
	first, second, bob := b.Connect(ann), b.Connect(ann), b.Connect("passcode:"+signedJWT(claims{"sub": "bob"}))
	if closed, err := b.Kick("ann", time.Hour); closed != 2 || err != nil {
		t.Fatalf("closed %d (error: %v)", closed, err)
	}
	first.Refused("blocked")
	second.Refused("blocked")
	refusedLogin(t, b, "blocked", "kicked", ann)
	bob.Sync()

	_, err := b.Kick("ann", 0)
	stomptest.Must(t, err)
	b.Connect(ann)
}

func TestConnectInEachMode(t *testing.T) {
	t.Parallel()
	for mode, suffix := range map[string]string{"compat on;": "", "dialect activemq;": "(like ActiveMQ)", "dialect rabbitmq;": "(like RabbitMQ)"} {
		b := stomptest.Start(t, mode+"heart_beat_write_min 1m;")
		c := b.Connect("client-id:a", "heart-beat:0,1")
		if _, like, _ := strings.Cut(c.Connected.Get("server"), " "); like != suffix || c.Connected.Get("heart-beat") != "60000,0" {
			t.Errorf("%s gave %v", mode, c.Connected)
		}
		if mode == "dialect activemq;" {
			refusedLogin(t, b, "blocked", "client-id", "client-id:a")
			c.Do("DISCONNECT")
		}
		b.Connect("client-id:a")
	}
}
