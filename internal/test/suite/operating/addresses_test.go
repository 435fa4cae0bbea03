package operating

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/internal/test/testenv/mockenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

func TestHostNamesAndDiscoverReachTheCluster(t *testing.T) {
	t.Parallel()
	_, env := mockenv.Start(t, mockbroker.Options{NameServers: 2, Advertise: byName})
	Addresses(t, Open(env))
}

func TestUnbracketedIPv6BrokersWorkAndGiveRightIDs(t *testing.T) {
	t.Parallel()
	c, env := mockenv.Start(t, mockbroker.Options{Addr: "[::1]:0", Advertise: func(addr string) string {
		return strings.Replace(addr, "[::1]", "0:0:0:0:0:0:0:1", 1)
	}})
	require.Contains(t, env.NameServers[0], "[::1]:")
	IPv6(t, Open(env), netip.MustParseAddrPort(c.Broker(0).Addr()))
}

func TestDiscoverIsFollowedAndItsLastAnswerKept(t *testing.T) {
	t.Parallel()
	c, env := mockenv.Start(t, mockbroker.Options{NameServers: 2})
	var (
		answer atomic.Pointer[string]
		faults Log[error]
	)
	errDown := errors.New("the registry is down")
	answer.Store(&env.NameServers[0])
	s := Open(env)
	s.App.NameServers, s.App.RouteRefresh = nil, 20*time.Millisecond
	s.App.Discover = func(context.Context) ([]string, error) {
		if addr := answer.Load(); addr != nil {
			return []string{*addr}, nil
		}
		return nil, errDown
	}
	ctx, p := testenv.Context(t), s.Producer(t, producer.Options{OnError: faults.Add})
	Send(t, p, Text(s.NewTopic(t, ""), "x"))

	asked := c.NameServer(1).Inject(mockbroker.Fault{Op: mockbroker.Route})
	answer.Store(&env.NameServers[1])
	require.NoError(t, asked.Wait(ctx, 1))
	c.NameServer(0).Stop()
	answer.Store(nil)
	testenv.Await(t, "a report", func() bool { return errors.Is(errors.Join(faults.All()...), errDown) })
	Send(t, p, Text(s.NewTopic(t, ""), "x"))
}

// resolveTo makes every name that is not in the hosts file stand for *addr, without a packet leaving the process.
func resolveTo(t *testing.T, addr *atomic.Pointer[netip.Addr]) {
	system := net.DefaultResolver
	t.Cleanup(func() { net.DefaultResolver = system })
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go func() {
			defer server.Close()
			query := make([]byte, 512)
			if _, err := server.Read(query); err != nil {
				return
			}
			// After the length come a 12-byte header, a name that ends in zero, and its type and class.
			end := 14 + bytes.IndexByte(query[14:], 0) + 5
			answer, kind, ip := query[:end], query[end-4:end], addr.Load().AsSlice()
			copy(answer[4:], []byte{0x81, 0x80, 0, 1, 0, 0, 0, 0, 0, 0})
			if asksForV4 := kind[1] == 1; asksForV4 == (len(ip) == 4) {
				answer[9] = 1
				answer = slices.Concat(answer, []byte{0xC0, 12}, kind, []byte{0, 0, 0, 0, 0, byte(len(ip))}, ip)
			}
			binary.BigEndian.PutUint16(answer, uint16(len(answer)-2))
			_, _ = server.Write(answer)
		}()
		return client, nil
	}}
}

// Not parallel: it replaces the process's resolver.
func TestAHostNameIsLookedUpAgainOnReconnect(t *testing.T) {
	var addr atomic.Pointer[netip.Addr]
	resolveTo(t, &addr)
	first, env := mockenv.Start(t, mockbroker.Options{})
	old := netip.MustParseAddrPort(env.NameServers[0])
	before, after := old.Addr(), netip.IPv6Loopback()
	addr.Store(&before)
	s := Open(env)
	s.App.NameServers = []string{fmt.Sprint("namesrv.invalid.:", old.Port())}
	ctx, p := testenv.Context(t), s.Producer(t, producer.Options{})
	require.NoError(t, p.Ping(ctx))

	addr.Store(&after)
	first.NameServer(0).Stop()
	mockbroker.Run(t, mockbroker.Options{Addr: netip.AddrPortFrom(after, old.Port()).String()})
	testenv.Await(t, "the name's new address", func() bool { return p.Ping(ctx) == nil })
}

func TestTracedClientsOfTwoClustersNeverCrossOver(t *testing.T) {
	t.Parallel()
	type side struct {
		*mockbroker.Cluster
		in   *Inbox
		p    *producer.Producer
		site Site
	}
	sides, logs := map[string]side{}, new(logLines)
	for _, name := range []string{"left", "right"} {
		c, env := mockenv.Start(t, mockbroker.Options{Accounts: []mockbroker.Account{{AccessKey: name, SecretKey: name, Admin: true}}})
		require.NoError(t, c.CreateTopic("T", 2))
		s := Open(env).as(rocketmq.Credentials{AccessKey: name, SecretKey: name})
		s.App.TraceTopic, s.App.Logger = rocketmq.DefaultTraceTopic, slog.New(slog.NewTextHandler(logs, nil))
		s.Operator = s.App
		sides[name] = side{c, s.Consume(t, consumer.PushOptions{Group: "G"}, nil, "T"), s.Producer(t, producer.Options{Group: "P"}), s}
	}
	ids := map[string]string{}
	for name, s := range sides {
		ids[name] = Send(t, s.p, Text("T", name)).ID
	}
	for name, s := range sides {
		s.site.TraceOf(t, ids[name], 3)
	}
	for name, s := range sides {
		require.Equal(t, []string{name}, Bodies(s.in.All()))
		require.Equal(t, 3, strings.Count(strings.Join(Bodies(s.Messages(rocketmq.DefaultTraceTopic)), ""), "\x02"))
	}
	require.Empty(t, logs.All())
}
