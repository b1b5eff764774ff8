package cli

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"xtomp/internal/certs"
	"xtomp/internal/logging"
	"xtomp/internal/stomptest"
)

// newServer returns a server that has yet to start, and a function that stops it and returns its log.
func newServer(t *testing.T, args ...string) (*server, func() string) {
	cmd := new(cobra.Command)
	s := &server{source: addConfigFlags(cmd)}
	stomptest.Must(t, cmd.ParseFlags(append(args, "--listen", "127.0.0.1:0")))
	var err error
	s.initial, _, err = s.source.load()
	stomptest.Must(t, err)
	path := filepath.Join(t.TempDir(), "log")
	s.log, err = logging.Open(path)
	stomptest.Must(t, err)
	return s, func() string {
		if s.broker != nil {
			s.broker.Stop()
		}
		for _, h := range s.http {
			h.Close()
		}
		s.log.Close()
		text, _ := os.ReadFile(path)
		return string(text)
	}
}

func TestOnlyAnAdminAddressThatWasAskedForMustBeFree(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	stomptest.Must(t, err)
	defer taken.Close()

	s, stop := newServer(t)
	s.initial.AdminListen = taken.Addr().String() // in place of the default
	stomptest.Must(t, s.start(s.initial))
	stomptest.Dial(t, s.broker.Addr()).Connect().Close()
	if log := stop(); !strings.Contains(log, "going on without the console") {
		t.Errorf("the log is:\n%s", log)
	}

	s, stop = newServer(t, "--admin-listen", taken.Addr().String())
	defer stop()
	if err := s.start(s.initial); err == nil || !strings.HasPrefix(err.Error(), "admin_listen: ") || s.broker != nil {
		t.Errorf("starting gave %v", err)
	}
}

func TestReloadReachesTheAdminServer(t *testing.T) {
	file := filepath.Join(t.TempDir(), "xtomp.conf")
	configure := func(passcode string) {
		text := "xtomp { server { admin_listen 127.0.0.1:0; admin_login ops; admin_passcode " + passcode + "; } }"
		stomptest.Must(t, os.WriteFile(file, []byte(text), 0o600))
	}
	configure("first")
	s, stop := newServer(t, "-c", file)
	stomptest.Must(t, s.start(s.initial))
	configure("second")
	stomptest.Must(t, s.reconfigure())

	address := s.http[0].Addr().String()
	for passcode, want := range map[string]int{"first": http.StatusUnauthorized, "second": http.StatusOK} {
		response, err := http.Get("http://ops:" + passcode + "@" + address + "/metrics")
		stomptest.Must(t, err)
		if response.Body.Close(); response.StatusCode != want {
			t.Errorf("the %s passcode got %s", passcode, response.Status)
		}
	}
	if log := stop(); !strings.Contains(log, "http://"+address+"/") || strings.Contains(log, "second") {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestHTTPListenersServeTLSAndFollowAReload(t *testing.T) {
	file := filepath.Join(t.TempDir(), "xtomp.conf")
	configure := func() *http.Client {
		c := stomptest.NewCertificate(t)
		text := fmt.Sprintf("xtomp { admin_listen 127.0.0.1:0 ssl; publish_listen 127.0.0.1:0 ssl; ssl_certificate %q; ssl_certificate_key %q; }", c.File, c.KeyFile)
		stomptest.Must(t, os.WriteFile(file, []byte(text), 0o600))
		trusted, err := certs.LoadAuthorities("", c.File)
		stomptest.Must(t, err)
		return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}, DisableKeepAlives: true}}
	}
	client := configure()
	s, stop := newServer(t, "-c", file)
	defer stop()
	stomptest.Must(t, s.start(s.initial))
	consumer := stomptest.Dial(t, s.broker.Addr()).Connect().Subscribe("0", "/queue/a")
	defer consumer.Close()

	for _, body := range []string{"before", "after"} {
		response, err := client.Get("https://" + s.http[0].Addr().String() + "/healthz")
		stomptest.Must(t, err)
		if response.Body.Close(); response.StatusCode != http.StatusOK {
			t.Errorf("/healthz %s the reload: %s", body, response.Status)
		}
		response, err = client.Post("https://"+s.http[1].Addr().String()+"/publish?destination=/queue/a", "text/plain", strings.NewReader(body))
		stomptest.Must(t, err)
		response.Body.Close()
		consumer.Message(body)

		client = configure()
		stomptest.Must(t, s.reconfigure())
	}
}

func TestReloadRefusesAnIncludedFileCaughtHalfSaved(t *testing.T) {
	t.Chdir(t.TempDir())
	stomptest.Must(t, os.WriteFile("xtomp.conf", []byte("xtomp { include users; }"), 0o600))
	stomptest.Must(t, os.WriteFile("users", []byte("account { name ann; passcode p; }"), 0o600))
	s, stop := newServer(t, "-c", "xtomp.conf")
	defer stop()
	stomptest.Must(t, s.start(s.initial))
	stomptest.Must(t, os.Truncate("users", 0))
	if err := s.reconfigure(); err == nil || err.Error() != "users has no directives" {
		t.Errorf("the reload gave %v", err)
	}
}

func TestOneStopThatComesTwiceStillDrains(t *testing.T) {
	s, stop := newServer(t, "--admin-listen", "off")
	defer stop()
	stomptest.Must(t, s.start(s.initial))
	echo := make(chan os.Signal, 1)
	echo <- os.Interrupt
	stomptest.Must(t, s.drain(echo, time.Hour))
}
