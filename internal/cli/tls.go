package cli

import (
	"cmp"
	"crypto/tls"
	"fmt"

	"github.com/spf13/pflag"

	"xtomp/internal/certs"
)

// tlsFlags are the PEM files of a command that connects to a broker.
type tlsFlags struct{ ca, cert, key string }

func (f *tlsFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.ca, "ca", "", "trust the authorities in this PEM `FILE`, not the system's")
	flags.StringVar(&f.cert, "cert", "", "present the client certificate in this PEM `FILE`")
	flags.StringVar(&f.key, "key", "", "read its key from this PEM `FILE` (default the certificate's file)")
}

func (f *tlsFlags) load() (*tls.Config, error) {
	roots, err := certs.LoadAuthorities("--ca", f.ca)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: roots}
	if f.cert+f.key != "" {
		pair, err := tls.LoadX509KeyPair(f.cert, cmp.Or(f.key, f.cert))
		if err != nil {
			return nil, fmt.Errorf("--cert and --key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
