package realip

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// The two versions of HAProxy's PROXY protocol begin with these.
const (
	textSignature   = "PROXY "
	binarySignature = "\r\n\r\n\x00\r\nQUIT\n"
)

var errNoHeader = errors.New("the connection does not begin with a PROXY header")

// ReadProxyHeader reads a header of version 1 or 2, and not one byte more. It
// returns the client's address, or nil if the proxy speaks for itself, as it
// does in a health check.
func ReadProxyHeader(r io.Reader) (net.Addr, error) {
	var start [len(textSignature)]byte
	if _, err := io.ReadFull(r, start[:]); err != nil {
		return nil, err
	}
	switch string(start[:]) {
	case textSignature:
		return readText(r)
	case binarySignature[:len(start)]:
		return readBinary(io.MultiReader(bytes.NewReader(start[:]), r))
	}
	return nil, errNoHeader
}

// readText reads what follows "PROXY ", such as "TCP4 192.0.2.1 192.0.2.2 5555 443\r\n".
func readText(r io.Reader) (net.Addr, error) {
	const longest = 107 - len(textSignature)
	line := make([]byte, 0, longest)
	for !bytes.HasSuffix(line, []byte("\n")) && len(line) < longest {
		line = line[:len(line)+1]
		if _, err := io.ReadFull(r, line[len(line)-1:]); err != nil {
			return nil, err
		}
	}
	text, ended := strings.CutSuffix(string(line), "\r\n")
	fields := strings.Split(text, " ")
	if ended && fields[0] == "UNKNOWN" {
		return nil, nil
	}
	if ended && len(fields) == 5 {
		ip, badIP := netip.ParseAddr(fields[1])
		port, badPort := strconv.ParseUint(fields[3], 10, 16)
		if badIP == nil && badPort == nil && (fields[0] == "TCP4" && ip.Is4() || fields[0] == "TCP6" && ip.Is6()) {
			return tcpAddr(ip, uint16(port)), nil
		}
	}
	return nil, fmt.Errorf("the PROXY header %q is malformed", textSignature+string(line))
}

func readBinary(r io.Reader) (net.Addr, error) {
	const local, proxy, tcp4, tcp6 = 0x20, 0x21, 0x11, 0x21
	var head struct {
		Signature       [len(binarySignature)]byte
		Command, Family byte
		Length          uint16
	}
	if err := binary.Read(r, binary.BigEndian, &head); err != nil {
		return nil, err
	}
	if string(head.Signature[:]) != binarySignature {
		return nil, errNoHeader
	}
	size := 0 // of one IP address
	switch {
	case head.Command == local:
	case head.Command != proxy:
		return nil, fmt.Errorf("the PROXY header has the unknown version and command %#x", head.Command)
	case head.Family == tcp4:
		size = net.IPv4len
	case head.Family == tcp6:
		size = net.IPv6len
	}

	// The two addresses and two ports come first. Options that we have no use for follow.
	block := make([]byte, min(int(head.Length), 2*size+4))
	if _, err := io.ReadFull(r, block); err != nil {
		return nil, err
	}
	if _, err := io.CopyN(io.Discard, r, int64(head.Length)-int64(len(block))); err != nil || size == 0 {
		return nil, err
	}
	if len(block) < 2*size+4 {
		return nil, errors.New("the PROXY header is too short for its addresses")
	}
	ip, _ := netip.AddrFromSlice(block[:size])
	return tcpAddr(ip, binary.BigEndian.Uint16(block[2*size:])), nil
}
