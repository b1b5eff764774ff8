package conf

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"xtomp/conf/internal/value"
)

// maxSocketPath is the room in Linux's sockaddr_un, less the final NUL.
const maxSocketPath = 107

// listeners is the value of listen. Each statement adds one.
type listeners struct{ to *[]Listener }

func (v listeners) Set(args []string) error {
	l := Listener{Network: "tcp", Address: hostPort(args[0], "")}
	if path, ok := strings.CutPrefix(args[0], "unix:"); ok {
		l = Listener{Network: "unix", Address: path}
	}
	for _, option := range args[1:] {
		switch strings.ToLower(option) {
		case "web":
			l.Web = true
		case "ssl":
			l.SSL = true
		default:
			return fmt.Errorf("takes one address, then web or ssl, not %.40q", option)
		}
	}
	*v.to = append(*v.to, l)
	return nil
}

func (v listeners) Check() error {
	for _, l := range *v.to {
		if err := l.check(); err != nil {
			return err
		}
	}
	return nil
}

func (v listeners) Print() [][]string {
	var statements [][]string
	for _, l := range *v.to {
		args := []string{l.spelling()}
		if l.Web {
			args = append(args, "web")
		}
		if l.SSL {
			args = append(args, "ssl")
		}
		statements = append(statements, args)
	}
	return statements
}

// spelling returns the address as the listen directive gives it.
func (l Listener) spelling() string {
	if l.Network == "unix" {
		return "unix:" + l.Address
	}
	return strings.TrimPrefix(l.Address, ":")
}

func (l Listener) check() error {
	switch {
	case l.Network == "tcp":
		return checkHostPort(l.Address)
	case l.Network != "unix":
		return fmt.Errorf("has the network %q, which is neither tcp nor unix", l.Network)
	case l.Address == "" || len(l.Address) > maxSocketPath:
		return fmt.Errorf("needs a socket path of 1 to %d bytes", maxSocketPath)
	}
	return value.Printable(l.Address)
}

// adminListener is the value of admin_listen.
type adminListener struct{ to *string }

func (v adminListener) Set(args []string) error {
	switch strings.ToLower(args[0]) {
	case "off", "no", "false", "none":
		*v.to = ""
	default:
		*v.to = hostPort(args[0], "127.0.0.1")
	}
	return nil
}

func (v adminListener) Check() error {
	return value.Text{To: v.to, Valid: checkHostPort}.Check()
}

func (v adminListener) Print() [][]string {
	if *v.to == "" {
		return value.One("off")
	}
	return value.One(*v.to)
}

// hostPort turns nginx's PORT and *:PORT into Go's HOST:PORT.
func hostPort(address, defaultHost string) string {
	if strings.Trim(address, "0123456789") == "" {
		return defaultHost + ":" + address
	}
	if port, ok := strings.CutPrefix(address, "*:"); ok {
		return ":" + port
	}
	return address
}

var hostName = regexp.MustCompile(`^([\w.-]*[A-Za-z][\w.-]*)?$`)

func checkHostPort(address string) error {
	host, port, err := net.SplitHostPort(address)
	if _, notIP := netip.ParseAddr(host); err != nil || notIP != nil && !hostName.MatchString(host) {
		return fmt.Errorf("must be an address such as 61613, 127.0.0.1:61613 or [::1]:61613, not %.60q", hideUserinfo(address))
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return errors.New("needs a port from 0 to 65535")
	}
	return value.Printable(host)
}

// loopback reports whether only this machine can reach a TCP address.
func loopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}
