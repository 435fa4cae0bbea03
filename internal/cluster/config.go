package cluster

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

const (
	nameServerEnv = "NAMESRV_ADDR"
	// maxFrameLimit keeps four times a frame within a 32-bit int.
	maxFrameLimit = 511 << 20
)

// complete validates cfg, fills in its defaults, and leaves one address in each entry of NameServers.
func complete(cfg rocketmq.Config) (rocketmq.Config, error) {
	switch {
	case cfg.RequestTimeout < 0:
		return cfg, invalid("RequestTimeout is negative")
	case cfg.RouteRefresh < 0:
		return cfg, invalid("RouteRefresh is negative")
	case cfg.MaxFrameBytes < 0 || cfg.MaxFrameBytes > maxFrameLimit:
		return cfg, invalid("MaxFrameBytes must be between 0 and %d", maxFrameLimit)
	}
	cfg.RequestTimeout = cmp.Or(cfg.RequestTimeout, 6*time.Second)
	cfg.RouteRefresh = cmp.Or(cfg.RouteRefresh, 30*time.Second)
	cfg.MaxFrameBytes = cmp.Or(cfg.MaxFrameBytes, 16<<20)

	for field, name := range map[string]string{"Config.Namespace": cfg.Namespace, "Config.TraceTopic": cfg.TraceTopic} {
		if name != "" {
			if err := protocol.CheckName(field, name, protocol.MaxTopicLength); err != nil {
				return cfg, err
			}
		}
	}
	if fixed, ok := cfg.Credentials.(rocketmq.Credentials); ok {
		if err := checkCredentials(fixed); err != nil {
			return cfg, err
		}
	}

	var err error
	if cfg.NameServers, err = parseAddrs("Config.NameServers", cfg.NameServers); err != nil {
		return cfg, err
	}
	if cfg.Discover != nil {
		if len(cfg.NameServers) > 0 {
			return cfg, invalid("NameServers and Discover are both set; choose one")
		}
		return cfg, nil
	}
	if len(cfg.NameServers) == 0 {
		cfg.NameServers, err = parseAddrs(nameServerEnv, []string{os.Getenv(nameServerEnv)})
	}
	if err == nil && len(cfg.NameServers) == 0 {
		err = fmt.Errorf("%w: no name server: set Config.NameServers or the environment variable %s", rocketmq.ErrInvalid, nameServerEnv)
	}
	return cfg, err
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: Config.%s", rocketmq.ErrInvalid, fmt.Sprintf(format, args...))
}

func checkCredentials(c rocketmq.Credentials) error {
	if c.AccessKey == "" || c.SecretKey == "" {
		return invalid("Credentials needs both an AccessKey and a SecretKey; leave it nil to send unsigned requests")
	}
	return nil
}

// parseAddrs splits lists of host:port, and drops repeats. Its errors name the source.
func parseAddrs(source string, entries []string) ([]string, error) {
	var addrs []string
	for _, entry := range entries {
		for addr := range strings.FieldsFuncSeq(entry, func(r rune) bool { return r == ';' || r == ',' || unicode.IsSpace(r) }) {
			if !isHostPort(addr) {
				return nil, fmt.Errorf("%w: %s: %q is not host:port, such as 127.0.0.1:9876 or [::1]:9876, with no scheme or quotes",
					rocketmq.ErrInvalid, source, addr)
			}
			if !slices.Contains(addrs, addr) {
				addrs = append(addrs, addr)
			}
		}
	}
	return addrs, nil
}

func isHostPort(addr string) bool {
	host, port, err := net.SplitHostPort(addr)
	if n, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || n == 0 || host == "" {
		return false
	}
	return !strings.ContainsFunc(host, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-._:%", r)
	})
}

// dialable brackets the IPv6 address of a broker, which a route gives bare.
func dialable(addr string) string {
	if i := strings.LastIndexByte(addr, ':'); i > 0 && addr[0] != '[' {
		return net.JoinHostPort(addr[:i], addr[i+1:])
	}
	return addr
}

// ID returns the client id ip@instance. An empty instance is replaced by one that no other client has.
func ID(instance string) string {
	if instance == "" {
		instance = strconv.Itoa(os.Getpid()) + "#" + rand.Text()[:12]
	}
	return LocalIP().String() + "@" + instance
}

// LocalIP returns an address by which people can recognise this host, IPv4 if it has one.
func LocalIP() netip.Addr {
	best := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	addrs, _ := net.InterfaceAddrs() // the address is only a label, so loopback will do
	for _, a := range addrs {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
			if best = prefix.Addr(); best.Is4() {
				break
			}
		}
	}
	return best
}
