// Package certs reads PEM files. Its errors name the setting at fault, so that
// checking a configuration and serving it say the same.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// LoadServer returns how every ssl listener serves TLS. If there is a file of
// authorities, a client needs a certificate that one of them has signed.
func LoadServer(file, keyFile, authoritiesFile string) (*tls.Config, error) {
	pair, err := LoadPair(file, keyFile)
	if err != nil {
		return nil, err
	}
	authorities, err := LoadAuthorities("ssl_client_certificate", authoritiesFile)
	if err != nil {
		return nil, err
	}
	// Small first records help a page to render early. Here they only cost time.
	config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12, DynamicRecordSizingDisabled: true}
	if authorities != nil {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, authorities
	}
	return config, nil
}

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
