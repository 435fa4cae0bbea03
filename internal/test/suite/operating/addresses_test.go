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
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

func TestHostNamesAndDiscoverReachTheCluster(t *testing.T) {
	t.Parallel()
	h := harness.OnMock(t, mockbroker.Options{NameServers: 2, Advertise: byName})
	Addresses(t, h)
}

func TestUnbracketedIPv6BrokersWorkAndGiveRightIDs(t *testing.T) {
	t.Parallel()
	h := harness.OnMock(t, mockbroker.Options{Addr: "[::1]:0", Advertise: func(addr string) string {
		return strings.Replace(addr, "[::1]", "0:0:0:0:0:0:0:1", 1)
	}})
	require.Contains(t, h.NameServers[0], "[::1]:")
	IPv6(t, h, netip.MustParseAddrPort(h.Mock.Broker(0).Addr()))
}

func TestDiscoverIsFollowedAndItsLastAnswerKept(t *testing.T) {
	t.Parallel()
	h := harness.OnMock(t, mockbroker.Options{NameServers: 2})
	var (
		answer atomic.Pointer[string]
		faults harness.Log[error]
	)
	errDown := errors.New("the registry is down")
	answer.Store(&h.NameServers[0])
	h.Config.NameServers, h.Config.RouteRefresh = nil, 20*time.Millisecond
	h.Config.Discover = func(context.Context) ([]string, error) {
		if addr := answer.Load(); addr != nil {
			return []string{*addr}, nil
		}
		return nil, errDown
	}
	ctx, p := testenv.Context(t), h.Producer(producer.Options{OnError: faults.Add})
	harness.SendOne(t, p, harness.Text(CreateTopic(h, ""), "x"))

	asked := h.Mock.NameServer(1).Inject(mockbroker.Fault{Op: mockbroker.Route})
	answer.Store(&h.NameServers[1])
	require.NoError(t, asked.Wait(ctx, 1))
	h.Mock.NameServer(0).Stop()
	answer.Store(nil)
	h.Await("a report", func() bool { return errors.Is(errors.Join(faults.All()...), errDown) })
	harness.SendOne(t, p, harness.Text(CreateTopic(h, ""), "x"))
}

// An admin client keeps no routes, so it has no refresh of routes that would call Discover.
func TestAnAdminClientFollowsDiscover(t *testing.T) {
	t.Parallel()
	harness.InBubble(t, mockbroker.Options{NameServers: 2}, func(t *testing.T, h *harness.Harness) {
		topic := h.NewTopic(1)
		var current atomic.Int32
		h.Operator.NameServers = nil
		h.Operator.Discover = func(context.Context) ([]string, error) {
			return []string{h.NameServers[current.Load()]}, nil
		}
		operator := h.Admin()
		_, err := operator.DescribeTopic(h.Ctx, topic)
		require.NoError(t, err)

		current.Store(1)
		h.Mock.NameServer(0).Stop()
		harness.Sleep(31 * time.Second)
		_, err = operator.DescribeTopic(h.Ctx, topic)
		require.NoError(t, err)
	})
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
	h := harness.OnMock(t, mockbroker.Options{})
	h.Faults.Allow("route", "heartbeat")
	old := netip.MustParseAddrPort(h.NameServers[0])
	before, after := old.Addr(), netip.IPv6Loopback()
	addr.Store(&before)
	h.Config.NameServers = []string{fmt.Sprint("namesrv.invalid.:", old.Port())}
	ctx, p := testenv.Context(t), h.Producer(producer.Options{})
	require.NoError(t, p.Ping(ctx))

	addr.Store(&after)
	h.Mock.NameServer(0).Stop()
	mockbroker.Run(t, mockbroker.Options{Addr: netip.AddrPortFrom(after, old.Port()).String()})
	h.Await("the name's new address", func() bool { return p.Ping(ctx) == nil })
}

func TestTracedClientsOfTwoClustersNeverCrossOver(t *testing.T) {
	t.Parallel()
	type side struct {
		h  *harness.Harness
		in *Inbox
		p  *producer.Producer
	}
	sides, logs := map[string]side{}, new(harness.Lines)
	for _, name := range []string{"left", "right"} {
		h := harness.OnMock(t, mockbroker.Options{Accounts: []mockbroker.Account{{AccessKey: name, SecretKey: name, Admin: true}}})
		h = h.With(func(cfg *rocketmq.Config) { cfg.Credentials = rocketmq.Credentials{AccessKey: name, SecretKey: name} })
		h.SetQueues("T", 2)
		h.Config.TraceTopic, h.Config.Logger = rocketmq.DefaultTraceTopic, slog.New(slog.NewTextHandler(logs, nil))
		sides[name] = side{h, Consume(h, consumer.PushOptions{Group: "G"}, nil, "T"), h.Producer(producer.Options{Group: "P"})}
	}
	ids := map[string]string{}
	for name, s := range sides {
		ids[name] = harness.SendOne(t, s.p, harness.Text("T", name)).ID
	}
	for name, s := range sides {
		TraceOf(s.h, ids[name], 3)
	}
	for name, s := range sides {
		require.Equal(t, []string{name}, harness.Bodies(s.in.All()))
		require.Equal(t, 3, strings.Count(strings.Join(harness.Bodies(s.h.Mock.Messages(rocketmq.DefaultTraceTopic)), ""), "\x02"))
	}
	require.Empty(t, logs.All())
}
