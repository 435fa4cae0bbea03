package operating

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
)

// The accounts of a secured site. Root is an administrator. App may publish to, subscribe to and inspect any topic
// in any group, and signs a token too. Narrow may only publish to NarrowTopic and subscribe to it in NarrowGroup.
var (
	Root   = rocketmq.Credentials{AccessKey: "root-user", SecretKey: "hidden-root"}
	App    = rocketmq.Credentials{AccessKey: "app-user", SecretKey: "hidden-app", SecurityToken: "hidden-token"}
	Narrow = rocketmq.Credentials{AccessKey: "narrow-user", SecretKey: "hidden-narrow"}
)

// What Narrow has rights to.
const (
	NarrowTopic = "narrow-topic"
	NarrowGroup = "narrow-group"
)

// Secured returns the site of a cluster that has the three accounts and demands id.
func Secured(env testenv.Env, id Identity) Site {
	s := Open(env)
	s.App.Credentials, s.Operator.Credentials = App, Root
	s.App.TLS, s.Operator.TLS = id.TLS, id.TLS
	return s
}

// Security tests a site made by Secured.
func Security(t *testing.T, s Site) {
	s.runAll(t, map[string]func(*testing.T, Site){
		"EveryMode":                             EveryMode,
		"RequestReply":                          RequestReply,
		"Redrive":                               aDeadLetterIsRedrivenToItsGroupOnly,
		"AClientInNoGroupIsNotRefused":          aClientInNoGroupIsNotRefused,
		"TLSFailuresAreNamed":                   TLSFailures,
		"BadKeysAreDeniedWithoutShowingSecrets": badKeysAreDeniedWithoutShowingSecrets,
		"NoModeWritesWithoutTheRight":           noModeWritesWithoutTheRight,
		"CredentialsRotateWhileClientsRun":      credentialsRotateWhileClientsRun,
		"TracesAreSigned":                       Trace,
		"ARefusedTraceTopicSparesTheTraffic":    aRefusedTraceTopicSparesTheTraffic,
	})
}

func (s Site) as(keys rocketmq.CredentialsProvider) Site {
	s.App.Credentials = keys
	return s
}

// logLines is a logger's output.
type logLines struct{ Log[string] }

func (l *logLines) Write(p []byte) (int, error) { l.Add(string(p)); return len(p), nil }

func requireDenied(t *testing.T, err error, reason string) {
	t.Helper()
	require.ErrorIs(t, err, rocketmq.ErrDenied)
	require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
	require.Regexp(t, reason, err.Error())
	require.NotContains(t, fmt.Sprintf("%v %+v %#v", err, err, err), "hidden")
}

func badKeysAreDeniedWithoutShowingSecrets(t *testing.T, s Site) {
	ctx, topic := testenv.Context(t), s.NewTopic(t, "")
	for reason, keys := range map[string]rocketmq.CredentialsProvider{
		"(?i)check signature failed":    rocketmq.Credentials{AccessKey: App.AccessKey, SecretKey: "hidden-wrong", SecurityToken: "hidden-token"},
		"stranger":                      rocketmq.Credentials{AccessKey: "stranger", SecretKey: "hidden-wrong"},
		"No accessKey|username cannot ": nil,
	} {
		logs, s := new(logLines), s.as(keys)
		s.App.Logger = slog.New(slog.NewJSONHandler(logs, &slog.HandlerOptions{Level: slog.LevelDebug}))
		p := s.Producer(t, producer.Options{})
		requireDenied(t, p.Ping(ctx), reason)
		_, err := p.Send(ctx, Text(topic, "x"))
		requireDenied(t, err, reason)
		require.Zero(t, p.Stats().Retries)
		requireDenied(t, s.join(t, testenv.Name("group"), topic), reason)

		require.NoError(t, p.Close(ctx))
		require.NotEmpty(t, logs.All())
		require.NotContains(t, strings.Join(logs.All(), ""), "hidden")
		require.NotContains(t, fmt.Sprintf("%v %+v %#v", s.App, s.App, s.App), "hidden")
	}
	require.Empty(t, s.Stored(t, topic, 0))
}

func aClientInNoGroupIsNotRefused(t *testing.T, s Site) {
	ctx := testenv.Context(t)
	c, err := cluster.New(s.as(Narrow).App, cluster.Options{OnError: func(err error) { t.Error(err) }})
	require.NoError(t, err)
	defer c.Close(ctx)
	require.NoError(t, c.Ping(ctx))
	require.NoError(t, c.HeartbeatTo(ctx, s.Brokers[0].Addr))
}

// join starts a consumer and closes it again.
func (s Site) join(t *testing.T, group, topic string) error {
	ctx := testenv.Context(t)
	c, err := consumer.NewPush(s.App, consumer.PushOptions{Group: group})
	require.NoError(t, err)
	defer c.Close(ctx)
	require.NoError(t, c.Subscribe(ctx, consumer.Subscription{Topic: topic, Handler: FailOnce}))
	return c.Start(ctx)
}

