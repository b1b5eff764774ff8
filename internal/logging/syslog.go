package logging

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
)

// facilities has nginx's names, in the order of their codes.
var facilities = strings.Fields(`kern user mail daemon auth intern lpr news uucp clock authpriv ftp ntp audit alert cron
	local0 local1 local2 local3 local4 local5 local6 local7`)

type syslogTarget struct {
	network, address string
	facility, tag    string
}

// parseSyslog reads what follows "syslog:", in nginx's form.
func parseSyslog(options string) (syslogTarget, error) {
	t := syslogTarget{network: "udp", facility: "local7", tag: "xtomp"}
	for option := range strings.SplitSeq(options, ",") {
		switch name, text, _ := strings.Cut(option, "="); name {
		case "server":
			t.address = text
		case "facility":
			t.facility = text
		case "tag":
			t.tag = text
		case "severity", "nohostname", "": // each line has its own severity, and the header is fixed
		default:
			return t, fmt.Errorf("has the syslog option %.40q, which is not server, facility or tag", name)
		}
	}
	if !slices.Contains(facilities, t.facility) {
		return t, fmt.Errorf("has the unknown syslog facility %.40q", t.facility)
	}
	path, local := strings.CutPrefix(t.address, "unix:")
	if path == "" {
		return t, errors.New("needs a syslog server, as in syslog:server=unix:/dev/log")
	}
	if local {
		t.network, t.address = "unixgram", path
	} else if _, _, err := net.SplitHostPort(t.address); err != nil {
		t.address = net.JoinHostPort(strings.Trim(t.address, "[]"), "514")
	}
	return t, nil
}
