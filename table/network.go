package table

import (
	"encoding/hex"
	"errors"
	"net"
	"net/netip"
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

// parse returns one spelling for all those of an address. Canonical keys hold it, so it never changes.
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

// parsePrefix gives an address without a mask the longest one.
func parsePrefix(text string) (netip.Prefix, bool) {
	if strings.Contains(text, "/") {
		prefix, err := netip.ParsePrefix(text)
		return prefix, err == nil
	}
	address, err := netip.ParseAddr(text)
	return netip.PrefixFrom(address, address.BitLen()), err == nil && address.Zone() == ""
}

var dropMACSeparators = strings.NewReplacer(":", "", "-", "", ".", "")

func parseMAC(text string) (Value, error) {
	address, err := hex.DecodeString(dropMACSeparators.Replace(text))
	if err != nil || len(address) != 6 {
		return Value{}, errors.New("is not a MAC address, such as 08:00:2b:01:02:03")
	}
	return S(net.HardwareAddr(address).String()), nil
}
