package peer

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"xtomp/bench/internal/wire"
)

// defaultDepth is what a queue holds when there is no config file.
const defaultDepth = 1_000_000

const xtompConfig = `xtomp {
    server {
        destination { name /topic/*; %s }
        destination { name /queue/*; min_delivery 1; max_messages %d; }
    }
}
`

// findXtomp returns this program if it is the xtomp command. Any other would
// run its own main again, start a broker in the same way, and so on for ever.
func findXtomp() (string, error) {
	if info, ok := debug.ReadBuildInfo(); ok && info.Path == "xtomp" {
		return os.Executable()
	}
	return install("xtomp", "`make` builds it, or give the address of a running broker")()
}

func startXtomp(ctx context.Context, p *Peer, program string, o Options) (err error) {
	listen := "127.0.0.1:0"
	// Whatever the config says, the port must be logged where it can be read.
	// The config may also be a live broker's, whose files must be left alone.
	env := append(os.Environ(), "XTOMP_ERROR_LOG=stderr info", "XTOMP_PID="+filepath.Join(p.dir, "pid"), "XTOMP_LOG_MESSAGES_DIR="+p.dir)
	env = append(env, "XTOMP_PUBLISH_LISTEN=off")
	if o.Config != "" || os.Getenv("XTOMP_STATE_FILE") != "" {
		env = append(env, "XTOMP_STATE_FILE="+filepath.Join(p.dir, "state"))
	}
	if o.Config != "" && clustered(ctx, program, o.Config) {
		return fmt.Errorf("%s has a cluster block, and its other nodes would get the load: to measure a cluster, start it and give --addr", o.Config)
	}
	if p.Address.WebSocket() {
		env = append(env, "XTOMP_WEBSOCKETS=on")
		if o.Compress {
			env = append(env, "XTOMP_WEBSOCKETS_COMPRESS=on")
		}
	}
	if p.Address.Secure() {
		file, err := p.certify()
		if err != nil {
			return err
		}
		listen, env = listen+" ssl", append(env, "XTOMP_SSL_CERTIFICATE="+file, "XTOMP_SSL_CERTIFICATE_KEY="+file)
	}
	if o.Config == "" && (o.History > 0 || o.Batch > 0 || o.Depth > defaultDepth) {
		topics := ""
		if o.History > 0 {
			topics += fmt.Sprintf("history %d;", o.History)
		}
		if o.Batch > 0 {
			topics += fmt.Sprintf("batch_interval %dms;", o.Batch.Milliseconds())
		}
		if o.Config, err = p.write("xtomp.conf", fmt.Sprintf(xtompConfig, topics, max(o.Depth, defaultDepth))); err != nil {
			return err
		}
	}

	cmd := exec.Command(program, "--listen", listen, "--admin-listen", "off")
	cmd.Env = env
	if o.Loops > 0 {
		cmd.Args = append(cmd.Args, "--loops", strconv.Itoa(o.Loops))
	}
	if o.Config != "" {
		cmd.Args = append(cmd.Args, "-c", o.Config)
	}
	if release, err := exec.CommandContext(ctx, program, "--version").Output(); err == nil {
		p.version.Store(strings.TrimSpace(strings.TrimPrefix(string(release), "xtomp")))
	}
	return p.launchOwn(ctx, cmd)
}

// clustered reports false for a faulty config, which the broker will explain itself.
func clustered(ctx context.Context, program, config string) bool {
	printed, _ := exec.CommandContext(ctx, program, "config", "-c", config).Output()
	return bytes.Contains(printed, []byte(" cluster {\n"))
}

func startBare(ctx context.Context, p *Peer, program string, _ Options) error {
	p.Protocol = wire.Bare{}
	return p.launchOwn(ctx, exec.Command(program, "bench", "bare-loop"))
}

// launchOwn starts the xtomp command, which logs the port that it has picked.
func (p *Peer) launchOwn(ctx context.Context, cmd *exec.Cmd) error {
	var address atomic.Value
	watch := func(line string) {
		var entry struct{ Message, Address string }
		if address.Load() == nil && json.Unmarshal([]byte(line), &entry) == nil && entry.Message == "listening" {
			address.Store(entry.Address)
		}
	}
	err := p.launch(ctx, cmd, watch, func() bool { return address.Load() != nil })
	p.Address.Host, _ = address.Load().(string)
	return err
}

// certify makes a throwaway certificate for 127.0.0.1, trusts it, and returns
// the file that holds it with its key.
func (p *Peer) certify() (string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	template := &x509.Certificate{
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().AddDate(0, 0, 90),
	}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	secret, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certificateErr, keyErr); err != nil {
		return "", err
	}
	public := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	p.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	p.TLS.RootCAs.AppendCertsFromPEM(public)
	return p.write("certificate.pem", string(public)+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret})))
}