const lacksRight = "(?i)permission"

func noModeWritesWithoutTheRight(t *testing.T, s Site) {
	ctx, topic, narrow := testenv.Context(t), s.NewTopic(t, ""), s.as(Narrow)
	p, _ := narrow.Transactional(t, testenv.Name("group"), topic)
	q := s.queue(topic, 0)
	msg := &rocketmq.Message{Topic: topic, Target: q, Body: []byte("x")}
	denied := func(_ producer.Result, err error) { t.Helper(); requireDenied(t, err, lacksRight) }

	require.NoError(t, p.SendOneway(ctx, msg))
	denied(p.Send(ctx, msg))
	denied(p.Send(ctx, &rocketmq.Message{Topic: topic, Body: msg.Body, ShardingKey: "k"}))
	denied(p.Send(ctx, &rocketmq.Message{Topic: topic, Body: msg.Body, DelayLevel: 1}))
	denied(p.SendTransaction(ctx, msg, func(context.Context, producer.Result) (producer.TxState, error) {
		t.Error("the local transaction ran")
		return producer.TxCommit, nil
	}))
	_, err := p.Request(ctx, msg)
	requireDenied(t, err, lacksRight)
	_, err = p.SendBatch(ctx, []*rocketmq.Message{msg, msg, msg})
	requireDenied(t, err, lacksRight)

	const burst = 200
	testenv.Await(t, "sends to share a request", func() bool {
		var outcomes Log[error]
		before := p.Stats().Requests
		for range burst {
			require.NoError(t, p.SendAsync(ctx, msg, func(_ producer.Result, err error) { outcomes.Add(err) }))
		}
		require.NoError(t, p.Flush(ctx))
		require.Len(t, outcomes.All(), burst)
		for _, err := range outcomes.All() {
			requireDenied(t, err, lacksRight)
		}
		return p.Stats().Requests-before < burst
	})

	requireDenied(t, narrow.join(t, NarrowGroup, topic), lacksRight)
	narrow.Operator = narrow.App
	requireDenied(t, narrow.Admin(t).CreateTopic(ctx, testenv.Name("topic"), admin.TopicOptions{}), lacksRight)

	s.Fill(t, q, 0, 1) // once this shows, so would anything before it
	require.Equal(t, []string{"0"}, Bodies(s.Stored(t, topic, 1)))
}

// A vault hands out whichever keys it was last given, or fails if none.
type vault struct {
	keys atomic.Pointer[rocketmq.Credentials]
}

var errSealed = errors.New("the vault is sealed")

func (v *vault) Retrieve(context.Context) (rocketmq.Credentials, error) {
	if keys := v.keys.Load(); keys != nil {
		return *keys, nil
	}
	return rocketmq.Credentials{}, errSealed
}

func credentialsRotateWhileClientsRun(t *testing.T, s Site) {
	ctx, topic, v := testenv.Context(t), s.NewTopic(t, ""), new(vault)
	var faults Log[error]
	v.keys.Store(&App)
	p := s.as(v).Producer(t, producer.Options{})
	in := s.as(v).Consume(t, consumer.PushOptions{OnError: faults.Add}, nil, topic)
	Send(t, p, Text(topic, "first"))
	in.Await(t, 1)

	v.keys.Store(nil)
	_, err := p.Send(ctx, Text(topic, "never"))
	require.ErrorIs(t, err, errSealed)

	v.keys.Store(&rocketmq.Credentials{AccessKey: App.AccessKey, SecretKey: "hidden-expired"})
	_, err = p.Send(ctx, Text(topic, "never"))
	requireDenied(t, err, "signature")
	Send(t, s.Producer(t, producer.Options{}), Text(topic, "meanwhile"))
	testenv.Await(t, "the consumer to be refused", func() bool {
		return slices.ContainsFunc(faults.All(), func(err error) bool { return errors.Is(err, rocketmq.ErrDenied) })
	})

	v.keys.Store(&Root)
	Send(t, p, Text(topic, "last"))
	require.ElementsMatch(t, []string{"first", "meanwhile", "last"}, Bodies(in.Await(t, 3)))
}

// The least rights also leave out the lock group of a hand-over.
func aRefusedTraceTopicSparesTheTraffic(t *testing.T, s Site) {
	require.NoError(t, s.Admin(t).CreateTopic(testenv.Context(t), NarrowTopic, admin.TopicOptions{QueuesPerBroker: 1}))
	s.App.TraceTopic = s.NewTopic(t, "")
	tracingFails(t, s.as(Narrow), NarrowTopic, NarrowGroup, rocketmq.ErrDenied)
	require.Empty(t, s.Stored(t, s.App.TraceTopic, 0))
}
