package loop_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"xtomp/conf"
	"xtomp/internal/stomptest"
)

func TestReloadUnderLoadDropsNothing(t *testing.T) {
	withEachLoopCount(t, topicsAndQueues, func(t *testing.T, b *stomptest.Broker) {
		routes := map[string]string{"/topic/a": "/topic/a", "/topic/b.c": "/topic/*.c", "/queue/a": "/queue/a"}
		subscribers := map[string]*stomptest.Client{}
		for destination, subscription := range routes {
			subscribers[destination] = b.Connect().Subscribe("0", subscription)
		}
		publisher, bodies := b.Connect(), series("", 50)
		for i := range 12 {
			cfg := stomptest.Config(t, fmt.Sprintf("%s max_headers %d; read *; write *; destination { name new%d; }", topicsAndQueues, 10+i, i))
			cfg.Loops = b.Config.Loops
			publisher.Write("SEND\ndestination:/topic/unheard\n\nthis frame spans ")
			stomptest.Must(t, b.Reload(cfg))
			publisher.Write("a reload\x00")

			wait := inBackground(t, func() error { return b.Reload(cfg) })
			for _, body := range bodies {
				for destination := range routes {
					publisher.Write(stomptest.Send(destination, body))
				}
			}
			for _, c := range subscribers {
				c.Messages(bodies...)
			}
			wait()
		}
	})
}

func TestReloadAppliesLimitsAndAddsDestinations(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "destination { name q; min_delivery 1; } destination { name removed; min_delivery 1; }")
	c := b.Connect()
	c.SendEach("q", "a", "b")
	c.Send("removed", "kept")
	stomptest.Must(t, b.Reload(stomptest.Config(t, "destination { name q; min_delivery 1; max_messages 1; } destination { name added; }")))

	c.Send("added", "")
	c.Write(stomptest.Send("q", "c"))
	c.Refused("q flup")
	b.Connect().Subscribe("0", "q").Messages("a", "b")
	holdsOnly(b, "removed", "kept")
}

func TestReloadRechecksClients(t *testing.T) {
	t.Parallel()
	const staying = "account { name root; passcode pw; }"
	b := stomptest.Start(t, staying+`account { name ann; passcode pw; } account { name gone; passcode pw; }`)
	root, gone := b.Connect(as("root")...), b.Connect(as("gone")...)
	allowed, revoked := b.Connect(as("ann")...).Subscribe("0", "/topic/a.open"), b.Connect(as("ann")...).Subscribe("0", "/topic/a.shut")
	wildcard, writer := b.Connect(as("ann")...).Subscribe("0", "/topic/a.*"), b.Connect(as("ann")...)
	writer.Send("/topic/a.shut", "before")
	revoked.Message("before")
	wildcard.Message("before")

	stomptest.Must(t, b.Reload(stomptest.Config(t, staying+`account { name ann; passcode pw; read /topic/a.open; } account { name new; passcode pw; }`)))
	root.Send("/topic/a.shut", "secret")
	root.Send("/topic/a.open", "public")
	allowed.Message("public")
	wildcard.Message("public")
	revoked.Refused("blocked")
	gone.Refused("auth err")
	expectAccess(writer, stomptest.Send("/topic/a.shut", "after"), false)
	b.Connect(as("new")...)
}

func TestReloadChangesTheCertificate(t *testing.T) {
	t.Parallel()
	old, renewed := stomptest.NewCertificate(t), stomptest.NewCertificate(t)
	b := stomptest.Start(t, old.Listener())
	established := dialTLS(t, b, old.Trust()).Connect()

	stomptest.Must(t, os.Rename(renewed.File, old.File))
	if err := b.Reload(stomptest.Config(t, old.Listener())); err == nil || !strings.Contains(err.Error(), "ssl_certificate") {
		t.Errorf("reloading a certificate without its key: %v", err)
	}
	dialTLS(t, b, old.Trust()).Connect()

	stomptest.Must(t, os.Rename(renewed.KeyFile, old.KeyFile))
	stomptest.Must(t, b.Reload(stomptest.Config(t, old.Listener())))
	dialTLS(t, b, renewed.Trust()).Connect()
	established.Sync()
}

func TestRefusedReloadChangesNothing(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, topicsAndQueues)
	for mention, change := range map[string]func(*conf.Config){
		"listen":      func(c *conf.Config) { c.Listen[0].Web = true },
		"loops":       func(c *conf.Config) { c.Loops++ },
		"/topic/*":    func(c *conf.Config) { c.Destinations[0].MinDelivery = 1 },
		"max_headers": func(c *conf.Config) { c.MaxHeaders = -1 },
		"/queue/a":    func(c *conf.Config) { c.Destinations = append(c.Destinations, conf.NewDestination("/queue/a")) },
	} {
		cfg := stomptest.Config(t, topicsAndQueues+"login now; passcode needed;")
		change(cfg)
		if err := b.Reload(cfg); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("want a refusal that mentions %s, got %v", mention, err)
		}
		b.Connect().Close()
	}
	b.Stop()
	if b.Reload(stomptest.Config(t, topicsAndQueues)) == nil {
		t.Error("a stopped broker was reloaded")
	}
}

func TestReloadKeepsClientsWhoseCredentialsStand(t *testing.T) {
	t.Parallel()
	directives := "secret key; login app; passcode pw; account { name ann; passcode " + hashed(t, "pw", bcrypt.MinCost) + "; }"
	b := stomptest.Start(t, directives+"secret_timeout 1h;")
	clients := []*stomptest.Client{b.Connect(as("app")...), b.Connect(as("ann")...), b.Connect(hmacToken("bob", "key", time.Minute)...)}
	stomptest.Must(t, b.Reload(stomptest.Config(t, directives+"secret_timeout 1s;"))) // a token's age matters only at the login
	for _, c := range clients {
		c.Send("memtop", "")
	}
}

func TestReloadRevokesAConsumerAndReturnsItsMessages(t *testing.T) {
	t.Parallel()
	const server = "listen 127.0.0.1:0 web; destination { name q; min_delivery 1; %s }"
	b := stomptest.Start(t, fmt.Sprintf(server, ""))
	c := stomptest.Dial(t, b.Addrs()[1].String()).Connect().Subscribe("0", "q", individually)
	c.Send("q", "held")
	c.Message("held")
	stomptest.Must(t, b.Reload(stomptest.Config(t, fmt.Sprintf(server, "web_read_block on;"))))
	checkCause(t, c.Refused("blocked"), "web_read_block")
	holdsOnly(b, "q", "held")
}

func TestReloadWidensAWildcard(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "read /t/a; write *; destination { name /t/a; } destination { name /t/b; }")
	c := b.Connect().Subscribe("0", "/t/*")
	c.Send("/t/b", "hidden")
	stomptest.Must(t, b.Reload(stomptest.Config(t, "destination { name /t/a; } destination { name /t/b; } destination { name /t/new; }")))
	for _, name := range []string{"/t/b", "/t/new"} {
		c.Send(name, name)
		c.Message(name)
	}
}

func TestReloadAppliesToAnOpenTransaction(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "compat on;")
	c := b.Connect()
	c.Write(transaction("a", "memq"))
	c.Sync()
	stomptest.Must(t, b.Reload(stomptest.Config(t, "compat on; read *; write memtop;")))
	c.Write(stomptest.Encode("COMMIT", "", inTx))
	c.Refused("blocked")
}
