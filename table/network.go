package table

import (
	"encoding/hex"
	"errors"
	"net"
	"net/netip"
	"regexp"
	"strings"
)

// A Network is a kind of network address.
type Network string

// The kinds of Network, by PostgreSQL's names.
const (
	Inet    Network = "inet"
	CIDR    Network = "cidr"
	MACAddr Network = "macaddr"
)

// parse returns one text for all the ways to write an address. Canonical keys hold it, so it never changes.
func (n Network) parse(text string) (Value, error) {
	if n == MACAddr {
		return parseMAC(text)
	}
	prefix, ok := parsePrefix(text)
	switch {
	case !ok:
		return Value{}, errors.New("is not an IP address, such as 192.0.2.1, 192.0.2.0/24 or 2001:db8::1")
	case n == CIDR && prefix != prefix.Masked():
		return Value{}, errors.New("is not a network: it has bits set to the right of its mask")
	case n == Inet && prefix.IsSingleIP():
		return S(prefix.Addr().String()), nil
	}
	return S(prefix.String()), nil
}

// parsePrefix reads an address with or without a mask. A missing mask is /32, or /128 for IPv6.
func parsePrefix(text string) (netip.Prefix, bool) {
	if strings.Contains(text, "/") {
		prefix, err := netip.ParsePrefix(text)
		return prefix, err == nil
	}
	address, err := netip.ParseAddr(text)
	return netip.PrefixFrom(address, address.BitLen()), err == nil && address.Zone() == ""
}

// macFormats matches the ways in which a MAC address may be grouped: in bytes, which may lack
// their leading zero, in halves, in thirds, or not at all.
var macFormats = regexp.MustCompile(`^(\w\w?([:-]\w\w?){5}|\w{6}[:-]?\w{6}|\w{4}([.:-]\w{4}){2})$`)

func parseMAC(text string) (Value, error) {
	groups := strings.FieldsFunc(text, func(r rune) bool { return r == ':' || r == '-' || r == '.' })
	for i, group := range groups {
		if len(group) == 1 {
			groups[i] = "0" + group
		}
	}
	address, err := hex.DecodeString(strings.Join(groups, ""))
	if err != nil || !macFormats.MatchString(text) {
		return Value{}, errors.New("is not a MAC address, such as 08:00:2b:01:02:03")
	}
	return S(net.HardwareAddr(address).String()), nil
}
