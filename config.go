package rocketmq

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"time"

	"github.com/rocketmq/rocketmq/remoting"
)

// DefaultTraceTopic is where RocketMQ's own tools look for message traces. Brokers create it when
// traceTopicEnable is on.
const DefaultTraceTopic = "RMQ_SYS_TRACE_TOPIC"

// A Config says how to reach a cluster. You may use one value for any number of clients, and they share nothing.
// [ParseURL] makes a Config from one text.
type Config struct {
	// NameServers are the addresses of the name servers, as host:port. An address may begin with http://. One entry may
	// list several, with ";", "," or white space between them. The default is the environment variable NAMESRV_ADDR.
	NameServers []string
	// Discover supplies the name servers in place of NameServers, so do not set both. By default, the list of name servers
	// is fixed. The client calls Discover each time that it refreshes its routes. A client that has no routes calls it
	// once in each RouteRefresh. If Discover fails, the client keeps the last list. Close waits for Discover, so it must
	// return when its context ends, and must not call Close.
	Discover func(context.Context) ([]string, error)

	// Namespace is a prefix for topics and groups, as in Java. RocketMQ's own names and TraceTopic do not get it. The API
	// shows names without it. The default is no namespace.
	Namespace string
	// Credentials sign each request. By default, requests are not signed.
	Credentials CredentialsProvider
	// TLS encrypts the connections to name servers and brokers. By default, they are not encrypted.
	TLS *tls.Config
	// Dial makes every connection to a name server or a broker. Use it for a tunnel, or to replace a broker's address
	// that this host cannot reach. The default is a [net.Dialer].
	//
	// The network is "tcp", and addr is a host and port. Dial must return when ctx ends, but the connection must stay
	// open after that. Several calls may run at once. TLS runs over the connection, and checks the certificate against
	// addr.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// Transport reads and writes the connections that have no TLS. The default uses a goroutine for each connection.
	// The Transport of package eventloop is no faster, and accepts only a *net.TCPConn from Dial.
	Transport remoting.Transport

	// RequestTimeout is how long one attempt at a request waits for a silent server. The default is 6 s, which is
	// longer than a broker waits for its disk. A request to a broker waits longer while its answer is behind other data
	// on a slow link.
	RequestTimeout time.Duration
	// RouteRefresh is how often the client fetches its routes and sends heartbeats. The default is 30 s. Heartbeats are
	// never more than 30 s apart. The client also fetches a route after an error that suggests that it has changed.
	RouteRefresh time.Duration
	// MaxFrameBytes is the size of the largest request or answer. The default is 16 MiB, as in RocketMQ. A compressed
	// body may have four times this size when it is decompressed.
	MaxFrameBytes int
	// DelayLevels says how long each delay level waits, from level 1 on. It must equal the brokers' messageDelayLevel. The
	// default is RocketMQ's 18 levels. A producer refuses a Message.DelayLevel beyond this list. A consumer chooses the
	// delay of a retry from it.
	DelayLevels []time.Duration

	// TraceTopic turns on RocketMQ's message trace, and names its topic. That is usually DefaultTraceTopic. By default,
	// the trace is off.
	TraceTopic string
	// Logger gets the failures of handlers, and the dead letters. If a client has no OnError, Logger also gets its
	// background faults. A healthy client logs only at the level Debug, but a consumer logs an operator's reset at Info.
	// The default is slog.Default.
	Logger *slog.Logger
}
