//go:build interop

package interop

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// A broker is a running xtomp, or the broker that the flags name.
type broker struct {
	address, url, secureURL string
	mode                    string // the directive that chose it, if any

	log <-chan logLine // nil for another broker
}

func (b *broker) compat() bool { return b.mode != "" }

func (b *broker) foreign() bool { return b.log == nil }

type logLine struct {
	Message, Address, URL, Remote, Reason, Cause string
	Session                                      json.Number
}

const config = `
error_log stderr debug;
loops 2;
xtomp {
    server {
        listen 127.0.0.1:0;
        listen 127.0.0.1:0 ssl;
        ssl_certificate %[1]q;
        ssl_certificate_key %[1]q;
        websockets on;
        sockjs /sockjs;
        %[2]s
    }
}
`

// startBroker serves until the test ends, with these directives in the server block.
func startBroker(t *testing.T, directives string) *broker {
	t.Helper()
	b := serve(t, fmt.Sprintf(config, filepath.Join(scratch, "server.pem"), directives))
	b.secureURL = "wss://" + b.awaitLog(t, "listening").Address
	return b
}

// serve runs the binary until the test ends, with this configuration and these variables.
func serve(t *testing.T, config string, environment ...string) *broker {
	t.Helper()
	file := filepath.Join(t.TempDir(), "xtomp.conf")
	must(t, os.WriteFile(file, []byte(config), 0o600))

	cmd := exec.Command(filepath.Join(scratch, "xtomp"), "-c", file)
	cmd.Env = append([]string{}, environment...) // no XTOMP_* variable of the developer's
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stderr, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())

	log := make(chan logLine, 1000)
	go func() {
		defer close(log)
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			t.Log("xtomp:", lines.Text())
			var line logLine
			if json.Unmarshal(lines.Bytes(), &line) == nil {
				log <- line
			}
		}
	}()
	t.Cleanup(func() {
		must(t, cmd.Process.Signal(syscall.SIGTERM))
		for line := range log {
			if line.Reason == "general" {
				t.Errorf("the broker reported a fault: %s", line.Cause)
			}
		}
		must(t, cmd.Wait())
	})

	b := &broker{log: log}
	b.address = b.awaitLog(t, "listening").Address
	b.url = "ws://" + b.address
	return b
}

func (b *broker) awaitLog(t *testing.T, message string) logLine {
	t.Helper()
	for {
		if line := await(t, b.log, fmt.Sprintf("the log to say %q", message)); line.Message == message {
			return line
		}
	}
}

// awaitClose returns the line about a session's end. Others may end meanwhile only in an orderly way.
func (b *broker) awaitClose(t *testing.T, session string) logLine {
	t.Helper()
	for {
		line := b.awaitLog(t, "connection closed")
		if string(line.Session) == session {
			return line
		}
		if line.Cause != "" {
			t.Errorf("the broker logged %+v", line)
		}
	}
}

const activeMQ = "dialect activemq;"

// In every mode but the default, the clients that offer compression get it.
var modes = map[string]string{"default": "", "compat": "compat on;", "activemq": activeMQ, "rabbitmq": "dialect rabbitmq;"}

// inEachMode runs a test in each of the modes, or else once on the other broker.
func inEachMode(t *testing.T, test func(t *testing.T, start func(*testing.T) *broker)) {
	t.Parallel()
	if *otherAddress != "" {
		test(t, func(*testing.T) *broker {
			return &broker{address: *otherAddress, url: *otherURL, secureURL: *otherURL, mode: modes["compat"]}
		})
		return
	}
	for name, mode := range modes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, func(t *testing.T) *broker {
				b := startBroker(t, fmt.Sprintf("%s websockets_compress %t;", mode, mode != ""))
				b.mode = mode
				return b
			})
		})
	}
}

func onlyOnXtomp(t *testing.T) {
	if *otherAddress != "" {
		t.Skip("this needs xtomp's own settings")
	}
}

// roots trusts the brokers' certificate.
var roots = x509.NewCertPool()

func makeCertificate() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(24 * time.Hour)}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	both := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	roots.AppendCertsFromPEM(both)
	both = append(both, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})...)
	return os.WriteFile(filepath.Join(scratch, "server.pem"), both, 0o600)
}
