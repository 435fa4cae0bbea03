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

// A Version is the RocketMQ that the mock behaves as.
type Version int

// These are the versions of RocketMQ that the mock can behave as.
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
	// Brokers is the number of masters, which are named broker-a, broker-b and so on. The default is 1. There may be at
	// most 26.
	Brokers int
	// NameServers is the number of name servers. The default is 1.
	NameServers int
	// Replicas gives each master a replica, which has every message at once; see [Cluster.Failover]. By default there
	// are none.
	Replicas bool
	// Version is the RocketMQ that the mock behaves as. The default is V5.
	Version Version
	// Dir is the folder for the brokers' data. The default is a temporary folder, which Close removes.
	Dir string

	// InMemory makes the cluster use no sockets, so that it works inside a [testing/synctest] bubble. Only the Dial of
	// [Cluster.Config] can then reach it. Its data is still on disk. It is off by default.
	InMemory bool
	// Addr is the host and port of the first name server. The default is "127.0.0.1:0", which is a free port. All
	// servers listen on this host. If the port is not 0, further name servers take the ports after it. With InMemory,
	// the host must be an IP address.
	Addr string
	// BrokerPort is the port of the first broker. The other masters and then the replicas take the ports after it. The
	// default is free ports.
	BrokerPort int
	// Advertise returns the address that the routes give for a broker, from the broker's own address. Use it behind a
	// relay, or in a container. It is called once for each broker. By default, the routes have the broker's own
	// address.
	Advertise func(addr string) string
	// TLS makes every server use TLS. Its ClientAuth asks for client certificates. By default there is no TLS.
	TLS *tls.Config
	// AllowPlain also accepts connections without TLS, on the same ports. It is off by default.
	AllowPlain bool
	// Accounts turn on access control on the brokers. By default, every client may do everything.
	Accounts []Account

	// DisableTopicCreation refuses a send to a topic that does not exist. By default, the send creates it.
	DisableTopicCreation bool
	// DisableGroupCreation refuses a consumer whose group does not exist. By default, the consumer creates it.
	DisableGroupCreation bool
	// DisableSQL refuses SQL filters, as a real broker does by default. The mock accepts them by default.
	DisableSQL bool
	// DelayLevels are the delays from level 1 on. The default is RocketMQ's 18 levels.
	DelayLevels []time.Duration
	// MaxMessageBytes is the size of the largest body or batch. The default is 4 MiB.
	MaxMessageBytes int
	// Retention is how long the brokers keep a message. The default is 72 h. They delete whole segments of the commit
	// log, so a message stays until the newest one of its segment has expired too.
	Retention time.Duration
	// LockLifetime is how long a queue lock lasts if it is not renewed. The default is 60 s.
	LockLifetime time.Duration
	// MemberTimeout is how long a broker keeps a client that sends no heartbeat, in real time. The default is 120 s.
	MemberTimeout time.Duration

	// CheckAfter is the age at which an undecided transaction is first checked. The default is 6 s.
	CheckAfter time.Duration
	// CheckInterval is the time between two rounds of transaction checks. The default is 30 s, or 60 s with V4.
	CheckInterval time.Duration
	// MaxChecks is how many times a transaction is checked before it is dropped. The default is 15.
	MaxChecks int

	// Logger gets the disk errors that no answer can report. The default is slog.Default.
	Logger *slog.Logger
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
