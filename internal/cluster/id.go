package cluster

import (
	"crypto/rand"
	"net"
	"net/netip"
	"os"
	"strconv"
)

// ID returns the client id ip@instance. If instance is empty, ID makes one that no other client has.
func ID(instance string) string {
	if instance == "" {
		instance = strconv.Itoa(os.Getpid()) + "#" + rand.Text()[:12]
	}
	return LocalIP().String() + "@" + instance
}

// LocalIP returns an address by which people can recognise this host. It prefers IPv4. The address is only a label, so
// if the host has no other, the loopback address is good enough.
func LocalIP() netip.Addr {
	best := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	addrs, _ := net.InterfaceAddrs()
	for _, addr := range addrs {
		prefix, err := netip.ParsePrefix(addr.String())
		if err != nil || !prefix.Addr().IsGlobalUnicast() {
			continue
		}
		best = prefix.Addr()
		if best.Is4() {
			break
		}
	}
	return best
}
