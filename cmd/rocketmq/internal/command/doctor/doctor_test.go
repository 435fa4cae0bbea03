package doctor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/operating"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
)

func TestMain(m *testing.M) { testrun.Main(m) }

// lines runs the checks for the harness's topic and group, and returns a line for each finding that is not ok.
func lines(h *harness.Harness, only scope) (lines []string) {
	findings, err := examine(h.Ctx, h.Operator, only)
	require.NoError(h.T, err)
	require.NotEmpty(h.T, findings)
	for _, f := range findings {
		if f.Status == problem {
			require.NotEmpty(h.T, f.Advice, f)
		}
		if f.Status != ok {
			lines = append(lines, fmt.Sprintf("%s %s %s: %s; %s", f.Status, f.Check, f.Subject, f.Text, f.Advice))
		}
	}
	return slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, " disk broker") }) // it is this machine's
}

// A mistake is something that is set up wrongly. The cluster has two brokers, and the topic "orders".
type mistake struct {
	opts  mockbroker.Options
	only  scope
	setUp func(h *harness.Harness)
	// want are patterns, one for each finding that is not ok.
	want []string
}

var billing = scope{group: "billing"}

func setPerm(h *harness.Harness, read, write, perm int32, brokers ...int) {
	for _, i := range brokers {
		h.AskAt(h.Brokers[i].Addr, protocol.NewCommand(protocol.ReqCreateTopic, &protocol.CreateTopicRequest{
			Topic: h.Topic, TemplateTopic: protocol.TemplateTopic, ReadQueues: read, WriteQueues: write, Perm: perm, FilterType: "SINGLE_TAG",
		}, nil))
	}
}

func putGroup(h *harness.Harness, broker int, change func(*protocol.GroupConfig)) {
	config := protocol.NewGroupConfig(h.Group)
	change(&config)
	h.AskAt(h.Brokers[broker].Addr, &remoting.Command{Code: protocol.ReqCreateGroup, Body: protocol.Marshal(config)})
}

// blockAddr makes the operator's connections to addr fail at once, or never open.
func blockAddr(h *harness.Harness, addr string, isSilent bool) {
	h.Operator.Dial = func(ctx context.Context, network, to string) (net.Conn, error) {
		if to != addr {
			return h.Dial(ctx, network, to)
		}
		if isSilent {
			<-ctx.Done()
		}
		return nil, errors.New("no route to host")
	}
}

func push(h *harness.Harness, opts consumer.PushOptions, filter rocketmq.Filter) {
	h.PushTo(opts, consumer.Subscription{Topic: h.Topic, Filter: filter, Handler: harness.Accept})
}

var keys = []mockbroker.Account{{AccessKey: "root", SecretKey: "hidden", Admin: true}, {AccessKey: "app", SecretKey: "hidden"}}

func TestEachMistakeIsFoundAndNothingElse(t *testing.T) {
	t.Parallel()
	for _, mistakes := range []map[string]mistake{serverMistakes, topicMistakes, groupMistakes} {
		for name, m := range mistakes {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				m.opts.Brokers = 2
				harness.InBubble(t, m.opts, func(t *testing.T, h *harness.Harness) {
					h.Faults.AllowAny()
					h.Config.Logger = slog.New(slog.DiscardHandler)
					h.Operator.Logger = h.Config.Logger
					h.Topic, h.Group = "orders", "billing"
					require.NoError(t, h.Mock.CreateTopic(h.Topic, 2))
					h.Queues = h.QueuesOf(h.Topic)
					m.setUp(h)
					harness.Sleep(10 * time.Second)
					got := lines(h, m.only)
					require.Len(t, got, len(m.want), strings.Join(got, "\n"))
					for i, pattern := range m.want {
						require.Regexp(t, pattern, got[i])
						require.NotContains(t, got[i], "hidden")
					}
				})
			})
		}
	}
}

func TestASilentBrokerCostsOneTimeoutAndNothingChanges(t *testing.T) {
	t.Parallel()
	harness.InBubble(t, mockbroker.Options{Brokers: 2}, func(t *testing.T, h *harness.Harness) {
		a := h.Admin()
		for i := range 40 {
			require.NoError(t, a.CreateGroup(h.Ctx, fmt.Sprint("group", i), admin.GroupOptions{}))
		}
		require.Len(t, lines(h, scope{topic: "absent", group: "absent"}), 2)
		groups, err := a.Groups(h.Ctx, "")
		require.NoError(t, err)
		require.Len(t, groups, 40)

		blockAddr(h, h.Brokers[0].Addr, true)
		start := time.Now()
		got := lines(h, scope{})
		require.Less(t, time.Since(start), 7*time.Second)
		require.Len(t, got, 1)
		require.Contains(t, got[0], "brokerIP1")
	})
}

// Like a gRPC server, this one begins with HTTP/2's SETTINGS.
func TestGRPCAsTheNameServer(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateNew {
			_, _ = conn.Write([]byte{0, 0, 6, 4, 0, 0, 0, 0, 0, 0, 3, 0x7f, 0xff, 0xff, 0xff}) // if this fails, the finding shows it
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	findings, err := examine(t.Context(), rocketmq.Config{NameServers: []string{server.Listener.Addr().String()}}, scope{})
	require.NoError(t, err)
	require.Equal(t, problem, findings[0].Status)
	require.Contains(t, findings[0].Text, "this looks like gRPC")
}

func TestOnlyTheServersSpeakTLS(t *testing.T) {
	t.Parallel()
	cfg := mockbroker.Run(t, mockbroker.Options{TLS: operating.NewIdentity(t).TLS}).Config()
	cfg.TLS = nil
	findings, err := examine(t.Context(), cfg, scope{})
	require.NoError(t, err)
	require.Equal(t, problem, findings[0].Status)
	require.Contains(t, findings[0].Text, "the server may require TLS")
}

// The mock can neither fill its disk nor wait for a replica.
func TestDisksAndReplicas(t *testing.T) {
	t.Parallel()
	for want, b := range map[string]broker{
		"ok broker":       {Broker: admin.Broker{DiskUsed: 0.8}},
		"warning disk":    {Broker: admin.Broker{DiskUsed: 0.86}},
		"problem disk":    {Broker: admin.Broker{DiskUsed: 0.7}, settings: map[string]string{"diskSpaceWarningLevelRatio": "60"}},
		"problem replica": {settings: map[string]string{"brokerRole": "SYNC_MASTER"}},
	} {
		b.Writable = true
		findings := b.check([]broker{b})
		require.Len(t, findings, 1)
		require.Equal(t, want, fmt.Sprint(findings[0].Status, " ", findings[0].Check))
	}
}

func TestOnlyAProblemOrAMissedCheckFailsTheCommand(t *testing.T) {
	t.Parallel()
	require.NoError(t, verdict([]finding{{Status: ok}, {Status: note}, {Status: warning}}))
	require.ErrorContains(t, verdict([]finding{{Status: unchecked}}), "could not make 1 check")
	require.EqualError(t, verdict([]finding{{Status: unchecked}, {Status: problem}}), "found 1 problem")
}
