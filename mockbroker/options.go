package mockbroker

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
)

// Version is the line of RocketMQ to imitate, where the two differ.
type Version int

// The lines.
const (
	V5 Version = iota // 5.5.1
	V4                // 4.9.7
)

// String returns the release, such as "4.9.7".
func (v Version) String() string { return pick(v, "4.9.7", "5.5.1") }

// number is the position in RocketMQ's list of releases that every frame carries.
func (v Version) number() int { return pick(v, 407, 515) }

func pick[T any](v Version, v4, v5 T) T {
	if v == V4 {
		return v4
	}
	return v5
}

// Options describe a cluster. The zero value is one name server and one 5.x broker on free loopback ports, with
// RocketMQ's defaults, except that SQL92 filters, the trace topic and recall are on.
type Options struct {
	Brokers     int  // masters, named broker-a, broker-b and so on; 1
	NameServers int  // 1
	Replicas    bool // gives each master a read replica, which has every message at once; see [Cluster.Failover]
	Version     Version
	Dir         string // holds a store for each master; empty is a temporary folder, removed on Close

	// InMemory puts the servers on a network of their own, with no sockets. Only the Dial in [Cluster.Config] reaches
	// it. The cluster then works inside a [testing/synctest] bubble, on the bubble's clock. The stores stay on disk.
	InMemory bool
	// Addr is the first name server's host and port; "127.0.0.1:0". All servers listen on its host.
	// With InMemory, the host is an IP address. Unless the port is 0, further name servers take the ports after it.
	Addr string
	// BrokerPort is the first broker's port, with the other masters and then the replicas after it. Zero picks free ones.
	BrokerPort int
	// Advertise turns a broker's own address into the one that routes give out, for brokers behind a relay or
	// in a container. It is called once for each broker.
	Advertise func(addr string) string
	// TLS makes every server speak TLS. Its ClientAuth asks for client certificates.
	TLS *tls.Config
	// AllowPlain accepts connections without TLS on the same ports.
	AllowPlain bool
	// Accounts, if there are any, turn on access control on the brokers.
	Accounts []Account

	DisableTopicCreation bool            // a send no longer creates its topic
	DisableGroupCreation bool            // a consumer no longer creates its group
	DisableSQL           bool            // refuse SQL92 filters, as a real broker does by default
	DelayLevels          []time.Duration // from level 1; RocketMQ's 18
	MaxMessageBytes      int             // of a body or batch; 4 MiB
	Retention            time.Duration   // 72 h
	LockLifetime         time.Duration   // of a queue lock that is not renewed; 60 s
	MemberTimeout        time.Duration   // real time without a heartbeat after which a client is dropped; 120 s

	CheckAfter    time.Duration // the age at which an undecided transaction is first checked; 6 s
	CheckInterval time.Duration // between rounds of checks; 30 s, or 60 s on V4
	MaxChecks     int           // before a transaction is given up; 15

	Logger *slog.Logger // hears of disk errors that no request can report; slog.Default
}

const maxBrokers = 26 // one for each letter

func (o *Options) validate() error {
	var errs []error
	refuse := func(bad bool, format string, args ...any) {
		if bad {
			errs = append(errs, fmt.Errorf("%w: mockbroker.Options.%s", rocketmq.ErrInvalid, fmt.Sprintf(format, args...)))
		}
	}
	refuse(o.Brokers < 0 || o.Brokers > maxBrokers, "Brokers is %d, and may be at most %d", o.Brokers, maxBrokers)
	refuse(o.NameServers < 0, "NameServers is negative")
	refuse(o.Version != V4 && o.Version != V5, "Version is neither V4 nor V5")
	refuse(o.BrokerPort < 0 || o.BrokerPort > 65535, "BrokerPort %d is no port", o.BrokerPort)
	refuse(o.MaxMessageBytes < 0 || o.MaxMessageBytes > 512<<20, "MaxMessageBytes is %d, and may be at most 512 MiB", o.MaxMessageBytes)
	refuse(slices.ContainsFunc(o.DelayLevels, func(d time.Duration) bool { return d < 0 }), "DelayLevels has a negative entry")
	refuse(o.Retention < 0, "Retention is negative")
	refuse(o.LockLifetime < 0, "LockLifetime is negative")
	refuse(o.MemberTimeout < 0, "MemberTimeout is negative")
	refuse(o.CheckAfter < 0, "CheckAfter is negative")
	refuse(o.CheckInterval < 0, "CheckInterval is negative")
	refuse(o.MaxChecks < 0, "MaxChecks is negative")
	for i, a := range o.Accounts {
		refuse(a.AccessKey == "" || a.SecretKey == "", "Accounts[%d] needs an AccessKey and a SecretKey", i)
		refuse(slices.ContainsFunc(o.Accounts[:i], func(b Account) bool { return a.AccessKey == b.AccessKey }),
			"Accounts[%d] repeats the AccessKey %q", i, a.AccessKey)
	}
	return errors.Join(errs...)
}

func (o *Options) setDefaults() {
	o.Brokers, o.NameServers = max(o.Brokers, 1), max(o.NameServers, 1)
	o.Addr = cmp.Or(o.Addr, "127.0.0.1:0")
	o.Accounts, o.DelayLevels = slices.Clone(o.Accounts), slices.Clone(o.DelayLevels)
	if len(o.DelayLevels) == 0 {
		for _, seconds := range []time.Duration{1, 5, 10, 30, 60, 120, 180, 240, 300, 360, 420, 480, 540, 600, 1200, 1800, 3600, 7200} {
			o.DelayLevels = append(o.DelayLevels, seconds*time.Second)
		}
	}
	o.MaxMessageBytes = cmp.Or(o.MaxMessageBytes, 4<<20)
	o.Retention = cmp.Or(o.Retention, 72*time.Hour)
	o.LockLifetime = cmp.Or(o.LockLifetime, time.Minute)
	o.MemberTimeout = cmp.Or(o.MemberTimeout, 2*time.Minute)
	o.CheckAfter = cmp.Or(o.CheckAfter, 6*time.Second)
	o.CheckInterval = cmp.Or(o.CheckInterval, pick(o.Version, time.Minute, 30*time.Second))
	o.MaxChecks = cmp.Or(o.MaxChecks, 15)
	o.Logger = cmp.Or(o.Logger, slog.Default())
}
