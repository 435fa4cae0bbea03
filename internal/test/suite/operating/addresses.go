package operating

import (
	"context"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
)

func byName(addr string) string { return strings.Replace(addr, "127.0.0.1", "localhost", 1) }

// Addresses reaches the name servers by host name, by a mixed list and through Discover.
func Addresses(t *testing.T, s Site) {
	named, last := byName(s.NameServers[0]), s.NameServers[len(s.NameServers)-1]
	for _, list := range []string{named, named + ";" + last, " " + named + " ,\r\n" + last + ";"} {
		s.App.NameServers = []string{list}
		roundTrip(t, s)
	}
	s.App.NameServers, s.App.Discover = nil, func(context.Context) ([]string, error) { return []string{named}, nil }
	roundTrip(t, s)
}

// IPv6 checks the hosts and ids of messages on a cluster whose one broker is at an IPv6 address.
func IPv6(t *testing.T, s Site, broker netip.AddrPort) {
	m := roundTrip(t, s)
	require.Equal(t, broker, m.StoreHost)
	require.Equal(t, netip.IPv6Loopback(), m.BornHost.Addr())
	require.Len(t, m.OffsetID(), 56)
}

func roundTrip(t *testing.T, s Site) *rocketmq.Received {
	topic := s.NewTopic(t, "")
	sent := Send(t, s.Producer(t, producer.Options{}), Text(topic, "x"))
	m := s.Consume(t, consumer.PushOptions{}, nil, topic).Await(t, 1)[0]
	require.Equal(t, sent.ID, m.ID)
	require.Equal(t, sent.OffsetID(), m.OffsetID())
	found, err := s.Admin(t).FindByID(testenv.Context(t), topic, m.OffsetID())
	if s.Operator.TLS != nil && !s.V5 {
		require.ErrorIs(t, err, rocketmq.ErrUnsupported)
		return m
	}
	require.NoError(t, err)
	require.Equal(t, []string{"x"}, Bodies(found))
	return m
}
