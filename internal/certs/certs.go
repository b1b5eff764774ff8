// Package certs reads PEM files. Its errors name the setting at fault, so that
// checking a configuration and serving it say the same.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// LoadPair reads the files of ssl_certificate and ssl_certificate_key.
func LoadPair(file, keyFile string) (tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(file, keyFile)
	if err != nil {
		return pair, fmt.Errorf("ssl_certificate %s with ssl_certificate_key %s: %w", file, keyFile, err)
	}
	return pair, nil
}

// LoadAuthorities reads the certificates to trust from the file that a
// directive or flag names. With no file it returns nil.
func LoadAuthorities(setting, file string) (*x509.CertPool, error) {
	if file == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s: %s has no PEM certificate", setting, file)
	}
	return pool, nil
}
