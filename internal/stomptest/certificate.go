package stomptest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// A Certificate is for 127.0.0.1, as server or client, and is its own authority.
type Certificate struct {
	File, KeyFile string
	Pair          tls.Certificate
}

// NewCertificate makes one in files that last as long as the test.
func NewCertificate(t testing.TB) Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(t, err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA:        true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = rand.Text()
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	Must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	Must(t, err)

	dir := t.TempDir()
	c := Certificate{File: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem")}
	Must(t, os.WriteFile(c.File, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	Must(t, os.WriteFile(c.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	c.Pair, err = tls.LoadX509KeyPair(c.File, c.KeyFile)
	Must(t, err)
	return c
}

// Listener returns the directives for an ssl listener on a free port.
func (c Certificate) Listener() string {
	return fmt.Sprintf("listen 127.0.0.1:0 ssl; ssl_certificate %q; ssl_certificate_key %q;", c.File, c.KeyFile)
}

// Trust returns the settings of a client that trusts only this certificate.
func (c Certificate) Trust() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(c.Pair.Leaf)
	return &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"}
}
