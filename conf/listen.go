package conf

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"regexp"
	"slices"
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
		if err := l.setOption(option); err != nil {
			return err
		}
	}
	*v.to = append(*v.to, l)
	return nil
}

func (l *Listener) setOption(option string) (err error) {
	switch name, text, valued := strings.Cut(strings.ToLower(option), "="); {
	case name == "web" && !valued:
		l.Web = true
	case name == "ssl" && !valued:
		l.SSL = true
	case name == "proxy_protocol" && !valued:
		l.ProxyProtocol = true
	case name == "backlog" && text == "-1": // nginx's way to ask for the system's bound
	case name == "backlog":
		err = value.Count{To: &l.Backlog}.Set([]string{text})
	case name == "ipv6only" && text != "":
		err = value.Switch{To: &l.IPv6Only}.Set([]string{text})
	case !idleOption(option):
		return fmt.Errorf("takes one address, then web, ssl, proxy_protocol, backlog=N or ipv6only=on, not %.40q", option)
	}
	if err != nil {
		return fmt.Errorf("has the option %.40q, whose value %w", option, err)
	}
	return nil
}

// idleOption reports whether an option of nginx's listen means nothing here.
func idleOption(option string) bool {
	name, _, _ := strings.Cut(strings.ToLower(option), "=")
	return slices.Contains(strings.Fields("bind deferred reuseport default_server so_keepalive rcvbuf sndbuf fastopen setfib accept_filter"), name)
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
		if l.ProxyProtocol {
			args = append(args, "proxy_protocol")
		}
		if l.Backlog != 0 {
			args = append(args, "backlog="+strconv.Itoa(l.Backlog))
		}
		if l.IPv6Only {
			args = append(args, "ipv6only=on")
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
	case l.Backlog < 0 || l.Backlog > math.MaxInt32:
		return errors.New("has a backlog that is out of range")
	case l.IPv6Only && (l.Network != "tcp" || !strings.HasPrefix(l.Address, "[")):
		return errors.New("has ipv6only, which needs an IPv6 address such as [::]:61613")
	case l.Network == "tcp":
		return checkHostPort(l.Address)
	case l.Network != "unix":
		return fmt.Errorf("has the network %q, which is neither tcp nor unix", l.Network)
	case l.Address == "" || len(l.Address) > maxSocketPath:
		return fmt.Errorf("needs a socket path of 1 to %d bytes", maxSocketPath)
	}
	return value.Printable(l.Address)
}

// httpListener is the value of admin_listen and of publish_listen.
type httpListener struct {
	address *string
	ssl     *bool
	// host is what a bare port listens on; empty is every interface.
	host string
}

func (v httpListener) Set(args []string) error {
	if len(args) > 2 || len(args) == 2 && !strings.EqualFold(args[1], "ssl") {
		return errors.New(`takes one address, then perhaps ssl, and ends with ";"`)
	}
	switch strings.ToLower(args[0]) {
	case "off", "no", "false", "none":
		*v.address, *v.ssl = "", false
	default:
		*v.address, *v.ssl = hostPort(args[0], v.host), len(args) == 2
	}
	return nil
}

func (v httpListener) Check() error {
	return value.Text{To: v.address, Valid: checkHostPort}.Check()
}

func (v httpListener) Print() [][]string {
	switch {
	case *v.address == "":
		return value.One("off")
	case *v.ssl:
		return value.One(*v.address, "ssl")
	}
	return value.One(*v.address)
}

// networks is the value of set_real_ip_from. Each statement adds to it.
type networks struct{ to *[]netip.Prefix }

func (v networks) Set(args []string) error {
	var items []string
	if err := (value.List{To: &items}).Set(args); err != nil {
		return err
	}
	for _, item := range items {
		network, err := netip.ParsePrefix(item)
		if ip, notIP := netip.ParseAddr(item); notIP == nil {
			network, err = ip.Prefix(ip.BitLen())
		}
		if err != nil || network.Addr().Is4In6() {
			return fmt.Errorf("must list addresses or networks such as 10.0.0.0/8 or ::1, not %.60q", item)
		}
		*v.to = append(*v.to, network.Masked())
	}
	return nil
}

func (v networks) Check() error {
	if slices.ContainsFunc(*v.to, func(network netip.Prefix) bool { return !network.IsValid() }) {
		return errors.New("has a network that is not valid")
	}
	return nil
}

func (v networks) Print() [][]string {
	var items []string
	for _, network := range *v.to {
		items = append(items, network.String())
	}
	return value.One(items...)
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
